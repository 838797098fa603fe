{{- define "warmpod.natsConfig" -}}
port: 4222
jetstream { store_dir: /data, max_file_store: 1GB }
tls { cert_file: /etc/warmpod/tls/tls.crt, key_file: /etc/warmpod/tls/tls.key, timeout: 5 }
authorization {
  timeout: 5
  users: [
    {{- range $user, $may := .Files.Get "files/nats-users.yaml" | fromYaml }}
    {
      user: {{ $user }}
      password: $QUOTED_{{ upper $user }}
      permissions: { publish: {{ toRawJson $may.publish }}, subscribe: {{ toRawJson $may.subscribe }} }
    }
    {{- end }}
    {{- if .Values.nats.passwordSecretName }}
    { user: warmpod, password: $QUOTED_WARMPOD }
    {{- end }}
  ]
}
{{- end }}

{{- if not .Values.nats.external.secretName }}
{{- $this := list . "nats" }}
{{- $name := printf "%s-nats" (include "warmpod.name" .) }}
{{- $tls := include "warmpod.tlsSecret" $this }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "warmpod.metadata" $this | nindent 2 }}
data:
  nats.conf: | {{- include "warmpod.natsConfig" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "warmpod.metadata" $this | nindent 2 }}
spec:
  selector: {{- include "warmpod.selector" $this | nindent 4 }}
  ports:
    - {name: nats, port: 4222}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "warmpod.metadata" $this | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  selector:
    matchLabels: {{- include "warmpod.selector" $this | nindent 6 }}
  template:
    metadata:
      labels: {{- include "warmpod.selector" $this | nindent 8 }}
      annotations:
        checksum/config: {{ include "warmpod.natsConfig" . | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      {{- include "warmpod.podSettings" (list . 65532) | nindent 6 }}
      containers:
        - name: nats
          image: {{ quote .Values.nats.image }}
          args: [--config, /etc/warmpod/config/nats.conf]
          # NATS parses a variable as configuration, and would take 12k3 for a bad number unless it is quoted.
          env:
            {{- range include "warmpod.services" . | splitList " " }}
            - name: {{ upper . }}
              valueFrom: {{- include "warmpod.natsPassword" (list $ .) | nindent 16 }}
            - {name: QUOTED_{{ upper . }}, value: "'$({{ upper . }})'"}
            {{- end }}
            {{- with .Values.nats.passwordSecretName }}
            - name: WARMPOD
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: password}
            - {name: QUOTED_WARMPOD, value: "'$(WARMPOD)'"}
            {{- end }}
          ports:
            - {name: nats, containerPort: 4222}
          # The monitoring port stays closed, because it asks for no credentials.
          readinessProbe:
            tcpSocket: {port: nats}
            periodSeconds: 3
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: nats}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 12
          resources: {{ toJson .Values.nats.resources }}
          {{- include "warmpod.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/warmpod/config, readOnly: true}
            - {name: tls, mountPath: /etc/warmpod/tls, readOnly: true}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: tls, secret: {secretName: {{ quote $tls }}, defaultMode: 0440}}
        {{- include "warmpod.dataVolume" .Values.nats.persistence }}
{{- end }}
