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
files/rights/ says what each service may do in Kubernetes. `pools` rules hold where pools may be: everywhere,
or in the listed namespaces. `cluster` rules are about things that have no namespace.
*/}}
{{- range $path, $_ := .Files.Glob "files/rights/*.yaml" }}
{{- $service := base $path | trimSuffix ".yaml" }}
{{- $rights := $.Files.Get $path | fromYaml }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "warmpod.metadata" (list $ $service) | nindent 2 }}
automountServiceAccountToken: false
{{- $everywhere := $rights.cluster | default list }}
{{- if not $.Values.namespaces }}
{{- $everywhere = concat $everywhere ($rights.pools | default list) }}
{{- else if $rights.pools }}
{{- range $.Values.namespaces }}
{{- include "warmpod.grant" (dict "root" $ "service" $service "rules" $rights.pools "namespace" .) }}
{{- end }}
{{- end }}
{{- with $everywhere }}
{{- include "warmpod.grant" (dict "root" $ "service" $service "rules" . "namespace" "") }}
{{- end }}
{{- end }}
