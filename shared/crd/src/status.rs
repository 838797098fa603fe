use std::time::SystemTime;

use serde_json::{Value, json};
use warmpod_model::{Condition, PoolStatus};

use crate::POOL_LABEL;

/// A WarmPool's `status`.
pub fn status_json(pool: &str, status: &PoolStatus) -> Value {
    let condition = |condition: &Condition| {
        json!({
            "type": condition.kind,
            "status": condition.status(),
            "reason": condition.cause.reason,
            "message": condition.cause.message,
            "lastTransitionTime": humantime::format_rfc3339_seconds(SystemTime::from(condition.since)).to_string(),
            "observedGeneration": status.generation,
        })
    };
    json!({
        "observedGeneration": status.generation,
        "warmTarget": status.warm_target,
        "ready": status.ready,
        "starting": status.starting,
        "resetting": status.resetting,
        "suspect": status.suspect,
        "leased": status.leased,
        "terminating": status.terminating,
        "outdated": status.outdated,
        "waiting": status.waiting,
        "selector": format!("{POOL_LABEL}={pool}"),
        "resources": status.resources.quantities(),
        "conditions": Vec::from_iter(status.conditions.iter().map(condition)),
    })
}
