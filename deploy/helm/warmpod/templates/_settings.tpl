{{/* The environment of the services, by subject. Each takes $. */}}

{{- define "warmpod.postgresEnv" -}}
{{- with .Values.postgres.external }}
{{- if .secretName }}
- name: DATABASE_URL
  valueFrom:
    secretKeyRef: {name: {{ quote .secretName }}, key: {{ quote .urlKey }}}
{{- else }}
- name: DATABASE_URL
  value: postgres://warmpod@{{ include "warmpod.host" (list $ "postgres") }}:5432/warmpod
- name: PGPASSWORD
  valueFrom: {{- include "warmpod.password" (list $ "postgres") | nindent 4 }}
{{- end }}
{{- end }}
{{- if .Values.postgres.tls.secretName }}
- {name: PGSSLMODE, value: verify-full}
- {name: PGSSLROOTCERT, value: /etc/warmpod/postgres-ca/ca.crt}
{{- end }}
{{- end }}

{{- define "warmpod.natsEnv" -}}
{{- with .Values.nats.external }}
{{- if .secretName }}
- name: NATS_URL
  valueFrom:
    secretKeyRef: {name: {{ quote .secretName }}, key: {{ quote .urlKey }}}
- {name: NATS_REPLICAS, value: {{ quote .streamReplicas }}}
{{- if .credsKey }}
- {name: NATS_CREDS_FILE, value: /etc/warmpod/nats-creds/{{ .credsKey }}}
{{- end }}
{{- else }}
- name: NATS_URL
  value: nats://{{ include "warmpod.host" (list $ "nats") }}:4222
- {name: NATS_USER, value: warmpod}
- name: NATS_PASSWORD
  valueFrom: {{- include "warmpod.password" (list $ "nats") | nindent 4 }}
{{- end }}
{{- end }}
{{- if .Values.nats.tls.secretName }}
- {name: NATS_CA_FILE, value: /etc/warmpod/nats-ca/ca.crt}
{{- end }}
{{- end }}

{{- define "warmpod.cacheEnv" }}
- {name: WARMPOD_AUTH, value: {{ .Values.api.auth }}}
- {name: WARMPOD_MAX_STALENESS, value: {{ .Values.cache.maxStaleness }}}
- {name: WARMPOD_MAX_WAITERS, value: {{ .Values.cache.maxWaiters | int | quote }}}
- {name: WARMPOD_RETENTION, value: {{ .Values.cache.retention }}}
- {name: WARMPOD_SHUTDOWN_DELAY, value: {{ .Values.cache.shutdownDelaySeconds }}s}
{{- if .Values.api.tls.secretName }}
- {name: WARMPOD_TLS_CERT_FILE, value: /etc/warmpod/api-tls/tls.crt}
- {name: WARMPOD_TLS_KEY_FILE, value: /etc/warmpod/api-tls/tls.key}
{{- end }}
{{- end }}

{{/*
Takes (list $ SERVICE): the Secrets that it mounts, by their folder under /etc/warmpod.
Only the named keys are mounted, so a client never sees its server's private key.
*/}}
{{- define "warmpod.secretFiles" -}}
{{- $values := (first .).Values }}
{{- if and $values.postgres.tls.secretName (ne (last .) "watcher") }}
postgres-ca: {secret: {{ quote $values.postgres.tls.secretName }}, files: [ca.crt]}
{{- end }}
{{- with $values.nats.tls.secretName }}
nats-ca: {secret: {{ quote . }}, files: [ca.crt]}
{{- end }}
{{- if and $values.nats.external.secretName $values.nats.external.credsKey }}
nats-creds: {secret: {{ quote $values.nats.external.secretName }}, files: [{{ quote $values.nats.external.credsKey }}]}
{{- end }}
{{- if and $values.api.tls.secretName (eq (last .) "cache") }}
api-tls: {secret: {{ quote $values.api.tls.secretName }}, files: [tls.crt, tls.key]}
{{- end }}
{{- end }}
