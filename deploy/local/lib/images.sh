# shellcheck shell=bash
# Makes images from local files and puts them on the nodes, without a registry.

# Copies the shared libraries of these programs into the folder ROOT. Scripts and static programs have none.
add_libraries() {
  local root=$1
  { ldd "${@:2}" 2>/dev/null || true; } | sed -nE 's|^\s(.* => )?(/.*) \(0x.*|\2|p' | sort -u |
    xargs -r -d '\n' cp -L --parents -t "$root"
}

add_busybox() {
  local root=$1 busybox applet
  busybox=$(command -v busybox)
  install -d -m 755 "$root" "$root/bin"
  install -d -m 1777 "$root/tmp"
  cp "$busybox" "$root/bin/"
  add_libraries "$root" "$busybox"
  for applet in $(busybox --list | grep -vx busybox); do ln -s busybox "$root/bin/$applet"; done
}

import_queued_images() {
  local archive
  for archive in "$STATE/$1"/queue/*.tar; do
    [ -f "$archive" ] || continue
    ctr -a "$STATE/$1/containerd.sock" -n k8s.io images import "$archive" >/dev/null
    rm "$archive"
  done
}

# usage: load_image TAG ROOT CMD...   A node that is off imports its queue when it starts.
load_image() (
  local archive node
  archive=$(mktemp -p "$STATE" image.XXXXXX)
  trap 'rm -f "$archive"' EXIT
  python3 "$LOCAL/lib/make_image.py" "$@" >"$archive"
  exec 9>"$STATE/images.lock"
  flock 9
  for node in $(node_names); do
    mkdir -p "$STATE/$node/queue"
    ln "$archive" "$STATE/$node/queue/$(date +%s%N).tar"
    if host_running "$node"; then import_queued_images "$node"; fi
  done
)

load_base_image() {
  add_busybox "$STATE/base"
  load_image "$BASE_IMAGE" "$STATE/base" sleep 2147483647
}

# usage: load_program_image TAG BINARY...
load_program_image() (
  local root
  root=$(mktemp -d -p "$STATE" root.XXXXXX)
  trap 'rm -rf "$root"' EXIT
  umask 022
  add_busybox "$root"
  install -D -m 755 -t "$root/usr/local/bin" "${@:2}"
  add_libraries "$root" "${@:2}"
  load_image "$1" "$root" "/usr/local/bin/${2##*/}"
)
