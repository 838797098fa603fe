# The services share one identity here. The Helm chart gives each its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: warmpod
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [list, create, patch, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [create, patch, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  - {apiGroups: [warmpod.dev], resources: [warmpools], verbs: [get, list, watch, patch]}
  - {apiGroups: [warmpod.dev], resources: [warmpools/status], verbs: [patch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: warmpod
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: warmpod}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: warmpod}
