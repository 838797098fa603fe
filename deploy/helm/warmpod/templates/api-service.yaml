apiVersion: v1
kind: Service
metadata:
  name: {{ include "warmpod.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "warmpod.labels" (list . "cache") | nindent 4 }}
  {{- with .Values.api.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.api.service.type }}
  selector: {{- include "warmpod.selector" (list . "cache") | nindent 4 }}
  ports:
    - {name: api, port: {{ .Values.api.service.port }}, targetPort: api}
