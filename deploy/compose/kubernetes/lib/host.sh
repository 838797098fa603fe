# shellcheck shell=bash
# Makes the container look like a machine to the kubelet, and changes nothing outside it.

# The kubelet insists on these settings, which no namespace covers. It is shown copies.
mask_sysctls() {
  local setting copy
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    copy=$(mktemp -p /run/node)
    echo "${setting#*=}" >"$copy"
    mount --bind "$copy" "/proc/sys/${setting%=*}"
  done
}

# On cgroup v2, a group can pass controllers to its children only while it holds no process itself.
# A health check may join the container's group at any moment, so this can need another try.
delegate_controllers() {
  local root=/sys/fs/cgroup pids pid controllers
  mkdir -p "$root/node"
  mapfile -t pids <"$root/cgroup.procs"
  for pid in "${pids[@]}"; do echo "$pid" >"$root/node/cgroup.procs" || true; done
  read -ra controllers <"$root/cgroup.controllers"
  echo "${controllers[*]/#/+}" >"$root/cgroup.subtree_control"
}

prepare_host() {
  # In the host's cgroup namespace, the kubelet would rearrange the host's own groups.
  if grep -qv ':/$' /proc/self/cgroup; then
    die "needs a cgroup namespace of its own ('cgroup: private': Docker 20.10 and Compose 2.15, or later)"
  fi
  mount --make-rshared /
  mask_sysctls
  [ ! -e /sys/fs/cgroup/cgroup.controllers ] || await delegate_controllers
}
