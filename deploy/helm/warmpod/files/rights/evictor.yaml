pools:
  - {apiGroups: [""], resources: [pods], verbs: [get, delete]}
