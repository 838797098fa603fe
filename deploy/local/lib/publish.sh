# shellcheck shell=bash
# Leads a port of the machine's loopback into the cluster's network. Connections go in only, through a socket file.

# usage: beside_control LOG CMD...
# Runs CMD in the machine's own network, but among the control host's processes, so that it ends when they do.
beside_control() {
  nsenter -t "$(host_pid control)" -m -p -- setsid --fork "${@:2}" >"$1" 2>&1 </dev/null
}

# usage: listen_outside PORT SOCKET   Prints the port that it got, and fails if PORT is taken. 0 means any.
listen_outside() {
  local log
  log=$(mktemp -p "$STATE/log" publish.XXXXXX)
  beside_control "$log" socat -d -d "TCP4-LISTEN:$1,bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=128" "UNIX-CONNECT:$2"
  await grep -E 'listening on|exit' "$log"
  grep -m1 -oP 'listening on .*:\K\d+' "$log"
}

# usage: publish PORT   The port is the same on both sides, because the server names it in its URLs.
publish() {
  local socket port
  socket=$(mktemp -u -p "$STATE" port.XXXXXX)
  port=$(listen_outside "$1" "$socket" || listen_outside 0 "$socket") || die "cannot listen; see $STATE/log/publish.*"
  "$LOCAL/cluster" spawn publish socat "UNIX-LISTEN:$socket,fork,backlog=128" "TCP4:127.0.0.1:$port,nodelay"
  await test -S "$socket"
  echo "$port"
}
