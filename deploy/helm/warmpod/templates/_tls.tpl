{{/* A LINK is api, gateway, e2b, postgres or nats. Its values are under that key. */}}

{{/* Takes (list $ LINK): the name of the Deployment that listens on it. */}}
{{- define "warmpod.listener" -}}
{{ include "warmpod.name" (first .) }}-{{ ternary "cache" (last .) (eq (last .) "api") }}
{{- end }}

{{/*
Takes (list $ LINK): the Secret for the certificate that the chart makes, or nothing if it makes none.
Unless `enabled` says otherwise, a listener that runs in plain text stays so, since its callers expect that.
*/}}
{{- define "warmpod.generatedTlsSecret" -}}
{{- $ := first . }}
{{- $link := last . }}
{{- $values := get $.Values $link | default dict }}
{{- $wanted := not ($values.tls).secretName }}
{{- if has $link (list "postgres" "nats") }}
{{- $wanted = and $wanted (not $values.external.secretName) }}
{{- else if and (has $link (list "gateway" "e2b")) (not $values.enabled) }}
{{- $wanted = false }}
{{- else if kindIs "bool" $values.tls.enabled }}
{{- if not (or $wanted $values.tls.enabled) }}
{{- fail (printf "%s.tls.enabled is false, but %s.tls.secretName is set" $link $link) }}
{{- end }}
{{- $wanted = and $wanted $values.tls.enabled }}
{{- else if $wanted }}
{{- with lookup "apps/v1" "Deployment" $.Release.Namespace (include "warmpod.listener" .) }}
{{- $wanted = toJson .spec.template.spec.containers | contains "\"WARMPOD_TLS_CERT_FILE\"" }}
{{- end }}
{{- end }}
{{- if $wanted }}{{ include "warmpod.name" $ }}-{{ $link }}-generated-tls{{ end }}
{{- end }}

{{/* Takes (list $ LINK): the Secret with its certificate, or nothing if it has none. */}}
{{- define "warmpod.tlsSecret" -}}
{{ include "warmpod.generatedTlsSecret" . | default (get (first .).Values (last .)).tls.secretName }}
{{- end }}

{{/* Takes (list $ LINK). */}}
{{- define "warmpod.scheme" -}}
{{ ternary "http" "https" (empty (include "warmpod.tlsSecret" .)) }}
{{- end }}

{{/* Takes (list $ LINK): the hosts that its generated certificate names. The loopback ones are for a port-forward. */}}
{{- define "warmpod.tlsHosts" -}}
{{- $ := first . }}
{{- $service := printf "%s-%s" (include "warmpod.name" $) (last .) | trimSuffix "-api" }}
{{- $hosts := list $service }}
{{- range list "" ".svc" ".svc.cluster.local" }}
{{- $hosts = append $hosts (printf "%s.%s%s" $service $.Release.Namespace .) }}
{{- end }}
{{- with and (eq (last .) "e2b") $.Values.e2b.domain }}
{{- $domain := regexReplaceAll ":[0-9]+$" . "" }}
{{- $hosts = concat $hosts (list $domain (printf "*.%s" $domain)) }}
{{- end }}
{{- concat $hosts (list "localhost" "127.0.0.1" "::1") ((get $.Values (last .)).tls.extraHosts | default list) | uniq | join "," }}
{{- end }}
