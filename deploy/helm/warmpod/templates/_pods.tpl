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

{{/* Takes (list $ SERVER): the source of a variable that holds a bundled server's password. */}}
{{- define "warmpod.password" -}}
{{- $own := (get (first .).Values (last .)).passwordSecretName -}}
secretKeyRef:
  name: {{ $own | default (printf "%s-%s" (include "warmpod.name" (first .)) (last .)) | quote }}
  key: password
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
