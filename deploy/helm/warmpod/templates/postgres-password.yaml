{{- /* The hook makes this Secret. Where Helm has stored it instead, Helm would delete it if it were left out. */}}
{{- if not (or .Values.postgres.external.secretName .Values.postgres.passwordSecretName) }}
{{- $present := lookup "v1" "Secret" .Release.Namespace (printf "%s-postgres" (include "warmpod.name" .)) }}
{{- if dig "metadata" "annotations" "meta.helm.sh/release-name" "" $present }}
apiVersion: v1
kind: Secret
metadata: {{- include "warmpod.metadata" (list . "postgres") | nindent 2 }}
data: {{- toYaml $present.data | nindent 2 }}
{{- end }}
{{- end }}
