# The one image: every service, and the command line.
ARG RUST_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12:nonroot
# Where /warmpod comes from. Name an image that holds a prebuilt one, and nothing is compiled.
ARG BINARY_IMAGE=build

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target,sharing=locked \
    cargo build --release --locked -p warmpod && cp target/release/warmpod /warmpod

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
