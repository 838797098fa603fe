{{- /*
A template, because Helm never upgrades what is in crds/. Kept at an uninstall, because deleting
it would delete every pool. files/warmpool.yaml is the output of `warmpod crd`.
*/}}
{{- if .Values.crd.install }}
{{- $crd := .Files.Get "files/warmpool.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- toYaml $crd }}
{{- end }}
