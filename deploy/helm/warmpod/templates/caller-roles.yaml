{{- /* Bound to nobody. A RoleBinding gives one of them for the pools of its namespace. */}}
{{- range $role, $verbs := dict "caller" "create" "viewer" "list" "manager" "create, list, manage" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "warmpod.name" $ }}-{{ $role }}
  labels: {{- include "warmpod.labels" (list $ "roles") | nindent 4 }}
rules:
  - {apiGroups: [warmpod.dev], resources: [warmpools/leases], verbs: [{{ $verbs }}]}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "warmpod.name" . }}-pool-editor
  labels: {{- include "warmpod.labels" (list . "roles") | nindent 4 }}
rules:
  - apiGroups: [warmpod.dev]
    resources: [warmpools, warmpools/scale]
    verbs: [get, list, watch, create, update, patch, delete]
