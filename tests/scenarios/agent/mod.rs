//! Pools with `agent`. The agent's protocol has its own tests, in `agent/`.

mod access;
mod hostile;
mod images;
mod isolation;
mod lives;

use warmpod_agent_client::Agent;

use crate::prelude::*;

/// A pool whose pods meet the `restricted` Pod Security Standard, with a root that cannot be written.
fn restricted(image: &str, user: u32) -> Value {
    let security = json!({
        "runAsNonRoot": true, "runAsUser": user, "seccompProfile": {"type": "RuntimeDefault"},
        "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true,
    });
    let mounts = json!([{"name": "scratch", "mountPath": "/tmp"}]);
    let limits = json!({"limits": {"memory": "256Mi"}, "requests": {"memory": "1Mi"}});
    let container = json!({"securityContext": security, "volumeMounts": mounts, "resources": limits});
    let mut pool = agent_pool(image, container);
    pool["template"]["spec"]["volumes"] = json!([{"name": "scratch", "emptyDir": {"sizeLimit": "64Mi"}}]);
    single(pool)
}

/// No replacement starts while its pod is leased.
fn single(pool: Value) -> Value {
    merge(pool, json!({"max": 1}))
}

/// What a script prints. It must succeed.
async fn shell(lease: &Lease, script: &str) -> String {
    let output = Agent::direct(lease).unwrap().run(["sh", "-c", script]).await.unwrap();
    assert_eq!(output.exit_code, 0, "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
