# shellcheck shell=bash
# The hosts share one bridge, 10.200.0.0/24. Node N holds the pods of 10.244.N.0/24, and Services
# are in 10.96.0.0/16. Nobody has a default route.

# Routes pod ranges to their nodes, and Service addresses to kube-proxy's rules.
add_routes() {
  local device=$1 self=$2 node
  for node in $(node_names); do
    [ "$node" = "$self" ] || ip route add "10.244.${node#node-}.0/24" via "$(node_ip "$node")"
  done
  ip route add 10.96.0.0/16 dev "$device"
}

node_ip() { echo "10.200.0.1${1#node-}"; }

# Fixed MAC addresses keep the other hosts' neighbour tables right when a node comes back.
plug_in() {
  local node=$1 n=${1#node-}
  in_host control ip link del "$node" 2>/dev/null || true
  in_host control ip link add "$node" address "02:00:00:00:01:0$n" master lan up \
    type veth peer eth0 address "02:00:00:00:00:0$n" netns "$(host_pid "$node")"
}

# usage: run_proxy HOST [NODE]   kube-proxy routes nothing for 30 s when it finds no Node of its name,
# so a host that is no node borrows one's.
run_proxy() {
  local node=${2:-$1}
  await kubectl wait --for=jsonpath='{.status.addresses[0].address}' --timeout=0 "node/$node"
  kube-proxy --kubeconfig="$KUBECONFIG" --hostname-override="$node" --cluster-cidr=10.244.0.0/16 \
    --proxy-mode=nftables --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 \
    --conntrack-tcp-timeout-close-wait=0 --oom-score-adj=0 >>"$STATE/log/$1-proxy" 2>&1
}
