pools:
  - {apiGroups: [warmpod.dev], resources: [warmpools/leases], verbs: [create, list]}
