# shellcheck shell=bash
# Installs what is missing: Debian's packages on the machine, the others in the tools folder.

ELSEWHERE="Run warmpod with 'docker compose up' instead, or on a cluster of your own with the Helm chart (docs/kubernetes.md)."

# usage: debian PACKAGE:FILE...   A package is missing when FILE, a program or a path, is.
# Asking for files lets Docker's own containerd and runc stand in for Debian's, which would displace them.
debian() {
  local pair missing=()
  for pair; do
    [[ ${pair#*:} == /* && -e ${pair#*:} ]] || command -v "${pair#*:}" >/dev/null || missing+=("${pair%%:*}")
  done
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null || die "there is no apt-get to install ${missing[*]}. $ELSEWHERE"
  [ "$(id -u)" = 0 ] || die "needs root to install ${missing[*]}. Without root: $ELSEWHERE"
  echo "install: from Debian: ${missing[*]}"
  apt_install "${missing[@]}"
}

# Debian starts a service as it installs or upgrades it, unless policy-rc.d says no.
apt_install() (
  local policy=/usr/sbin/policy-rc.d package
  exec 9>/run/lock/warmpod-install
  flock 9
  [ ! -e "$policy" ] || mv -n "$policy" "$policy.warmpod"
  trap 'rm -f "$policy"; [ ! -e "$policy.warmpod" ] || mv "$policy.warmpod" "$policy"' EXIT
  printf '#!/bin/sh\nexit 101\n' >"$policy"
  chmod 755 "$policy"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get install -qq -y --no-remove --no-upgrade \
    --no-install-recommends -o DPkg::Lock::Timeout=300 "$@" >/dev/null </dev/null
  # Nor should the servers that were just added start at the next boot.
  command -v systemctl >/dev/null || return 0
  for package; do
    case $package in
      etcd-server) systemctl -q disable etcd ;;
      nginx-light) systemctl -q disable nginx ;;
      containerd | docker-registry | nats-server | pgbouncer | postgresql) systemctl -q disable "$package" ;;
    esac
  done
)

# usage: conda_forge NAME[=VERSION]...
conda_forge() (
  local spec version client missing=()
  for spec; do
    version='[0-9]'
    [[ $spec != *=* ]] || version=${spec##*=}
    compgen -G "$TOOLS/conda-meta/${spec%%=*}-$version*.json" >/dev/null || missing+=("$spec")
  done
  ((${#missing[@]})) || return 0
  client=$(type -P micromamba || type -P mamba || type -P conda) ||
    die "needs micromamba, mamba or conda on PATH to fetch ${missing[*]} from conda-forge." \
      "micromamba is one file: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  echo "install: from conda-forge, into $TOOLS: ${missing[*]}"
  mkdir -p "$TOOLS/conda-meta"
  touch "$TOOLS/conda-meta/history"
  flock "$TOOLS/install.lock" "$client" install -q -y -p "$TOOLS" --override-channels -c conda-forge \
    "${missing[@]}" </dev/null
)

# usage: pypi NAME==VERSION...   Each gives the program NAME. Their Python stays off the PATH.
pypi() {
  local spec missing=()
  for spec; do
    [ -x "$TOOLS/bin/${spec%%=*}" ] &&
      compgen -G "$TOOLS/venv/lib/*/site-packages/${spec/==/-}.dist-info" >/dev/null || missing+=("$spec")
  done
  ((${#missing[@]})) || return 0
  python3 -c 'import ensurepip' 2>/dev/null || debian python3-venv:/usr/share/doc/python3-venv
  echo "install: from PyPI, into $TOOLS: ${missing[*]}"
  python3 -m venv "$TOOLS/venv"
  "$TOOLS/venv/bin/pip" install -q --disable-pip-version-check "${missing[@]}"
  mkdir -p "$TOOLS/bin"
  for spec in "${missing[@]}"; do ln -sf "../venv/bin/${spec%%=*}" "$TOOLS/bin/"; done
}
