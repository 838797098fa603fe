# Only warmpod and the callers reach a sandbox, and a sandbox reaches nothing, not even DNS or another sandbox.
# It takes a network plugin that enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: code-sandboxes
spec:
  podSelector:
    matchLabels: {warmpod.dev/pool: code-sandboxes}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {port: 8888, protocol: TCP}
      from:
        # The probes, the hook and the gateway.
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: warmpod}
          podSelector:
            matchLabels: {app.kubernetes.io/name: warmpod}
        - podSelector:
            matchLabels: {app.kubernetes.io/name: sandbox-caller}
