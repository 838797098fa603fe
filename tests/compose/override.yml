# What the test changes in docker-compose.yml. Image names come from the variables in stack.env.
services:
  cache:
    build:
      args:
        BINARY_IMAGE: warmpod.test/binary
    # Small enough for a test to overflow.
    environment:
      OTEL_BSP_MAX_QUEUE_SIZE: 256
      OTEL_BSP_MAX_EXPORT_BATCH_SIZE: 64

  # The others export over HTTP, so each trace covers both protocols.
  provisioner:
    environment:
      OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4317
      OTEL_EXPORTER_OTLP_PROTOCOL: grpc

  # The official image says this itself; an imported one cannot.
  postgres:
    stop_signal: SIGINT

  # No package has Grafana.
  grafana:
    profiles: [absent]

  # Internal networks publish no ports, so the test's requests start here.
  caller:
    image: ${KUBERNETES_IMAGE}
    pull_policy: never
    entrypoint: [sleep, infinity]
    init: true
    networks:
      services: {}
      pods:
        ipv4_address: ${WARMPOD_SUBNET_PREFIX}.101

  # Nor do they have a default route, by which the forwarder knows the host. The caller plays the host.
  forwarder:
    user: root
    cap_add: [NET_ADMIN]
    entrypoint: [sh, -ec, 'ip route replace default via ${WARMPOD_SUBNET_PREFIX}.101; exec forward-ports "$$@"', sh]

# No route out: a probe of a dead pod cannot leave the machine.
networks:
  default: {internal: true}
