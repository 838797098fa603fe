pools:
  - {apiGroups: [warmpod.dev], resources: [warmpools], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
