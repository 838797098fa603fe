pools:
  - {apiGroups: [""], resources: [pods], verbs: [list, create, patch]}
  - {apiGroups: [""], resources: [services], verbs: [list, create, patch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [create, patch, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, create, patch, delete]}
  - {apiGroups: [warmpod.dev], resources: [warmpools/status], verbs: [patch]}
# A namespace that is deleted loses its role bindings first, and its pools' finalizers must still come off.
cluster:
  - {apiGroups: [warmpod.dev], resources: [warmpools], verbs: [get, patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
