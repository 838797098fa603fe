# The account with which the gateway and the E2B adapter call the lease API. The Helm chart gives each its own.
# It has a namespace to itself, because a pool's template can name any account of the pool's.
apiVersion: v1
kind: Namespace
metadata: {name: warmpod}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: adapters, namespace: warmpod}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: warmpod-adapters}
rules:
  - {apiGroups: [warmpod.dev], resources: [warmpools/leases], verbs: [create, list, connect]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: warmpod-adapters}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: warmpod-adapters}
subjects:
  - {kind: ServiceAccount, name: adapters, namespace: warmpod}
