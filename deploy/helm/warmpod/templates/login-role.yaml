{{- /*
What the warmpod command needs to find this release and to sign in to it. It is bound to nobody, and gives no right on
any pool. Later commands read the annotation too, so its fields must keep their meaning.
*/}}
{{- $name := include "warmpod.name" . }}
{{- $release := dict "name" .Release.Name "namespace" .Release.Namespace "prefix" $name }}
{{- $_ := set $release "namespaces" (.Values.namespaces | default list) }}
{{- $_ := set $release "exceptNamespace" (include "warmpod.exceptNamespace" .) }}
{{- $ports := list }}
{{- range $link := list "api" "gateway" }}
{{- $values := get $.Values $link | default dict }}
{{- if and (or (eq $link "api") $values.enabled) (eq ($values.auth | toString) "kubernetes") }}
{{- $service := printf "%s-%s" $name $link | trimSuffix "-api" }}
{{- $endpoint := dict "service" $service "port" $link "scheme" (include "warmpod.scheme" (list $ $link)) }}
{{- if include "warmpod.generatedTlsSecret" (list $ $link) }}
{{- $_ := set $endpoint "authority" (printf "%s-ca" $name) }}
{{- end }}
{{- $_ := set $release $link $endpoint }}
{{- $ports = append $ports (printf "%s:%s:%s" $endpoint.scheme $service $link) }}
{{- end }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-login
  labels: {{- include "warmpod.labels" (list . "login") | nindent 4 }}
  annotations:
    warmpod.dev/release: {{ toJson $release | quote }}
rules:
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [list]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [create, get]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-ca], verbs: [get]}
  {{- with $ports }}
  - {apiGroups: [""], resources: [services/proxy], resourceNames: {{ toJson . }}, verbs: [get]}
  {{- end }}
