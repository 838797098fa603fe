//! Pools with `agent`. The agent's protocol has its own tests, in `agent/`.

mod access;
mod hostile;
mod images;
mod isolation;
mod lives;

use warmpod_agent_client::Agent;

use crate::prelude::*;

fn restricted(image: &str, user: u32) -> Value {
    single(restricted_pool(image, user, json!({})))
}

/// No replacement starts while its pod is leased.
fn single(pool: Value) -> Value {
    merge(pool, json!({"max": 1}))
}

/// What a script prints. It must succeed.
pub async fn shell(lease: &Lease, script: &str) -> String {
    let output = Agent::direct(lease).unwrap().run(["sh", "-c", script]).await.unwrap();
    assert_eq!(output.exit_code, 0, "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
