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

prepare_network() {
  local address
  read -r _ _ address _ < <(ip -4 -brief address show dev eth0)
  NODE_IP=${address%/*}
  POD_RANGE=${NODE_IP%.*}.128/25

  echo 1 >/proc/sys/net/ipv4/conf/eth0/proxy_arp
  # The default delays each first answer by up to 0.8 s, which a grant would wait for.
  echo 0 >/proc/sys/net/ipv4/neigh/eth0/proxy_delay
  ip route replace "$SERVICE_RANGE" dev eth0
  choose_iptables

  # The record of addresses is on the volume, so that after a restart no pod gets another's old one.
  mkdir -p /run/node/cni
  cat >/run/node/cni/pods.conflist <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "ptp", "mtu": $(</sys/class/net/eth0/mtu),
  "ipam": {"type": "host-local", "subnet": "$POD_RANGE", "dataDir": "/var/lib/node/addresses",
           "routes": [{"dst": "0.0.0.0/0"}]}}]}
JSON
}
