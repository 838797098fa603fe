{{/* The gateway's second listener. Each takes $. The values of an older release lack `previews`, or all but its `url`. */}}

{{/* The URL under which previews are served, or nothing if they are not. */}}
{{- define "warmpod.previewsUrl" -}}
{{- if (.Values.gateway).enabled }}{{ (.Values.gateway.previews).url }}{{ end }}
{{- end }}

{{- define "warmpod.previewsPort" -}}
{{ .Values.gateway.previews.port | default 7081 }}
{{- end }}

{{/* The Secret for the certificate that the chart makes, or nothing if it makes none. */}}
{{- define "warmpod.generatedPreviewsTlsSecret" -}}
{{- with include "warmpod.previewsUrl" . }}
{{- $tls := $.Values.gateway.previews.tls | default dict }}
{{- $wanted := ternary $tls.enabled (hasPrefix "https://" .) (kindIs "bool" $tls.enabled) }}
{{- if and $tls.secretName (not $wanted) }}
{{- fail "gateway.previews.tls.secretName is set, but gateway.previews.tls.enabled is false or the URL is http://" }}
{{- end }}
{{- if and $wanted (not $tls.secretName) }}{{ include "warmpod.name" $ }}-previews-generated-tls{{ end }}
{{- end }}
{{- end }}

{{/* The Secret with its certificate, or nothing if it has none. */}}
{{- define "warmpod.previewsTlsSecret" -}}
{{- if include "warmpod.previewsUrl" . }}
{{- include "warmpod.generatedPreviewsTlsSecret" . | default (.Values.gateway.previews.tls).secretName }}
{{- end }}
{{- end }}
