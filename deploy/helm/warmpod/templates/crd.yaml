{{- /*
Templates, because Helm never upgrades what is in crds/. Kept at an uninstall, because deleting
a definition deletes every object of its kind. files/warmpool.yaml is the output of `warmpod crd`.
*/}}
{{- $paths := list }}
{{- if .Values.crd.install }}
{{- $paths = list "files/warmpool.yaml" }}
{{- end }}
{{- if and (.Values.sandboxClaims).enabled (.Values.sandboxClaims).installCRDs }}
{{- range $path, $_ := .Files.Glob "files/agent-sandbox/*.yaml" }}
{{- $paths = append $paths $path }}
{{- end }}
{{- end }}
{{- range $paths }}
{{- $crd := $.Files.Get . | fromYaml }}
{{- $_ := merge $crd.metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
---
{{ toYaml $crd }}
{{- end }}
