{{- range $server := list "postgres" "nats" }}
{{- $values := get $.Values $server }}
{{- if not (or $values.external.secretName $values.passwordSecretName) }}
{{- $present := lookup "v1" "Secret" $.Release.Namespace (printf "%s-%s" (include "warmpod.name" $) $server) }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "warmpod.metadata" (list $ $server) | nindent 2 }}
data:
  password: {{ dig "data" "password" (randAlphaNum 32 | b64enc) $present | quote }}
{{- end }}
{{- end }}
