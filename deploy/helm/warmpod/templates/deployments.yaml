{{- /* Takes (list $ SERVICE). */}}
{{- define "warmpod.service" }}
{{- $ := first . }}
{{- $service := last . }}
kubernetes: {{ ne $service "prober" }}
{{- if eq $service "cache" }}
ports: {api: 7070}
{{- end }}
env:
  {{- include "warmpod.natsEnv" . | nindent 2 }}
  {{- if eq $service "watcher" }}
  {{- include "warmpod.namespacesEnv" $ | nindent 2 }}
  {{- with include "warmpod.exceptNamespace" $ }}
  - {name: WARMPOD_EXCEPT_NAMESPACE, value: {{ quote . }}}
  {{- end }}
  {{- else }}
  {{- include "warmpod.postgresEnv" $ | nindent 2 }}
  {{- end }}
  {{- if eq $service "cache" }}
  {{- include "warmpod.cacheEnv" $ | nindent 2 }}
  {{- end }}
  {{- if eq $service "provisioner" }}
  - {name: WARMPOD_AGENT_IMAGE, value: {{ ($.Values.agent).image | default (include "warmpod.image" $) | quote }}}
  - {name: WARMPOD_OWN_NAMESPACE, value: {{ quote $.Release.Namespace }}}
  {{- end }}
volumes:
  {{- with and (ne $service "watcher") (include "warmpod.tlsSecret" (list $ "postgres")) }}
  postgres-ca: {{ include "warmpod.secretVolume" (list . "ca.crt") }}
  {{- end }}
  {{- with include "warmpod.tlsSecret" (list $ "nats") }}
  nats-ca: {{ include "warmpod.secretVolume" (list . "ca.crt") }}
  {{- end }}
  {{- with $.Values.nats.external }}
  {{- if and .secretName .credsKey }}
  nats-creds: {{ include "warmpod.secretVolume" (list .secretName (replace "{service}" $service .credsKey)) }}
  {{- end }}
  {{- end }}
  {{- with and (eq $service "cache") (include "warmpod.tlsSecret" (list $ "api")) }}
  api-tls: {{ include "warmpod.secretVolume" (list . "tls.crt" "tls.key") }}
  {{- end }}
{{- end }}

{{- range $service := include "warmpod.services" . | splitList " " }}
{{- include "warmpod.deployment" (list $ $service (include "warmpod.service" (list $ $service))) }}
{{- end }}
