{{/* Takes (list $ UID): what every pod's spec has in common. */}}
{{- define "warmpod.podSettings" -}}
{{- $ := first . -}}
{{- /* Service links would set WARMPOD_* variables. */ -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ last . | int }}
  runAsGroup: {{ last . | int }}
  fsGroup: {{ last . | int }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "warmpod.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes $: the source of a variable that holds the bundled PostgreSQL's password. */}}
{{- define "warmpod.postgresPassword" -}}
secretKeyRef:
  name: {{ .Values.postgres.passwordSecretName | default (printf "%s-postgres" (include "warmpod.name" .)) | quote }}
  key: password
{{- end }}

{{/* Takes (list $ SERVICE): the source of a variable that holds its password for the bundled NATS. */}}
{{- define "warmpod.natsPassword" -}}
secretKeyRef: {name: {{ include "warmpod.name" (first .) }}-nats-users, key: {{ last . }}}
{{- end }}

{{/* Takes a server's `persistence`. Ends a StatefulSet, from within its pod's list of volumes. */}}
{{- define "warmpod.dataVolume" }}
{{- if .enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ .size }}}}
        {{- with .storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
{{- else }}
        - {name: data, emptyDir: {}}
{{- end }}
{{- end }}
