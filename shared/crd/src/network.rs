//! The NetworkPolicy that isolates a pool's agent pods.

use serde_json::{Value, json};
use warmpod_model::Pool;
use warmpod_model::agent::{Agent, Network, PORT};

use crate::manifest::pool_reference;
use crate::{AGENT_LABEL, POOL_LABEL};

/// The private and link-local ranges, and the shared one (RFC 6598) that some clusters give to pods.
const NOT_PUBLIC_V4: [&str; 5] =
    ["10.0.0.0/8", "100.64.0.0/10", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16"];
const NOT_PUBLIC_V6: [&str; 2] = ["fc00::/7", "fe80::/10"];
/// Azure's host agent, and the reserved ranges that some clusters give to pods.
const ALSO_BARRED_V4: [&str; 3] = ["168.63.129.16/32", "198.18.0.0/15", "240.0.0.0/4"];

/// The peers of a rule that allows the internet, and neither the cluster nor a cloud's metadata address.
pub fn public_addresses() -> Value {
    addresses_but(&NOT_PUBLIC_V4)
}

fn addresses_but(v4: &[&str]) -> Value {
    json!([
        {"ipBlock": {"cidr": "0.0.0.0/0", "except": v4}},
        {"ipBlock": {"cidr": "::/0", "except": NOT_PUBLIC_V6}},
    ])
}

pub fn policy_name(pool: &Pool) -> String {
    format!("{}-warmpod-agent", pool.name)
}

/// `None` if the pool is to have none. `own_namespace` is where warmpod's services run.
pub fn policy_manifest(pool: &Pool, agent: &Agent, recycles: bool, own_namespace: &str) -> Option<Value> {
    // To any address, because a cluster's resolver may be a pod, a cache on the node or the cloud's own.
    let dns = json!({"ports": [{"protocol": "UDP", "port": 53}, {"protocol": "TCP", "port": 53}]});
    let egress = match agent.network {
        Network::Public => {
            json!([dns, {"to": addresses_but(&[&NOT_PUBLIC_V4[..], &ALSO_BARRED_V4].concat())}])
        }
        Network::None => json!([]),
        Network::Unmanaged => return None,
    };
    let warmpod = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": own_namespace}},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": "warmpod"}},
    });
    let ingress = if recycles && !agent.callers.is_empty() {
        // An earlier holder knows the pod's address, and only the agent asks for a token.
        json!([{"from": [warmpod]}, {"from": agent.callers, "ports": [{"protocol": "TCP", "port": PORT}]}])
    } else {
        json!([{"from": Vec::from_iter([&warmpod].into_iter().chain(&agent.callers))}])
    };
    let owners = [pool_reference(&pool.name, &pool.uid)];
    Some(json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": policy_name(pool), "labels": {POOL_LABEL: pool.name}, "ownerReferences": owners},
        "spec": {
            "podSelector": {"matchLabels": {POOL_LABEL: pool.name, AGENT_LABEL: "true"}},
            "policyTypes": ["Ingress", "Egress"],
            "ingress": ingress,
            "egress": egress,
        },
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_compose_stack_bars_the_same_addresses_as_the_policy() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/compose/kubernetes/bin/guard-sandbox");
        let script = std::fs::read_to_string(path).unwrap();
        let rules =
            script.lines().filter_map(|line| line.strip_prefix("-A OUTPUT -d ")?.strip_suffix(" -j REJECT"));
        let ranges = Vec::from_iter(rules.flat_map(|rule| rule.split(',')));
        assert_eq!(ranges, [&["$NODE_IP/24"][..], &NOT_PUBLIC_V4, &ALSO_BARRED_V4].concat());
    }
}
