# An account that may lease in the default namespace, for WARMPOD_AUTH=kubernetes.
apiVersion: v1
kind: ServiceAccount
metadata: {name: caller, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: caller, namespace: default}
rules:
  - {apiGroups: [warmpod.dev], resources: [warmpools/leases], verbs: [create, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: caller, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: caller}
subjects:
  - {kind: ServiceAccount, name: caller, namespace: default}
