{{- /* Takes a dict of root, service, rules and namespace. An empty namespace means the whole cluster. */}}
{{- define "warmpod.grant" }}
{{- $name := printf "%s-%s" (include "warmpod.name" .root) .service }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" $name "labels" (include "warmpod.labels" (list .root .service) | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}

{{- /*
files/rights/ says what each component may do in Kubernetes. `pools` rules hold where its pools may be: everywhere,
or in the listed namespaces. `cluster` rules are about things that have no namespace.
*/}}
{{- range $service := include "warmpod.components" . | splitList " " }}
{{- $rights := printf "files/rights/%s.yaml" $service | $.Files.Get | fromYaml }}
{{- $onPools := $rights.pools | default list }}
{{- $everywhere := $rights.cluster | default list }}
{{- $namespaces := $.Values.namespaces }}

{{- if and (eq $service "gateway") (eq ($.Values.gateway).auth "none") }}
{{- $everywhere = list }}
{{- end }}
{{- if eq $service "function-runner" }}
{{- $namespaces = list $.Values.functionRunner.podNamespace }}
{{- if not $.Values.functionRunner.registry.credentialsSecretName }}
{{- range $onPools }}{{ if has "secrets" .resources }}{{ $onPools = without $onPools . }}{{ end }}{{ end }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "warmpod.metadata" (list $ $service) | nindent 2 }}
automountServiceAccountToken: false
{{- if not $namespaces }}
{{- $everywhere = concat $everywhere $onPools }}
{{- else if $onPools }}
{{- range $namespaces }}
{{- include "warmpod.grant" (dict "root" $ "service" $service "rules" $onPools "namespace" .) }}
{{- end }}
{{- end }}
{{- with $everywhere }}
{{- include "warmpod.grant" (dict "root" $ "service" $service "rules" . "namespace" "") }}
{{- end }}
{{- end }}
