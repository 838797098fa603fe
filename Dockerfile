# The one image: every service, the command line, and the agent that pods copy from it.
ARG RUST_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12:nonroot
# Where /warmpod and /warmpod-agent come from. Name an image that holds prebuilt ones, and BuildKit compiles nothing.
ARG BINARY_IMAGE=build

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
# No cache mounts, which only BuildKit understands.
RUN cargo build --release --locked -p warmpod && mv target/release/warmpod /warmpod && rm -r target
# Cargo reads the settings that link the agent statically only from within its folder.
RUN cd agent && cargo build --release --locked --examples && mv target/*/release/examples/warmpod-agent / && rm -r target

FROM ${BINARY_IMAGE} AS binary

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="warmpod" \
      org.opencontainers.image.description="Keeps pools of Kubernetes pods warm and leases them out" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE /usr/share/doc/warmpod/
# A BINARY_IMAGE may lack the agent, which only agent pools need.
COPY --from=binary /warmpod /warmpod-agent* /usr/local/bin/
# A number, so that a kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 7070 7080 7081 7090 9090
ENTRYPOINT ["warmpod"]
