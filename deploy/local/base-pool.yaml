# The demo's agent pool. `base` is the template that E2B's SDK asks for by default.
apiVersion: warmpod.dev/v1
kind: WarmPool
metadata:
  name: base
spec:
  warm: 2
  max: 10
  agent: {}
  template:
    spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1000}
      containers:
        # Python and bash, and no server.
        - name: sandbox
          image: local.test/sandbox:1
