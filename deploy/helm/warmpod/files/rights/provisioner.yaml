pools:
  - {apiGroups: [""], resources: [pods], verbs: [create, patch]}
  - {apiGroups: [""], resources: [services], verbs: [list, create, patch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [warmpod.dev], resources: [warmpools], verbs: [get, patch]}
  - {apiGroups: [warmpod.dev], resources: [warmpools/status], verbs: [patch]}
