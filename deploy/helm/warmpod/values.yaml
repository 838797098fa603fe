image:
  # Required. No image is published: build one with the Dockerfile and push it.
  repository: ""
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The namespaces whose pools are served, and the only ones where warmpod may touch pods.
# They must exist. Empty: all namespaces.
namespaces: []

crd:
  # Install and upgrade the WarmPool resource definition. An uninstall always leaves it.
  install: true

api:
  # kubernetes: callers show a token, and RBAC decides. none: anyone who can connect may do anything.
  auth: kubernetes
  service:
    type: ClusterIP
    port: 7070
    annotations: {}
  tls:
    # A Secret with tls.crt and tls.key. Empty: plain text.
    secretName: ""

# The five services. Each also takes `env`, added to the common one below.
watcher:
  replicas: 2
  resources: {requests: {cpu: 50m, memory: 64Mi}}
  env: []
prober:
  replicas: 2
  resources: {requests: {cpu: 50m, memory: 64Mi}}
  env: []
cache:
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 128Mi}}
  env: []
  # Grants stop when the view of the cluster is older than this.
  maxStaleness: 2m
  # Callers that may wait for one pool.
  maxWaiters: 1000
  # How long ended leases and pod histories are kept.
  retention: 24h
  # How long a stopping replica goes on serving, so that the Service can drop it first.
  shutdownDelaySeconds: 10
evictor:
  replicas: 2
  resources: {requests: {cpu: 25m, memory: 64Mi}}
  env: []
provisioner:
  replicas: 2
  resources: {requests: {cpu: 50m, memory: 64Mi}}
  env: []

# For all five services. `env` is where OTEL_* and RUST_LOG go.
env: []
podLabels: {}
podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "9090"
podDisruptionBudget:
  enabled: true

# For every pod, the bundled servers included.
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

networkPolicy:
  # Let only warmpod's services connect to the bundled servers.
  enabled: true

postgres:
  external:
    # A Secret that holds a postgres:// URL. Setting it turns the bundled server off.
    secretName: ""
    urlKey: url
  tls:
    # A Secret with ca.crt, and for the bundled server also tls.crt and tls.key. Makes TLS required.
    secretName: ""
  # The rest is for the bundled server.
  # A Secret with the key `password`. Empty: one is generated, and kept across upgrades.
  passwordSecretName: ""
  image: postgres:17-bookworm
  # The user `postgres` of that image: 999 in the Debian variants, 70 in the Alpine ones.
  uid: 999
  maxConnections: 300
  resources: {requests: {cpu: 100m, memory: 256Mi}}
  persistence:
    enabled: true
    size: 8Gi
    # Empty: the cluster's default class.
    storageClassName: ""

nats:
  external:
    # A Secret that holds a nats:// or tls:// URL. Setting it turns the bundled server off.
    secretName: ""
    urlKey: url
    # The key of a .creds file in that Secret, if the URL holds no user and password.
    credsKey: ""
    # How many servers keep a copy of each stream.
    streamReplicas: 1
  tls:
    # A Secret with ca.crt, and for the bundled server also tls.crt and tls.key. Makes TLS required.
    secretName: ""
  # The rest is for the bundled server.
  # A Secret with the key `password`. Empty: one is generated, and kept across upgrades.
  passwordSecretName: ""
  image: nats:2.11-alpine
  resources: {requests: {cpu: 50m, memory: 64Mi}}
  persistence:
    enabled: true
    size: 2Gi
    storageClassName: ""
