# shellcheck shell=bash
# Writes the cluster's keys, certificates and admin kubeconfig into the current folder.

make_credentials() {
  local token key=(-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 365)
  local signed=(-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE)
  openssl ecparam -genkey -name prime256v1 -noout -out sa.key
  openssl req -x509 "${key[@]}" -keyout ca.key -out ca.crt -subj /CN=ca
  openssl req -x509 "${key[@]}" -keyout users-ca.key -out users-ca.crt -subj /CN=users-ca
  openssl req -x509 "${key[@]}" "${signed[@]}" -keyout api.key -out api.crt -subj /CN=api \
    -addext "subjectAltName=IP:$CONTROL_IP,IP:10.96.0.1,IP:::1,DNS:kubernetes.default.svc"
  openssl req -x509 "${key[@]}" "${signed[@]}" -keyout client.key -out client.crt -subj /CN=client
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  cat >kubeconfig <<E
apiVersion: v1
kind: Config
current-context: local
contexts:
  - name: local
    context: {cluster: local, user: admin}
clusters:
  - name: local
    cluster:
      server: https://$CONTROL_IP:6443
      certificate-authority-data: $(base64 -w0 ca.crt)
users:
  - name: admin
    user:
      token: "$token"
E
  chmod 600 kubeconfig
}
