# The one image: every service, and the command line.
ARG RUST_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12:nonroot
# Where /warmpod comes from. Name an image that holds a prebuilt one, and BuildKit compiles nothing.
ARG BINARY_IMAGE=build

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
# No cache mounts, which only BuildKit understands.
RUN cargo build --release --locked -p warmpod && mv target/release/warmpod /warmpod && rm -r target

FROM ${BINARY_IMAGE} AS binary

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="warmpod" \
      org.opencontainers.image.description="Keeps pools of Kubernetes pods warm and leases them out" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE /usr/share/doc/warmpod/
COPY --from=binary /warmpod /usr/local/bin/
# A number, so that a kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 7070 9090
ENTRYPOINT ["warmpod"]
