# An account that may lease from this one pool, and act on its own leases.
# Its token: kubectl create token sandbox-caller --audience warmpod
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sandbox-caller
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandbox-caller
rules:
  - apiGroups: [warmpod.dev]
    resources: [warmpools/leases]
    resourceNames: [code-sandboxes]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandbox-caller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sandbox-caller}
subjects:
  - {kind: ServiceAccount, name: sandbox-caller}
