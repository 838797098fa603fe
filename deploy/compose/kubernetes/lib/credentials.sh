# shellcheck shell=bash
# Keys and tokens, made at the first start and kept on the volume.

make_pki() (
  local key=(-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 3650)
  umask 077
  # Made aside and then moved, so that an interrupted first start leaves no half of it.
  mkdir -p "$PKI.new"
  cd "$PKI.new" || exit
  openssl ecparam -genkey -name prime256v1 -noout -out accounts.key
  openssl req -x509 "${key[@]}" -keyout ca.key -out ca.crt -subj /CN=warmpod-compose
  openssl req -x509 "${key[@]}" -keyout api.key -out api.crt -subj /CN=api -CA ca.crt -CAkey ca.key \
    -addext basicConstraints=CA:FALSE \
    -addext subjectAltName=IP:127.0.0.1,IP:10.96.0.1,DNS:localhost,DNS:kubernetes,DNS:kubernetes.default.svc
  echo "$(openssl rand -hex 16),admin,admin,system:masters" >tokens.csv
  echo "$(openssl rand -hex 16),warmpod,warmpod" >>tokens.csv
  mv "$PKI.new" "$PKI"
)

# usage: kubeconfig USER HOST
kubeconfig() {
  cat <<YAML
apiVersion: v1
kind: Config
clusters:
  - name: warmpod
    cluster:
      server: https://$2:$API_PORT
      certificate-authority-data: $(base64 -w0 "$PKI/ca.crt")
users:
  - name: $1
    user: {token: "$(grep ",$1," "$PKI/tokens.csv" | cut -d, -f1)"}
contexts:
  - name: warmpod
    context: {cluster: warmpod, user: $1}
current-context: warmpod
YAML
}

prepare_credentials() {
  [ -d "$PKI" ] || make_pki 2>"$LOGS/openssl.log"
  kubeconfig admin 127.0.0.1 | install -m 600 /dev/stdin "$KUBECONFIG"
  kubeconfig warmpod kubernetes | install -m 400 -o 65532 /dev/stdin /credentials/kubeconfig
}

# The adapters' account must exist. The E2B key is random, so that no web page or sandbox knows it.
prepare_adapters_credentials() {
  [ -s "$PKI/e2b-key" ] || echo "e2b_$(openssl rand -hex 20)" | install -m 600 /dev/stdin "$PKI/e2b-key"
  install -m 400 "$PKI/e2b-key" /credentials/e2b-key
  echo "keys: [{key: $(<"$PKI/e2b-key"), namespace: default, owner: compose}]" |
    install -m 400 -o 65532 /dev/stdin /credentials/e2b-keys.yaml
  kubectl -n warmpod create token adapters --audience warmpod --duration 87600h >/run/node/adapters-token
  install -m 400 -o 65532 /run/node/adapters-token /credentials/adapters-token
}
