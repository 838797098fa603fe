# What each service may do in Kubernetes. `pools` rules hold where pools may be: everywhere, or in
# the listed namespaces. `cluster` rules are about things that have no namespace.
watcher:
  pools:
    - {apiGroups: [warmpod.dev], resources: [warmpools], verbs: [list, watch]}
    - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  cluster:
    - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
prober: {}
cache:
  cluster:
    - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
    - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
evictor:
  pools:
    - {apiGroups: [""], resources: [pods], verbs: [get, delete]}
provisioner:
  pools:
    - {apiGroups: [""], resources: [pods], verbs: [create, patch]}
    - {apiGroups: [""], resources: [events], verbs: [create]}
    - {apiGroups: [warmpod.dev], resources: [warmpools], verbs: [get, patch]}
    - {apiGroups: [warmpod.dev], resources: [warmpools/status], verbs: [patch]}
