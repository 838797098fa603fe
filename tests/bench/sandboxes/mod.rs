//! Sandboxes: the agent in a pod, and E2B's SDK in front of it.

pub mod commands;
pub mod copies;
pub mod e2b;
pub mod starts;

use serde_json::{Value, json};
use warmpod_agent_client::Agent;
use warmpod_client::Lease;
use warmpod_tests::pools::merge;
use warmpod_tests::{Process, Stack, eventually, faults, free_port};

use crate::machine::Memory;

/// Leases the only pod of a new pool, so that no other starts meanwhile.
async fn hold(stack: &Stack, spec: Value) -> Lease {
    stack.apply("p", merge(spec, json!({"max": 1, "lease": {"ttl": "1h"}}))).await;
    stack.lease_of("p").await
}

/// Starts a gateway, and returns it with the way through it to this lease's agent.
async fn through_gateway(stack: &Stack, lease: &Lease) -> (Process, Agent) {
    let address = format!("127.0.0.1:{}", free_port());
    let gateway = stack.adapter("gateway", &["--listen", &address]).await;
    let agent = Agent::through(&address, &stack.client, lease).expect("the lease has an agent");
    eventually("the gateway's role is in force", async || agent.stat("/").await.is_ok()).await;
    (gateway, agent)
}

fn agent_memory(lease: &Lease) -> Memory {
    let uid = &lease.pod.as_ref().expect("a lease has a pod").uid;
    Memory::of(faults::agent_of(uid).as_raw().unsigned_abs())
}

fn mib(amount: f64) -> String {
    format!("{amount:.1} MiB")
}
