# The pool that `make demo` runs. Its image is built from examples/server.
apiVersion: warmpod.dev/v1
kind: WarmPool
metadata:
  name: sandboxes
spec:
  warm: 3
  max: 10
  suspectGrace: 5s
  probe:
    httpGet: {port: http, path: /healthz}
    periodSeconds: 5
  template:
    spec:
      terminationGracePeriodSeconds: 2
      containers:
        - name: server
          image: local.test/warmpod-example:1
          ports:
            - {name: http, containerPort: 8080}
          env:
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
