apiVersion: warmpod.dev/v1
kind: WarmPool
metadata:
  name: code-sandboxes
spec:
  warm: 2
  max: 20
  # Commands and files, for the lease's holder alone.
  agent:
    # The code can send nothing out. Public lets it reach the internet, as pip needs to.
    network: None
    # Pods with this label may dial the sandboxes. Other callers go through warmpod's gateway.
    callers:
      - podSelector: {matchLabels: {app.kubernetes.io/name: sandbox-caller}}
  lease:
    ttl: 60s
    maxDuration: 1h
    # No policy or Service selects by these, so a caller gains nothing by its choice of labels.
    metadataPrefixes: [sandbox.example.com/]
  template:
    spec:
      # A plain container shares the node's kernel. For hostile code, name a runtime such as gVisor or Kata:
      # runtimeClassName: gvisor
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sandbox
          image: python:3.13-slim
          workingDir: /work
          env:
            # Commands and relative paths start here, and pip installs here.
            - {name: HOME, value: /work}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: work, mountPath: /work}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: work, emptyDir: {sizeLimit: 1Gi}}
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
