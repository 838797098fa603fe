{{/* The environment of the services and adapters, by subject. Each takes $, unless it says otherwise. */}}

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
  valueFrom: {{- include "warmpod.postgresPassword" $ | nindent 4 }}
{{- end }}
{{- end }}
{{- if include "warmpod.tlsSecret" (list . "postgres") }}
- {name: PGSSLMODE, value: verify-full}
- {name: PGSSLROOTCERT, value: /etc/warmpod/postgres-ca/ca.crt}
{{- end }}
{{- end }}

{{/* Takes (list $ SERVICE). */}}
{{- define "warmpod.natsEnv" -}}
{{- $ := first . }}
{{- $service := last . -}}
- {name: NATS_INBOX_PREFIX, value: _INBOX.{{ $service }}}
{{- with $.Values.nats.external }}
{{- if .secretName }}
- name: NATS_URL
  valueFrom:
    secretKeyRef: {name: {{ quote .secretName }}, key: {{ replace "{service}" $service .urlKey | quote }}}
- {name: NATS_REPLICAS, value: {{ quote .streamReplicas }}}
{{- if .credsKey }}
- {name: NATS_CREDS_FILE, value: /etc/warmpod/nats-creds/{{ replace "{service}" $service .credsKey }}}
{{- end }}
{{- else }}
- name: NATS_URL
  value: nats://{{ include "warmpod.host" (list $ "nats") }}:4222
- {name: NATS_USER, value: {{ $service }}}
- name: NATS_PASSWORD
  valueFrom: {{- include "warmpod.natsPassword" (list $ $service) | nindent 4 }}
{{- end }}
{{- end }}
{{- if include "warmpod.tlsSecret" (list $ "nats") }}
- {name: NATS_CA_FILE, value: /etc/warmpod/nats-ca/ca.crt}
{{- end }}
{{- end }}

{{- define "warmpod.cacheEnv" }}
- {name: WARMPOD_AUTH, value: {{ .Values.api.auth }}}
- {name: WARMPOD_MAX_STALENESS, value: {{ .Values.cache.maxStaleness }}}
- {name: WARMPOD_MAX_WAITERS, value: {{ .Values.cache.maxWaiters | int | quote }}}
- {name: WARMPOD_RETENTION, value: {{ .Values.cache.retention }}}
{{- with .Values.cache.historySize }}
- {name: WARMPOD_HISTORY_SIZE, value: {{ quote . }}}
{{- end }}
- {name: WARMPOD_SHUTDOWN_DELAY, value: {{ .Values.cache.shutdownDelaySeconds }}s}
{{- if include "warmpod.tlsSecret" (list . "api") }}
- {name: WARMPOD_TLS_CERT_FILE, value: /etc/warmpod/api-tls/tls.crt}
- {name: WARMPOD_TLS_KEY_FILE, value: /etc/warmpod/api-tls/tls.key}
{{- end }}
{{- end }}

{{- define "warmpod.namespacesEnv" -}}
{{- with .Values.namespaces }}
- {name: WARMPOD_NAMESPACES, value: {{ join "," . | quote }}}
{{- end }}
{{- end }}

{{/* An adapter calls the lease API as any workload does, and gets nothing of PostgreSQL or NATS. */}}
{{- define "warmpod.clientEnv" -}}
- {name: WARMPOD_URL, value: {{ include "warmpod.url" . | quote }}}
- {name: WARMPOD_TOKEN_FILE, value: /etc/warmpod/token/token}
{{- if include "warmpod.tlsSecret" (list . "api") }}
- {name: WARMPOD_CA_FILE, value: /etc/warmpod/api-ca/ca.crt}
{{- end }}
{{- end }}

{{- define "warmpod.clientVolumes" -}}
token: {projected: {sources: [{serviceAccountToken: {audience: warmpod, path: token}}]}}
{{- with include "warmpod.tlsSecret" (list . "api") }}
api-ca: {{ include "warmpod.secretVolume" (list . "ca.crt") }}
{{- end }}
{{- end }}
