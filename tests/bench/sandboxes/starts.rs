//! What the agent adds to a pod's start, and how much of that is the init container that copies it.

use serde_json::{Value, json};
use warmpod_model::agent::{PORT, PROBE_PATH};
use warmpod_tests::pools::{merge, template};
use warmpod_tests::{Stack, cluster, seconds};

use crate::machine::settle;
use crate::samples::Samples;
use crate::{default_probe, figure, size, target};

/// Times a cold acquire from each of these pools in turn, after one round that is not counted.
/// The leases are kept, so that no pod is stopped while another starts.
pub async fn cold_acquires<const N: usize>(stack: &Stack, pools: [(&str, Value); N]) -> [Samples; N] {
    let rounds = size(10, 1);
    println!("{rounds} acquires from each empty pool, after one that is not counted");
    for (name, spec) in &pools {
        stack.apply(name, merge(spec.clone(), json!({"warm": 0, "max": rounds + 1}))).await;
        stack.lease_of(name).await;
    }
    let mut all = [(); N].map(|()| Samples::default());
    for _ in 0..rounds {
        for ((name, _), samples) in pools.iter().zip(&mut all) {
            settle(seconds(5)).await;
            samples.time(stack.lease_of(name)).await;
        }
    }
    all
}

/// The agent is the image's own program, so the pod has no init container.
fn built_in() -> Value {
    let uid = json!({"name": "WARMPOD_POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}});
    let command = ["warmpod-agent", "run", "--"];
    let container = json!({"image": cluster::AGENT_IMAGE, "command": command, "env": [uid]});
    let probe = json!({"httpGet": {"port": PORT, "path": PROBE_PATH}});
    json!({"probe": probe, "onLease": {}, "template": template(container, json!({}))})
}

pub async fn measure(stack: &Stack) -> bool {
    let pools = [
        ("plain", json!({"probe": default_probe()})),
        ("agent", json!({"agent": {}})),
        ("built-in", built_in()),
    ];
    let [plain, agent, built_in] = cold_acquires(stack, pools).await;
    plain.print("a small server, with no agent");
    agent.print("the same image, with `agent: {}`");
    built_in.print("the agent, with no init container");
    let added = |samples: &Samples| samples.median_over(&plain) - 1.0;
    figure("added with no init container", format!("{:.0}%", added(&built_in) * 100.0));
    target(
        "added by the agent",
        format!("{:.0}%", added(&agent) * 100.0),
        "at most 33%",
        added(&agent) <= 1.0 / 3.0,
    )
}
