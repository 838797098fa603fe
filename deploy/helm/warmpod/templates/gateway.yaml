{{- define "warmpod.gateway" }}
{{- $values := .Values.gateway }}
{{- $served := .Values.namespaces | default list }}
{{- $default := $values.defaultNamespace | default (first $served) | default "default" }}
{{- if and $served (not (has $default $served)) }}
{{- fail (printf "gateway.defaultNamespace is %s, which is not served: add it to namespaces" $default) }}
{{- end }}
kubernetes: {{ eq $values.auth "kubernetes" }}
ports:
  gateway: 7080
  {{- if include "warmpod.previewsUrl" . }}
  previews: 7081
  {{- end }}
stopSeconds: {{ add $values.drainTimeoutSeconds 10 }}
args:
  {{- range $served }}
  - --namespace={{ . }}
  {{- end }}
  {{- if include "warmpod.previewsTlsSecret" . }}
  - --preview-tls-cert-file=/etc/warmpod/previews-tls/tls.crt
  - --preview-tls-key-file=/etc/warmpod/previews-tls/tls.key
  {{- end }}
env:
  {{- include "warmpod.clientEnv" . | nindent 2 }}
  - {name: WARMPOD_NAMESPACE, value: {{ quote $default }}}
  - {name: WARMPOD_AUTH, value: {{ $values.auth }}}
  - {name: WARMPOD_MAX_STALENESS, value: {{ .Values.cache.maxStaleness }}}
  - {name: WARMPOD_SHUTDOWN_DELAY, value: {{ $values.shutdownDelaySeconds }}s}
  - {name: WARMPOD_DRAIN_TIMEOUT, value: {{ $values.drainTimeoutSeconds }}s}
  {{- with $values.defaultPool }}
  - {name: WARMPOD_DEFAULT_POOL, value: {{ quote . }}}
  {{- end }}
  {{- with include "warmpod.previewsUrl" . }}
  - {name: WARMPOD_PREVIEW_URL, value: {{ quote . }}}
  {{- end }}
  {{- if include "warmpod.tlsSecret" (list . "gateway") }}
  - {name: WARMPOD_TLS_CERT_FILE, value: /etc/warmpod/gateway-tls/tls.crt}
  - {name: WARMPOD_TLS_KEY_FILE, value: /etc/warmpod/gateway-tls/tls.key}
  {{- end }}
volumes:
  {{- include "warmpod.clientVolumes" . | nindent 2 }}
  {{- with include "warmpod.tlsSecret" (list . "gateway") }}
  gateway-tls: {{ include "warmpod.secretVolume" (list . "tls.crt" "tls.key") }}
  {{- end }}
  {{- with include "warmpod.previewsTlsSecret" . }}
  previews-tls: {{ include "warmpod.secretVolume" (list . "tls.crt" "tls.key") }}
  {{- end }}
{{- end }}

{{- if (.Values.gateway).enabled }}
{{- $this := list . "gateway" }}
{{- include "warmpod.deployment" (append $this (include "warmpod.gateway" .)) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "warmpod.metadata" $this | nindent 2 }}
  {{- with .Values.gateway.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector: {{- include "warmpod.selector" $this | nindent 4 }}
  ports:
    - {name: gateway, port: {{ .Values.gateway.service.port }}, targetPort: gateway}
    {{- if include "warmpod.previewsUrl" . }}
    - {name: previews, port: {{ include "warmpod.previewsPort" . }}, targetPort: previews}
    {{- end }}
{{- end }}
