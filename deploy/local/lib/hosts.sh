# shellcheck shell=bash
# A host is a set of namespaces. Killing its first process ends everything in it, pods included.

# Prints the first process of a running host. A pid file can outlive its process, so the number
# counts only while its command line still names this host and this state folder.
host_pid() {
  local parent
  parent=$(cat "$STATE/$1.pid" 2>/dev/null) &&
    [[ $(tr '\0' ' ' 2>/dev/null <"/proc/$parent/cmdline") == *"/boot $STATE $1 " ]] &&
    pgrep -P "$parent"
}

host_running() { host_pid "$1" >/dev/null; }

in_host() {
  local pid
  pid=$(host_pid "$1") && nsenter -t "$pid" -n "${@:2}"
}

boot_host() {
  setsid unshare --net --mount --ipc --pid --fork --kill-child --mount-proc \
    "$LOCAL/lib/boot" "$STATE" "$1" >>"$STATE/log/$1" 2>&1 </dev/null &
  echo $! >"$STATE/$1.pid"
  disown
  await host_pid "$1"
}

kill_host() {
  local pid
  if pid=$(host_pid "$1"); then
    kill -9 "$pid"
    await test ! -e "/proc/$pid"
  fi
  rm -f "$STATE/$1.pid"
}

# The names of this cluster's nodes, whether they are on or off.
node_names() { seq -f 'node-%g' "$(cat "$STATE/nodes")"; }

# Containers get cgroups named k8s.io/ID, which outlive a power cut. Other clusters use the same
# parent, so only the IDs in this node's own log are removed.
remove_cgroups() {
  local log=$STATE/log/$1-containerd parent
  [ -f "$log" ] || return 0
  for parent in /sys/fs/cgroup/k8s.io /sys/fs/cgroup/*/k8s.io; do
    [ -d "$parent" ] || continue
    grep -oE '[0-9a-f]{64}' "$log" | sort -u | sed "s|^|$parent/|" | xargs -r rmdir 2>/dev/null || true
    rmdir "$parent" 2>/dev/null || true
  done
}
