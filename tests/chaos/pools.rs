//! The pools of a round.

use serde_json::{Value, json};
use warmpod_tests::cluster;
use warmpod_tests::pools::{merge, patient_probe, rare_probe, recycling_pool, template};

use crate::schedule::Adapter;

/// The callers' `maxDuration`. It is short so that pods which a lost database leaves behind end in the round.
const MAX_DURATION: &str = "15s";

/// The one that is switched off, and drained.
pub const FRAIL_NODE: &str = "node-1";
const STEADY_NODE: &str = "node-2";

/// It names the adapter on each pod that a recovery would keep beyond the round. A drain would wait as long for such a
/// pod, so it leaves them out.
pub const KEPT_LABEL: &str = "example.com/kept-for";

/// The example server's.
pub const SERVER_PORT: u16 = 8080;
/// On the control host, where a round runs. While a drill listens there, [`RESET_DRILL`]'s command waits for it.
pub const GATE: &str = "10.200.0.1:19999";

#[derive(Clone, Copy, PartialEq)]
pub struct Pool {
    pub name: &'static str,
    pub slots: Option<usize>,
}

pub const PLAIN: Pool = Pool { name: "plain", slots: None };
pub const HOOKED: Pool = Pool { name: "hooked", slots: None };
/// It has slots to spare, and gives the round its volume.
pub const WIDE: Pool = Pool { name: "wide", slots: Some(64) };
/// It has more callers than slots, so that the replicas race for each.
pub const TIGHT: Pool = Pool { name: "tight", slots: Some(2) };
/// It has a `reserve` and a `maxPerCaller`, and its leases cost no pod.
pub const RATIONED: Pool = Pool { name: "rationed", slots: Some(8) };
/// It has both too, and its pods are on a simulated node, so that thousands can be used up.
pub const SIMULATED: Pool = Pool { name: "simulated", slots: None };
/// Nothing happens in it but what a drill does.
pub const DRILL: Pool = Pool { name: "drill", slots: Some(2) };
/// Its pods are reset between leases, and some reach their `maxUses`.
pub const RECYCLED: Pool = Pool { name: "recycled", slots: None };
/// Its one pod is for the drills that hold a reset.
pub const RESET_DRILL: Pool = Pool { name: "reset-drill", slots: None };
pub const RECYCLING: [Pool; 2] = [RECYCLED, RESET_DRILL];
/// The gateway may repeat its calls, and has to replace each lease before its `maxDuration`.
const REPEATABLE: Pool = Pool { name: "repeatable", slots: Some(8) };
/// Its leases last while they are renewed, so one that the gateway forgets is left over.
const UNREPEATABLE: Pool = Pool { name: "unrepeatable", slots: Some(8) };
/// Those that are called through the gateway.
pub const PROXIED: [Pool; 2] = [REPEATABLE, UNREPEATABLE];
/// How the names of pools whose every pod is rejected start.
pub const REJECTED: &str = "rejected";

/// Those of every round, which any release can serve.
pub const COMMON: [Pool; 5] = [PLAIN, HOOKED, WIDE, TIGHT, DRILL];

impl Pool {
    pub fn recycles(self) -> bool {
        RECYCLING.contains(&self)
    }

    pub fn max_per_caller(self) -> Option<usize> {
        match self {
            RATIONED => Some(4),
            SIMULATED => Some(50),
            _ => None,
        }
    }

    /// The simulated pool's lacks its template, which the simulation has.
    pub fn spec(self) -> Value {
        let common = json!({
            "warm": 1, "max": 4, "suspectGrace": "1s", "idleTimeout": "4s",
            "lease": {"maxDuration": MAX_DURATION, "metadataPrefixes": ["example.com/"]},
        });
        let own = match self {
            PLAIN => json!({"max": 6, "service": {}}),
            HOOKED => json!({"onLease": {"timeoutSeconds": 10}}),
            WIDE => json!({"warm": 3, "max": 6}),
            TIGHT => json!({"max": 1}),
            RATIONED => json!({"max": 1, "reserve": 2}),
            // Its max leaves room to refill beside all the pods that a lost database sets aside.
            SIMULATED => json!({
                "warm": 50, "max": 1000, "reserve": 10,
                "probe": merge(patient_probe(), json!({"periodSeconds": 10})),
                "lease": {"maxDuration": MAX_DURATION, "drainTimeout": "0s"},
            }),
            DRILL => json!({
                "idleTimeout": "1s",
                "probe": rare_probe(),
                "template": template(json!({}), json!({"nodeName": STEADY_NODE})),
            }),
            RECYCLED => merge(
                recycling("exec warmpod-example"),
                json!({"warm": 2, "max": 3, "recycle": {"maxUses": 30}, "probe": patient_probe()}),
            ),
            RESET_DRILL => {
                let mut own =
                    recycling(&format!("wget -qO- http://{GATE} 2>/dev/null; exec warmpod-example"));
                own["template"]["spec"]["nodeName"] = STEADY_NODE.into();
                merge(own, json!({"probe": rare_probe(), "lease": {"metadataPrefixes": ["example.com/"]}}))
            }
            _ => json!({}),
        };
        let mut spec = merge(common, own);
        if let Some(slots) = self.slots {
            spec["sharing"] = json!({"slots": slots});
            spec["lease"] = if self == DRILL { json!({}) } else { json!({"maxDuration": MAX_DURATION}) };
        }
        if PROXIED.contains(&self) {
            spec["sharing"]["repeatable"] = (self == REPEATABLE).into();
            spec["lease"]["ttl"] = "4s".into();
            spec["probe"] = merge(patient_probe(), json!({"periodSeconds": 10}));
        }
        if self == UNREPEATABLE {
            spec["lease"]["maxDuration"] = "24h".into();
            let metadata = json!({"metadata": {"labels": {KEPT_LABEL: Adapter::Gateway.name()}}});
            spec["template"] = merge(template(json!({}), json!({})), metadata);
        }
        if let Some(most) = self.max_per_caller() {
            spec["lease"]["maxPerCaller"] = most.into();
        }
        spec
    }
}

/// The agent starts the example server by this script.
fn recycling(script: &str) -> Value {
    let ports = json!([{"name": "http", "containerPort": SERVER_PORT}]);
    recycling_pool(cluster::IMAGE, json!({"command": ["sh", "-c", script], "ports": ports}))
}

pub fn rejected() -> Value {
    let greedy = json!({"resources": {"requests": {"cpu": "10000"}}});
    json!({"warm": 1, "max": 1, "template": template(greedy, json!({"nodeName": STEADY_NODE}))})
}
