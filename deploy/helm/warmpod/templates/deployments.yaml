{{- /* Takes (list $ SERVICE). */}}
{{- define "warmpod.service" }}
{{- $ := first . }}
{{- $service := last . }}
kubernetes: {{ ne $service "prober" }}
{{- if eq $service "cache" }}
ports: {api: 7070}
{{- end }}
env:
  {{- include "warmpod.natsEnv" $ | nindent 2 }}
  {{- if eq $service "watcher" }}
  {{- include "warmpod.namespacesEnv" $ | nindent 2 }}
  {{- else }}
  {{- include "warmpod.postgresEnv" $ | nindent 2 }}
  {{- end }}
  {{- if eq $service "cache" }}
  {{- include "warmpod.cacheEnv" $ | nindent 2 }}
  {{- end }}
volumes:
  {{- if and $.Values.postgres.tls.secretName (ne $service "watcher") }}
  postgres-ca: {{ include "warmpod.secretVolume" (list $.Values.postgres.tls.secretName "ca.crt") }}
  {{- end }}
  {{- with $.Values.nats.tls.secretName }}
  nats-ca: {{ include "warmpod.secretVolume" (list . "ca.crt") }}
  {{- end }}
  {{- with $.Values.nats.external }}
  {{- if and .secretName .credsKey }}
  nats-creds: {{ include "warmpod.secretVolume" (list .secretName .credsKey) }}
  {{- end }}
  {{- end }}
  {{- if and $.Values.api.tls.secretName (eq $service "cache") }}
  api-tls: {{ include "warmpod.secretVolume" (list $.Values.api.tls.secretName "tls.crt" "tls.key") }}
  {{- end }}
{{- end }}

{{- range $service := include "warmpod.services" . | splitList " " }}
{{- include "warmpod.deployment" (list $ $service (include "warmpod.service" (list $ $service))) }}
{{- end }}
