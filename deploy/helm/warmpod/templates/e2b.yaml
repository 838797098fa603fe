{{- define "warmpod.e2b" }}
{{- $values := .Values.e2b }}
{{- $keys := required "e2b.keysSecret is required: name a Secret in the release's namespace that holds keys.yaml" $values.keysSecret }}
kubernetes: false
ports: {e2b: 7090}
stopSeconds: {{ add $values.drainTimeoutSeconds 10 }}
args:
  {{- range .Values.namespaces }}
  - --namespace={{ . }}
  {{- end }}
env:
  {{- include "warmpod.clientEnv" . | nindent 2 }}
  - {name: WARMPOD_KEYS_FILE, value: /etc/warmpod/keys/keys.yaml}
  - {name: WARMPOD_SHUTDOWN_DELAY, value: {{ $values.shutdownDelaySeconds }}s}
  - {name: WARMPOD_DRAIN_TIMEOUT, value: {{ $values.drainTimeoutSeconds }}s}
  {{- with $values.domain }}
  - {name: WARMPOD_E2B_DOMAIN, value: {{ quote . }}}
  {{- end }}
  {{- if include "warmpod.tlsSecret" (list . "e2b") }}
  - {name: WARMPOD_TLS_CERT_FILE, value: /etc/warmpod/e2b-tls/tls.crt}
  - {name: WARMPOD_TLS_KEY_FILE, value: /etc/warmpod/e2b-tls/tls.key}
  {{- end }}
volumes:
  {{- include "warmpod.clientVolumes" . | nindent 2 }}
  keys: {{ include "warmpod.secretVolume" (list $keys "keys.yaml") }}
  {{- with include "warmpod.tlsSecret" (list . "e2b") }}
  e2b-tls: {{ include "warmpod.secretVolume" (list . "tls.crt" "tls.key") }}
  {{- end }}
{{- end }}

{{- if (.Values.e2b).enabled }}
{{- $values := .Values.e2b }}
{{- $this := list . "e2b" }}
{{- include "warmpod.deployment" (append $this (include "warmpod.e2b" .)) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "warmpod.metadata" $this | nindent 2 }}
  {{- with $values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $values.service.type }}
  selector: {{- include "warmpod.selector" $this | nindent 4 }}
  ports:
    - {name: e2b, port: {{ $values.service.port }}, targetPort: e2b}
{{- if and .Values.networkPolicy.enabled $values.callers }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "warmpod.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "warmpod.selector" $this | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7090}]
      from: {{ toJson $values.callers }}
    - ports: [{port: 9090}]
{{- end }}
{{- end }}
