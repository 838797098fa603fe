# pool.yaml, with pods that are reset and leased again. Apply one of the two.
apiVersion: warmpod.dev/v1
kind: WarmPool
metadata:
  # The template that e2b-code-interpreter asks for by default.
  name: code-interpreter-v1
spec:
  warm: 2
  max: 20
  agent: {}
  recycle: {}
  # The server opens this port once its kernel is warm. No pod is leased before that, when it is new or after a reset.
  probe:
    httpGet: {port: 49998, path: /ready}
    timeoutSeconds: 10
  lease:
    ttl: 5m
    maxDuration: 24h
  template:
    spec:
      # A plain container shares the node's kernel. For hostile code, name a runtime such as gVisor or Kata:
      # runtimeClassName: gvisor
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sandbox
          image: registry.example.com/you/code-interpreter:1
          # -I keeps the sandbox's own files and packages out of the server's imports.
          command: [python3, -I, -m, interpreter, --ready-port=49998]
          workingDir: /home/user
          env:
            - {name: MEMORY_LIMIT_BYTES, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
            # numpy would start a thread for each of the node's cores.
            - {name: OMP_NUM_THREADS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
          volumeMounts:
            - {name: home, mountPath: /home/user}
            - {name: tmp, mountPath: /tmp}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "2", memory: 2Gi, ephemeral-storage: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
      volumes:
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
