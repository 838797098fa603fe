//! The pools of a round.

use serde_json::{Value, json};
use warmpod_tests::pools::{merge, patient_probe, template};

/// The callers' `maxDuration`. It is short so that pods which a lost database leaves behind end in the round.
const MAX_DURATION: &str = "15s";

/// The one that is switched off, and drained.
pub const FRAIL_NODE: &str = "node-1";
const STEADY_NODE: &str = "node-2";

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
/// Nothing happens in it but what a drill does.
pub const DRILL: Pool = Pool { name: "drill", slots: Some(2) };
/// How the names of pools whose every pod is rejected start.
pub const REJECTED: &str = "rejected";

pub const ALL: [Pool; 5] = [PLAIN, HOOKED, WIDE, TIGHT, DRILL];

impl Pool {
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
            DRILL => json!({
                "idleTimeout": "1s",
                "probe": merge(patient_probe(), json!({"periodSeconds": 3600})),
                "template": template(json!({}), json!({"nodeName": STEADY_NODE})),
            }),
            _ => json!({}),
        };
        let mut spec = merge(common, own);
        if let Some(slots) = self.slots {
            spec["sharing"] = json!({"slots": slots});
            spec["lease"] = if self == DRILL { json!({}) } else { json!({"maxDuration": MAX_DURATION}) };
        }
        spec
    }
}

pub fn rejected() -> Value {
    let greedy = json!({"resources": {"requests": {"cpu": "10000"}}});
    json!({"warm": 1, "max": 1, "template": template(greedy, json!({"nodeName": STEADY_NODE}))})
}
