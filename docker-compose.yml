# warmpod on one machine, with a Kubernetes node of its own. See docs/compose.md.
name: warmpod

x-healthcheck: &healthcheck
  interval: 5s
  # Lenient, because one slow minute on a busy laptop would fail the next `up`.
  timeout: 20s
  retries: 12
  start_period: 3m

x-telemetry: &telemetry
  # Set but empty, this turns tracing off.
  OTEL_EXPORTER_OTLP_ENDPOINT: ${WARMPOD_OTLP_ENDPOINT-http://jaeger:4318}
  OTEL_EXPORTER_OTLP_PROTOCOL: ${WARMPOD_OTLP_PROTOCOL:-http/protobuf}
  RUST_LOG: ${WARMPOD_LOG:-}

x-service: &service
  image: ${WARMPOD_IMAGE:-warmpod:local}
  # The cache's `build` makes the image for all.
  pull_policy: never
  environment:
    <<: *telemetry
    DATABASE_URL: postgres://warmpod:warmpod@postgres/warmpod
    NATS_URL: nats://nats:4222
    KUBECONFIG: /credentials/kubeconfig
  volumes: [credentials:/credentials:ro]
  networks: [services, pods]
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  restart: on-failure
  healthcheck:
    <<: *healthcheck
    test: [CMD, warmpod, health]
  depends_on:
    postgres: {condition: service_healthy}
    nats: {condition: service_healthy}
    kubernetes: {condition: service_healthy}

x-adapter: &adapter
  <<: *service
  environment:
    <<: *telemetry
    KUBECONFIG: /credentials/kubeconfig
    WARMPOD_URL: http://cache:7070
    WARMPOD_TOKEN_FILE: /credentials/adapters-token
  depends_on:
    cache: {condition: service_started}
    kubernetes: {condition: service_healthy}

services:
  cache:
    <<: *service
    build:
      context: .
      args: [RUST_IMAGE, RUNTIME_IMAGE]
    command: [serve, cache, --auth, "${WARMPOD_AUTH:-none}", --history-size, "${WARMPOD_HISTORY_SIZE:-2Gi}"]

  watcher:
    <<: *service
    command: [serve, watcher]

  prober:
    <<: *service
    command: [serve, prober]
    volumes: []

  evictor:
    <<: *service
    command: [serve, evictor]

  provisioner:
    <<: *service
    command: [serve, provisioner, --agent-image, "warmpod.local/agent:1", --own-namespace, warmpod]

  gateway:
    <<: *adapter
    command: [serve, gateway, --auth, "${WARMPOD_AUTH:-none}", --preview-url, "http://localhost:${WARMPOD_PREVIEW_PORT:-7081}"]

  e2b:
    <<: *adapter
    command: [serve, e2b, --keys-file, /credentials/e2b-keys.yaml, --domain, "localhost:${WARMPOD_E2B_PORT:-7090}"]

  # The node cannot see Docker's images. This copies the agent to it and exits, and the node makes an image of the copy.
  agent:
    image: ${WARMPOD_IMAGE:-warmpod:local}
    pull_policy: never
    entrypoint: [warmpod-agent, install, /agent]
    # A new volume is root's.
    user: "0"
    volumes: [agent:/agent]
    network_mode: none
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]

  kubernetes:
    image: ${KUBERNETES_IMAGE:-warmpod-kubernetes:local}
    pull_policy: never
    build:
      context: deploy/compose/kubernetes
      args: [DEBIAN_IMAGE, MICROMAMBA_IMAGE, COREDNS_IMAGE]
    hostname: kubernetes
    privileged: true
    cgroup: private
    init: true
    environment:
      API_PORT: ${KUBERNETES_API_PORT:-7443}
      NODE_IP: ${WARMPOD_SUBNET_PREFIX:-10.213.0}.100
    sysctls:
      net.ipv4.ip_forward: 1
    tmpfs: ["/run:exec"]
    volumes:
      - kubernetes:/var
      - credentials:/credentials
      - agent:/agent:ro
      - ./shared/crd/warmpool.yaml:/manifests/crd.yaml:ro,z
      - ./deploy/compose/manifests:/manifests/stack:ro,z
    networks:
      default: {}
      pods:
        ipv4_address: ${WARMPOD_SUBNET_PREFIX:-10.213.0}.100
    restart: on-failure
    healthcheck:
      <<: *healthcheck
      test: [CMD, node-health]
    depends_on:
      agent: {condition: service_completed_successfully}

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17-alpine}
    # Room for extra replicas: each may hold 8 connections.
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: warmpod
      POSTGRES_PASSWORD: warmpod
    networks: [services]
    volumes: [postgres:/var/lib/postgresql/data]
    restart: on-failure
    healthcheck:
      <<: *healthcheck
      # Over TCP, because the server that sets up a new volume listens on its socket only.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, warmpod]

  nats:
    image: ${NATS_IMAGE:-nats:2.11-alpine}
    command: [nats-server, --jetstream, --store_dir, /data, --http_port, "8222"]
    networks: [services]
    volumes: [nats:/data]
    restart: on-failure
    healthcheck:
      <<: *healthcheck
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:8222/healthz"]

  jaeger:
    image: ${JAEGER_IMAGE:-jaegertracing/jaeger:2.11.0}
    networks: [services]
    restart: on-failure
    healthcheck:
      <<: *healthcheck
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:16686/"]

  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    volumes:
      - prometheus:/prometheus
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro,z
      - ./deploy/dashboards/alerts.yml:/etc/prometheus/alerts.yml:ro,z
    networks: [services]
    restart: on-failure
    healthcheck:
      <<: *healthcheck
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.1.0}
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/warmpod.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_LOG_LEVEL: warn
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/compose/grafana/datasources.yml:/etc/grafana/provisioning/datasources/warmpod.yml:ro,z
      - ./deploy/compose/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/warmpod.yml:ro,z
      - ./deploy/dashboards/warmpod.json:/etc/grafana/dashboards/warmpod.json:ro,z
      - ./deploy/dashboards/adapters.json:/etc/grafana/dashboards/adapters.json:ro,z
    networks: [services]
    restart: on-failure
    healthcheck:
      <<: *healthcheck
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:3000/api/health"]

  # Before version 28, Docker lets the host's neighbours reach a port that is published on loopback.
  # So the rest of the stack is on internal networks, and this takes connections from the host alone.
  forwarder:
    image: ${KUBERNETES_IMAGE:-warmpod-kubernetes:local}
    pull_policy: never
    entrypoint: [forward-ports]
    command:
      - cache:7070
      - gateway:7080
      - gateway:7081
      - e2b:7090
      - grafana:3000
      - jaeger:16686
      - jaeger:4318
      - prometheus:9090
      - ${WARMPOD_SUBNET_PREFIX:-10.213.0}.100:${KUBERNETES_API_PORT:-7443}
    ports:
      - 127.0.0.1:${WARMPOD_API_PORT:-7070}:7070
      - 127.0.0.1:${WARMPOD_GATEWAY_PORT:-7080}:7080
      - 127.0.0.1:${WARMPOD_PREVIEW_PORT:-7081}:7081
      - 127.0.0.1:${WARMPOD_E2B_PORT:-7090}:7090
      - 127.0.0.1:${GRAFANA_UI_PORT:-3000}:3000
      - 127.0.0.1:${JAEGER_UI_PORT:-16686}:16686
      - 127.0.0.1:${JAEGER_OTLP_PORT:-4318}:4318
      - 127.0.0.1:${PROMETHEUS_UI_PORT:-9090}:9090
      - 127.0.0.1:${KUBERNETES_API_PORT:-7443}:${KUBERNETES_API_PORT:-7443}
    networks: [default, services, pods]
    user: "65532"
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    restart: on-failure
    healthcheck:
      <<: *healthcheck
      test: [CMD-SHELL, "ss -Hltn | grep -q :7070"]

networks:
  services:
    internal: true
  # Docker hands out addresses from the bottom of this subnet and the node gives its upper half to
  # pods, so any container on it reaches them with no route or privilege. The stores stay off it.
  pods:
    internal: true
    ipam:
      config:
        - subnet: ${WARMPOD_SUBNET_PREFIX:-10.213.0}.0/24
          ip_range: ${WARMPOD_SUBNET_PREFIX:-10.213.0}.0/26
          gateway: ${WARMPOD_SUBNET_PREFIX:-10.213.0}.1

volumes:
  agent:
  credentials:
  grafana:
  kubernetes:
  nats:
  postgres:
  prometheus:
