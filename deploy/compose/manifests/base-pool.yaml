# Sandboxes of the node's built-in image. `base` is the template that E2B's SDK asks for by default.
apiVersion: warmpod.dev/v1
kind: WarmPool
metadata:
  name: base
  namespace: default
spec:
  warm: 1
  max: 10
  agent: {}
  lease: {ttl: 10m}
  template:
    spec:
      containers:
        - name: sandbox
          image: warmpod.local/busybox:1
