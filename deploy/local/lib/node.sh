# shellcheck shell=bash
# What runs on a node: containerd, the kubelet and kube-proxy.

# The kubelet insists on these kernel settings. Show it copies, so the machine's own stay as they are.
mask_sysctls() {
  local setting copy
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    copy=$(mktemp -p /run)
    echo "${setting#*=}" >"$copy"
    mount --bind "$copy" "/proc/sys/${setting%=*}"
  done
}

write_node_config() {
  local n=${1#node-} unsafe_sysctls='[]'
  # Only node 1 allows this sysctl, so the other kubelets reject a pod that sets it.
  [ "$n" != 1 ] || unsafe_sysctls='[net.core.somaxconn]'
  mkdir -p cni
  cat >containerd.toml <<E
version = 2
root = "$PWD/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
address = "$PWD/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$BASE_IMAGE"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$PWD/cni" }
registry = { config_path = "$STATE/registries" }
E
  cat >cni/pods.conflist <<E
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "10.244.$n.0/24"}}]}
E
  # Without cgroupsPerQOS, no kubelet takes another node's pod cgroups for orphans of its own.
  cat >kubelet.yaml <<E
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$PWD/containerd.sock
authentication: {x509: {clientCAFile: $STATE/ca.crt}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
allowedUnsafeSysctls: $unsafe_sysctls
clusterDNS: [$CONTROL_IP]
clusterDomain: cluster.local
resolvConf: ""
cgroupsPerQOS: false
enforceNodeAllocatable: []
protectKernelDefaults: true
failSwapOn: false
oomScoreAdj: 0
maxPods: 250
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
volumePluginDir: /var/lib/kubelet/volume-plugins
E
}

run_node() {
  local node=$1 dir
  cd "$STATE/$node" || return
  mount --make-rshared /
  for dir in /run /var/log /var/lib/kubelet /var/lib/cni; do
    mkdir -p "$dir"
    mount -t tmpfs tmpfs "$dir"
  done
  mask_sysctls
  await ip link set eth0 up
  ip link set lo up
  ip addr add "$(node_ip "$node")/24" dev eth0
  add_routes eth0 "$node"
  write_node_config "$node"
  containerd --config containerd.toml >>"$STATE/log/$node-containerd" 2>&1 &
  await ctr -a containerd.sock version
  import_queued_images "$node"
  kubelet --kubeconfig="$KUBECONFIG" --config=kubelet.yaml --hostname-override="$node" \
    --node-ip="$(node_ip "$node")" >>"$STATE/log/$node-kubelet" 2>&1 &
  run_proxy "$node" &
  wait
}
