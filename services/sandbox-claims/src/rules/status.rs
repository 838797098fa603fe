//! What a claim's status says. A status here is a merge patch, in which null removes a field.

use serde_json::{Value, json};
use warmpod_model::{Cause, Time};

use super::conditions::{conditions, copied, stated};
use super::notices::{DRAINING, RESTARTED};
use super::{EXPIRED, PENDING, life};
use crate::object::{Object, items, text};

const METADATA_APPLIED: &str = "PodMetadataApplied";

/// Of a claim that waits or is refused.
pub fn unbound(claim: &Object, cause: &Cause, now: Time) -> Value {
    let wanted = [
        stated("Ready", false, cause.clone()),
        (DRAINING, None),
        (RESTARTED, None),
        (METADATA_APPLIED, None),
    ];
    json!({"conditions": conditions(claim, &wanted, now), "sandbox": null})
}

/// Whether a Sandbox's status speaks of its present spec, whose labels are then on its pod.
pub fn is_current(sandbox: &Object) -> bool {
    sandbox.condition("Ready")["observedGeneration"] == *sandbox.generation()
}

/// A claim shows what its Sandbox does. `refusal` is why an edit of its `additionalPodMetadata` has no effect.
pub fn bound(claim: &Object, sandbox: &Object, refusal: Option<Cause>, now: Time) -> Value {
    let ready = if is_current(sandbox) {
        copied("Ready", sandbox)
    } else if life::sandbox_of(claim) == Some(sandbox.name()) {
        return json!({});
    } else {
        stated("Ready", false, Cause::new(PENDING, "its Sandbox is being set up"))
    };
    let mut wanted = vec![ready, (METADATA_APPLIED, refusal.map(|cause| ("False", cause)))];
    wanted.extend(["Finished", DRAINING, RESTARTED].map(|kind| copied(kind, sandbox)));
    let place = &sandbox["status"];
    json!({
        "conditions": conditions(claim, &wanted, now),
        "sandbox": {"name": sandbox.name(), "podIPs": place["podIPs"], "serviceFQDN": place["serviceFQDN"]},
    })
}

/// Whether a claim has this status already. agent-sandbox's own definition of a claim has no `serviceFQDN`, so the
/// API server may drop that.
pub fn is_shown(claim: &Object, status: &Value) -> bool {
    let mut status = status.clone();
    if let Some(Value::Object(place)) = status.get_mut("sandbox")
        && claim["status"]["sandbox"]["serviceFQDN"].is_null()
    {
        place.remove("serviceFQDN");
    }
    crate::object::has_fields(&claim["status"], &status)
}

/// It keeps the name of its Sandbox, if it had one.
pub fn expired(claim: &Object, now: Time) -> Value {
    let mut status = unbound(claim, &Cause::new(EXPIRED, "the claim has expired, and holds no pod"), now);
    if let Some(name) = life::sandbox_of(claim) {
        status["sandbox"] = json!({"name": name, "podIPs": null, "serviceFQDN": null});
    }
    status
}

/// The same verdict for the claim's present generation. An SDK ignores one for an earlier generation.
pub fn restated(claim: &Object) -> Value {
    let mut all = items(&claim["status"]["conditions"]).to_vec();
    for condition in all.iter_mut().filter(|it| matches!(text(&it["type"]), "Ready" | "Finished")) {
        condition["observedGeneration"] = claim.generation().clone();
    }
    json!({"conditions": all})
}
