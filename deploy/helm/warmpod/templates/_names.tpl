{{/* The prefix of every object's name, short enough for a StatefulSet's revision label. */}}
{{- define "warmpod.name" -}}
{{- $name := ternary .Release.Name (printf "%s-warmpod" .Release.Name) (contains "warmpod" .Release.Name) -}}
{{- $name | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "warmpod.services" -}}
watcher prober cache evictor provisioner
{{- end }}

{{/* Takes a component's name, such as function-runner. */}}
{{- define "warmpod.valuesKey" -}}
{{ . | replace "-" "_" | camelcase | untitle }}
{{- end }}

{{/* The services, and the adapters that are enabled. The values of an older release may lack an adapter's key. */}}
{{- define "warmpod.components" -}}
{{ include "warmpod.services" . }}
{{- range list "gateway" "function-runner" "sandbox-claims" "e2b" }}
{{- if (get $.Values (include "warmpod.valuesKey" .) | default dict).enabled }} {{ . }}{{ end }}
{{- end }}
{{- end }}

{{- define "warmpod.url" -}}
{{ include "warmpod.scheme" (list . "api") }}://{{ include "warmpod.name" . }}.{{ .Release.Namespace }}.svc:{{ .Values.api.service.port }}
{{- end }}

{{/* The release's namespace, unless it is named as one to serve: a pool's pod there could mount warmpod's Secrets. */}}
{{- define "warmpod.exceptNamespace" -}}
{{- if not (or .Values.namespaces .Values.serveReleaseNamespace) }}{{ .Release.Namespace }}{{ end }}
{{- end }}

{{/* Takes (list $ COMPONENT). Free of versions, so that an upgrade restarts only what it changes. */}}
{{- define "warmpod.selector" -}}
app.kubernetes.io/name: warmpod
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "warmpod.labels" -}}
{{- $ := first . -}}
{{ include "warmpod.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes (list $ COMPONENT): the metadata of that component's objects in the release's namespace. */}}
{{- define "warmpod.metadata" -}}
{{- $ := first . -}}
name: {{ include "warmpod.name" $ }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels: {{- include "warmpod.labels" . | nindent 2 }}
{{- end }}

{{/* Takes (list $ COMPONENT): the name of its Service. */}}
{{- define "warmpod.host" -}}
{{ include "warmpod.name" (first .) }}-{{ last . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}
