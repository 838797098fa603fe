# An account that may lease pods in its namespace, and see its pools.
# Its token: kubectl create token caller --audience warmpod
apiVersion: v1
kind: ServiceAccount
metadata:
  name: caller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: caller
rules:
  - apiGroups: [warmpod.dev]
    resources: [warmpools/leases]
    verbs: [create, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: caller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: caller}
subjects:
  - {kind: ServiceAccount, name: caller}
