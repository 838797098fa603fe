{{- if .Values.podDisruptionBudget.enabled }}
{{- range $service := include "warmpod.components" . | splitList " " }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "warmpod.metadata" (list $ $service) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "warmpod.selector" (list $ $service) | nindent 6 }}
{{- end }}
{{- end }}
