apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication:
  x509: {clientCAFile: /var/lib/node/pki/ca.crt}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
clusterDomain: cluster.local
# Docker's resolver is on the node's loopback, where pods cannot reach it. CoreDNS forwards to it.
resolvConf: ""
cgroupDriver: cgroupfs
# Fail rather than change a setting of the host's kernel.
protectKernelDefaults: true
failSwapOn: false
oomScoreAdj: 0
# The disk is the host's, and a loaded image cannot be pulled again: never collect or evict for it.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
