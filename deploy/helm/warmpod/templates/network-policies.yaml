{{- $services := include "warmpod.services" . | splitList " " }}
{{- range $server, $clients := dict "postgres" (without $services "watcher") "nats" $services }}
{{- if and $.Values.networkPolicy.enabled (not (get $.Values $server).external.secretName) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "warmpod.metadata" (list $ $server) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "warmpod.selector" (list $ $server) | nindent 6 }}
  # With no egress rule, the server can answer but never dial.
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: {{ eq $server "postgres" | ternary 5432 4222 }}
      from:
        {{- range $clients }}
        - podSelector:
            matchLabels: {{- include "warmpod.selector" (list $ .) | nindent 14 }}
        {{- end }}
{{- end }}
{{- end }}
