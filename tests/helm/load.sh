#!/bin/sh
# usage: load.sh NAMESPACE POOL HELD_LEASE
# Runs in the client pod until /tmp/stop exists, or for ten minutes. Prints one line a call.
# `warmpod acquire` retries with its key, and a renewal when the API asks it to. A refused or broken
# connection fails a renewal, and every other call has one try.
namespace=$1 pool=$2 held=$3
deadline=$(($(date +%s) + 600))

going() { [ ! -e /tmp/stop ] && [ "$(date +%s)" -lt "$deadline" ]; }

# usage: call NAME COMMAND...   Leaves the command's output in $answer.
call() {
  name=$1
  shift
  if answer=$("$@" 2>&1); then
    echo "ok $name"
  else
    echo "FAILED $name at $(date +%T): $answer"
    return 1
  fi
}

# usage: api METHOD PATH [CURL_FLAG...]
api() {
  method=$1 path=$2
  shift 2
  curl -sS --fail-with-body -m 30 -X "$method" -H "Authorization: Bearer $(cat "$WARMPOD_TOKEN_FILE")" \
    "$@" "$WARMPOD_URL/v1/namespaces/$namespace/$path"
}

# Remarks on retries must stay out of the JSON.
acquire() {
  warmpod -n "$namespace" -o json acquire "$pool" --key "$1" --wait 120s 2>/tmp/acquire.log && return
  cat /tmp/acquire.log
  return 1
}

# Up to 20 a second, each on a new connection, so that each one tries the Service's present routes.
renew_held_lease() {
  while going; do
    api POST "leases/$held/renew#[1-40]" --rate 20/s --retry 3 -H 'Connection: close' -o /tmp/renewal \
      -w '%{http_code} %{errormsg}\n' 2>/dev/null | while read -r status error; do
      if [ "$status$error" = 200 ]; then echo "ok renew"; else echo "FAILED renew at $(date +%T): $status $error"; fi
    done
  done
}

use_pods() {
  round=0
  while going; do
    round=$((round + 1))
    if call acquire acquire "load-$round"; then
      lease=$answer
      echo "pod $(echo "$lease" | jq -r .pod.uid)"
      call reach curl -fsS -m 30 "http://$(echo "$lease" | jq -r .address)/"
      call release api DELETE "leases/$(echo "$lease" | jq -r .id)"
    fi
    sleep 1
  done
}

renew_held_lease &
use_pods
wait
