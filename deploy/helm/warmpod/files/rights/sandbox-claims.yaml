pools:
  - {apiGroups: [extensions.agents.x-k8s.io], resources: [sandboxtemplates, sandboxwarmpools], verbs: [get, list, watch]}
  - {apiGroups: [extensions.agents.x-k8s.io], resources: [sandboxclaims], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [extensions.agents.x-k8s.io], resources: [sandboxclaims/status, sandboxwarmpools/status], verbs: [patch]}
  - {apiGroups: [agents.x-k8s.io], resources: [sandboxes], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [agents.x-k8s.io], resources: [sandboxes/status], verbs: [patch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [warmpod.dev], resources: [warmpools], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [warmpod.dev], resources: [warmpools/leases], verbs: [create]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [pods, services], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # Some clusters ask for these of whoever sets blockOwnerDeletion.
  - {apiGroups: [extensions.agents.x-k8s.io], resources: [sandboxclaims/finalizers], verbs: [update]}
  - {apiGroups: [agents.x-k8s.io], resources: [sandboxes/finalizers], verbs: [update]}
