apiVersion: warmpod.dev/v1
kind: WarmPool
metadata:
  name: code-sandboxes
spec:
  warm: 2
  max: 20
  probe:
    httpGet: {port: http, path: /healthz}
    timeoutSeconds: 5
  onLease: {port: http, path: /lease, timeoutSeconds: 15}
  lease:
    ttl: 60s
    maxDuration: 1h
    # No policy or Service selects by these, so a caller gains nothing by its choice of labels.
    metadataPrefixes: [sandbox.example.com/]
  template:
    spec:
      # A plain container shares the node's kernel. For hostile code, name a runtime such as gVisor or Kata:
      # runtimeClassName: gvisor

      # A restarted server would have forgotten its token, and take a repeat of the hook.
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      enableServiceLinks: false
      # The pod's first process then reaps what commands leave behind.
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sandbox
          image: registry.example.com/you/sandbox:1
          workingDir: /work
          env:
            - {name: HOME, value: /work}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          ports:
            - {name: http, containerPort: 8888}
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
