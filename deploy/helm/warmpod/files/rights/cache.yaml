pools:
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
cluster:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [get]}
