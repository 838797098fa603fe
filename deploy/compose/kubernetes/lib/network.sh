# shellcheck shell=bash
# Gives pods the upper half of the container's /24, and answers ARP for them. To the other
# containers on that network, a pod is then one more neighbour.

# Docker writes the rules for its resolver with the host's kind of iptables. Ours must be the same kind.
choose_iptables() {
  local kind=nft
  if iptables-legacy-save 2>/dev/null | grep DOCKER_OUTPUT >/dev/null; then kind=legacy; fi
  update-alternatives --quiet --set iptables "/usr/sbin/iptables-$kind"
  update-alternatives --quiet --set ip6tables "/usr/sbin/ip6tables-$kind"
}

# Pods reach the world through the node's other network, and nothing reaches them that way. Before
# version 28, Docker lets the host's neighbours send to any container on a network that has a way out.
guard_way_out() {
  local subnet device
  while read -r subnet _ device _; do
    [ "$device" != "$1" ] || continue
    iptables -t nat -A POSTROUTING -s "$POD_RANGE" -o "$device" -j MASQUERADE
    # In this table, because kube-proxy's rules come first in the others.
    iptables -t mangle -A PREROUTING -i "$device" ! -s "$subnet" -m conntrack --ctstate NEW -j DROP
    iptables -t mangle -A FORWARD -i "$device" -m conntrack --ctstate NEW -j DROP
  done < <(ip -4 route show proto kernel)
}

prepare_network() {
  local device
  read -r _ device _ < <(ip -4 -oneline address show to "$NODE_IP")
  POD_RANGE=${NODE_IP%.*}.128/25

  echo 1 >"/proc/sys/net/ipv4/conf/$device/proxy_arp"
  # The default delays each first answer by up to 0.8 s, which a grant would wait for.
  echo 0 >"/proc/sys/net/ipv4/neigh/$device/proxy_delay"
  ip route replace "$SERVICE_RANGE" dev "$device"
  choose_iptables
  guard_way_out "$device"

  # The record of addresses is on the volume, so that after a restart no pod gets another's old one.
  mkdir -p /run/node/cni
  cat >/run/node/cni/pods.conflist <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "guard-sandbox"}, {
  "type": "ptp", "mtu": $(<"/sys/class/net/$device/mtu"),
  "ipam": {"type": "host-local", "subnet": "$POD_RANGE", "dataDir": "/var/lib/node/addresses",
           "routes": [{"dst": "0.0.0.0/0"}]}}]}
JSON
}
