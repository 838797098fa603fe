# A whole Kubernetes in one container: control plane, one node, and DNS.
ARG DEBIAN_IMAGE=debian:bookworm-slim
ARG MICROMAMBA_IMAGE=mambaorg/micromamba:2.4.0
# conda-forge has no CoreDNS for Arm.
ARG COREDNS_IMAGE=coredns/coredns:1.12.1

FROM ${COREDNS_IMAGE} AS coredns

FROM ${MICROMAMBA_IMAGE} AS kubernetes
RUN micromamba create -q -y -p /tmp/env --override-channels -c conda-forge \
      kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 \
    && mkdir /tmp/bin \
    && for program in kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubelet kubectl; do \
         mv "/tmp/env/bin/$program" /tmp/bin/ || exit; \
       done \
    && rm -r /tmp/env && micromamba clean -q -y --force-pkgs-dirs

FROM ${DEBIAN_IMAGE}
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
      busybox-static ca-certificates containerd containernetworking-plugins curl etcd-server \
      iproute2 iptables mount openssl runc socat >/dev/null \
    && rm -r /var/lib/apt/lists/*
COPY --from=coredns /coredns /usr/local/bin/
COPY --from=kubernetes --chown=0:0 /tmp/bin/ /usr/local/bin/
COPY bin/ /usr/local/bin/
COPY lib/ /usr/local/lib/node/
COPY etc/ /etc/
RUN busybox-image warmpod.local/busybox:1 >/usr/local/share/busybox.tar \
    && ln -s /usr/local/bin/guard-sandbox /usr/lib/cni/
ENV KUBECONFIG=/run/node/kubeconfig
ENTRYPOINT ["node-boot"]
