pools:
  - {apiGroups: [warmpod.dev], resources: [warmpools], verbs: [get, list, create, update, delete]}
  - {apiGroups: [warmpod.dev], resources: [warmpools/leases], verbs: [create, list]}
  - {apiGroups: [""], resources: [podtemplates], resourceNames: [base-pod-template], verbs: [get]}
  - {apiGroups: [config.porch.kpt.dev], resources: [functionconfigs], verbs: [list, patch]}
  - {apiGroups: [config.porch.kpt.dev], resources: [functionconfigs/status], verbs: [patch]}
  # Only for --enable-private-registries, which writes the pods' pull secret.
  - {apiGroups: [""], resources: [secrets], verbs: [create, update]}
