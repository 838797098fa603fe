# shellcheck shell=bash
# What runs on the control host: the control plane, DNS and PostgreSQL.

# Debian's etcd starts on Arm only when told to.
run_etcd() {
  ETCD_UNSUPPORTED_ARCH=arm64 exec etcd --data-dir=etcd --listen-client-urls=http://127.0.0.1:2379 \
    --advertise-client-urls=http://127.0.0.1:2379
}

run_api_server() {
  exec kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address="$CONTROL_IP" \
    --tls-cert-file=api.crt --tls-private-key-file=api.key --token-auth-file=tokens.csv \
    --client-ca-file=users-ca.crt --authorization-mode=RBAC --service-cluster-ip-range=10.96.0.0/16 \
    --service-account-key-file=sa.key --service-account-signing-key-file=sa.key \
    --service-account-issuer=https://kubernetes.default.svc \
    --kubelet-client-certificate=client.crt --kubelet-client-key=client.key \
    --requestheader-client-ca-file=ca.crt --requestheader-allowed-names=client \
    --requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group \
    --proxy-client-cert-file=client.crt --proxy-client-key-file=client.key \
    --kubelet-preferred-address-types=InternalIP
}

run_dns() {
  cat >Corefile <<E
.:53 {
  kubernetes cluster.local {
    kubeconfig $KUBECONFIG local
  }
}
E
  coredns -conf Corefile
}

as_postgres() {
  exec setpriv --reuid=postgres --regid=postgres --clear-groups env -C /var/lib/postgresql "$POSTGRES_BIN/$1" "${@:2}"
}

# PostgreSQL refuses to run as root, and nobody else may enter the state folder, so its data is
# mounted over its home, on this host only. System V memory ends with the host; /dev/shm would not.
run_postgres() {
  install -d -o postgres -g postgres -m 700 postgres
  mount --bind postgres /var/lib/postgresql
  (as_postgres initdb -D data --username=warmpod --auth=trust --encoding=UTF8 --locale=C --no-sync)
  keep_running postgres as_postgres postgres -D data -c listen_addresses=127.0.0.1 -c port=5432 \
    -c unix_socket_directories= -c dynamic_shared_memory_type=sysv -c max_connections=600
}

# usage: keep_running NAME CMD...   Starts a server again whenever it ends, but not while NAME.off exists.
keep_running() {
  while :; do
    if [ ! -e "$1.off" ]; then
      "${@:2}" &
      echo $! >"$1.server"
      wait $! || true
      rm "$1.server"
    fi
    sleep 0.1
  done
}

run_control() {
  local controller=(--kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
    --kube-api-qps=500 --kube-api-burst=1000)
  cd "$STATE" || return
  ip link set lo up
  # Without an address of its own, a bridge changes address as nodes come and go.
  ip link add lan address 02:00:00:00:00:00 type bridge
  ip addr add "$CONTROL_IP/24" dev lan
  ip link set lan up
  add_routes lan control
  run_postgres >log/postgres 2>&1 &
  run_etcd >log/etcd 2>&1 &
  keep_running apiserver run_api_server >log/apiserver 2>&1 &
  await kubectl get --raw /readyz
  keep_running controller-manager exec kube-controller-manager "${controller[@]}" \
    --service-account-private-key-file=sa.key --root-ca-file=ca.crt >log/controller-manager 2>&1 &
  keep_running scheduler exec kube-scheduler "${controller[@]}" >log/scheduler 2>&1 &
  run_proxy control node-1 &
  run_dns >log/dns 2>&1 &
  wait
}
