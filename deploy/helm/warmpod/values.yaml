image:
  # Required. No image is published: build one with the Dockerfile and push it.
  repository: ""
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

agent:
  # The image from which the pods of agent pools copy the agent. Their namespaces must be able to pull it.
  # Empty: the image above.
  image: ""

# The namespaces whose pools are served, and the only ones where warmpod may touch pods.
# They must exist. Empty: all namespaces but the release's, where a pool's pod could mount warmpod's Secrets.
namespaces: []
# With no `namespaces`, serve the release's namespace too.
serveReleaseNamespace: false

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
    # null: on, but a running API that serves plain text goes on with that until this is true.
    enabled: null
    # More names and addresses for the generated certificate, such as a load balancer's.
    extraHosts: []
    # A Secret with tls.crt and tls.key, and ca.crt if an adapter is enabled. Empty: one is generated.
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
  # How much of that history is kept. PostgreSQL's volume needs twice this, and 2Gi more.
  historySize: 2Gi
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

# The four adapters. Each also takes `env`, and `extraArgs` for the flags that have no value here.
gateway:
  # Proxy gRPC and HTTP calls to shared pools and to leases. The warmpod command reaches pods through it.
  enabled: true
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 64Mi}}
  env: []
  extraArgs: []
  # kubernetes: callers show a token, and RBAC decides. none: anyone who can connect may call any pod.
  auth: kubernetes
  # For calls that name none. An empty namespace: the first of `namespaces`, or else `default`.
  defaultNamespace: ""
  defaultPool: ""
  # A stopping replica takes new calls for the first time, and lets them finish for the second.
  shutdownDelaySeconds: 10
  drainTimeoutSeconds: 20
  service:
    type: ClusterIP
    port: 7080
    annotations: {}
  tls:
    # null: on, but a running gateway that serves plain text goes on with that until this is true.
    enabled: null
    # More names and addresses for the generated certificate, such as a load balancer's.
    extraHosts: []
    # A Secret with tls.crt and tls.key. Empty: one is generated.
    secretName: ""
  previews:
    # A preview is served at a subdomain of this URL's host, such as https://preview.example.com. Empty: no previews.
    url: ""
    # On the gateway's Service.
    port: 7081
    tls:
      # null: on if the URL is https://. false: for an Ingress that ends TLS.
      enabled: null
      # A Secret with tls.crt and tls.key for *.HOST. Empty: one is generated, which browsers do not trust.
      secretName: ""
e2b:
  # Serve E2B's API, so that its SDKs run code in agent pools.
  enabled: false
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 64Mi}}
  env: []
  extraArgs: []
  # Required. A Secret with keys.yaml, which lists the API keys. It is read again when it changes.
  keysSecret: ""
  # What the host names of a sandbox's ports end in, as HOST or HOST:PORT. Empty: localhost:7090, for a port-forward.
  domain: ""
  # Who may connect, as the peers of a NetworkPolicy. Empty: anyone, who then needs a key.
  callers: []
  shutdownDelaySeconds: 10
  drainTimeoutSeconds: 20
  service:
    type: ClusterIP
    port: 7090
    annotations: {}
  tls:
    # false: for an Ingress that ends TLS, or a port-forward.
    enabled: true
    # More names and addresses for the generated certificate, which already names DOMAIN and *.DOMAIN.
    extraHosts: []
    # A Secret with tls.crt and tls.key. Empty: one is generated.
    secretName: ""
functionRunner:
  # Evaluate KRM functions for Porch, in place of its own function runner.
  enabled: false
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 128Mi}}
  env: []
  extraArgs: []
  # Where functions run, and the only namespace in which the runner has rights. It must exist, and be served.
  podNamespace: porch-fn-system
  # Who may call, as the peers of a NetworkPolicy. The protocol has no authentication.
  callers:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: porch-system}}
  # Put before an image name that has no slash.
  defaultImagePrefix: ghcr.io/kptdev/krm-functions-catalog
  # The images that may run. Empty: those under the default prefix. "*": all.
  allowedImagePrefixes: []
  maxPools: 100
  # The text of Porch's pod-cache-config.yaml, with settings for each image.
  podCacheConfig: ""
  # The text of the config.yaml in the image of Porch's runner, which lists the tags of its binaries.
  binariesConfig: ""
  registry:
    # A Secret with .dockerconfigjson. The runner copies it to podNamespace, as the pods' pull secret.
    credentialsSecretName: ""
    # A Secret with ca.crt. The nodes must trust that authority too.
    caSecretName: ""
    # The registries that have no TLS, as HOST or HOST:PORT.
    plainHttp: []
  shutdownDelaySeconds: 10
sandboxClaims:
  # Serve agent-sandbox's Sandboxes, templates, warm pools and claims, in place of its own controller.
  enabled: false
  # Install compatible definitions of its four resources. Leave it off where agent-sandbox's own are installed.
  installCRDs: false
  replicas: 2
  resources: {requests: {cpu: 50m, memory: 64Mi}}
  env: []
  extraArgs: []
  # Where agent-sandbox's router runs, which isolated pods admit.
  routerNamespace: agent-sandbox-system
  # The domains of the pod labels that a claim may set.
  labelDomains: [sandbox.users.io]
  # The resolvers of isolated pods, which cannot reach the cluster's.
  dnsServers: [8.8.8.8, 1.1.1.1]
  clusterDomain: cluster.local

# For every service and adapter. `env` is where OTEL_* and RUST_LOG go.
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
  # Let only warmpod's services connect to the bundled servers, and only its `callers` to an adapter that has them.
  enabled: true

postgres:
  external:
    # A Secret that holds a postgres:// URL. Setting it turns the bundled server off.
    secretName: ""
    urlKey: url
  tls:
    # A Secret with ca.crt, and for the bundled server also tls.crt and tls.key.
    # Empty: the bundled server gets a generated one, and an external one is used as its URL says.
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
    # In this key and the next, {service} stands for the service's name, so that each can have its own user.
    urlKey: url
    # The key of a .creds file in that Secret, if the URL holds no user and password.
    credsKey: ""
    # How many servers keep a copy of each stream.
    streamReplicas: 1
  tls:
    # A Secret with ca.crt, and for the bundled server also tls.crt and tls.key.
    # Empty: the bundled server gets a generated one, and an external one is used as its URL says.
    secretName: ""
  # The rest is for the bundled server.
  # A Secret with the key `password`, for a user `warmpod` that may do anything. No service uses it.
  passwordSecretName: ""
  image: nats:2.11-alpine
  resources: {requests: {cpu: 50m, memory: 64Mi}}
  persistence:
    enabled: true
    size: 2Gi
    storageClassName: ""
