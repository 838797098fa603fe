# shellcheck shell=bash disable=SC2034
# Where things are, and the helpers that every part of the local cluster uses.

LOCAL=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
STATE=$(realpath -m "${CLUSTER_STATE:-${TMPDIR:-/tmp}/warmpod-cluster}")
TOOLS=$(realpath -m "${CLUSTER_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/warmpod/tools}")
NODES=${CLUSTER_NODES:-2}
CONTROL_IP=10.200.0.1
BASE_IMAGE=local.test/busybox:1
POSTGRES_BIN=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)
export PATH=$TOOLS/bin:$POSTGRES_BIN:$PATH:/usr/sbin:/sbin

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Waits up to two minutes for a command to succeed.
await() {
  local deadline=$((SECONDS + 120))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "gave up waiting for '$*'; see $STATE/log"
    sleep 0.2
  done
}
