# shellcheck shell=bash
# Runs the cluster's programs in the background, each with a log of its own.

declare -A RUNNING

die() {
  echo "node-boot: $*" >&2
  exit 1
}

start() {
  "$@" >"$LOGS/$1.log" 2>&1 &
  RUNNING[$1]=$!
}

check_processes() {
  local program
  for program in "${!RUNNING[@]}"; do
    kill -0 "${RUNNING[$program]}" 2>/dev/null && continue
    tail -n 20 "$LOGS/$program.log" >&2
    die "$program has exited; the end of its log is above"
  done
}

# Retries a command for up to three minutes.
await() {
  local deadline=$((SECONDS + 180)) output
  until output=$("$@" 2>&1); do
    check_processes
    ((SECONDS < deadline)) || die "gave up on '$*': $output"
    sleep 0.5
  done
}

supervise() {
  while check_processes; do wait -n || true; done
}
