//! The Sandboxes that wait for a claim. Each pod of a WarmPool gets one of its own name. A pool may also have
//! inherited some from agent-sandbox's controller, which no WarmPool knows, and which claims take first.

use std::time::Duration;

use serde_json::{Value, json};
use warmpod_client::Lease;
use warmpod_model::Time;

use super::keys::{
    self, CREATOR, LAUNCH_TYPE, POD_NAME, SPARE, TEMPLATE_HASH, TEMPLATE_NAME, WARM_POOL, name_hash,
};
use super::life;
use super::pool::{self, SANDBOX_SPEC, Stock};
use crate::object::{Kind, Object};
use crate::settings::Settings;

/// A fingerprint of the template that an inherited spare's pool had when the adapter first saw it.
const INHERITED_WITH: &str = "warmpod.dev/inherited-with";
/// How long an inherited spare may be unready, as in agent-sandbox.
const PATIENCE: Duration = Duration::from_secs(300);

/// What all the Sandboxes of a template have.
pub(super) fn manifest(namespace: &str, name: &str, template: &str, spec: Value) -> Value {
    json!({
        "apiVersion": Kind::Sandbox.api_version(),
        "kind": Kind::Sandbox.name(),
        "metadata": {
            "namespace": namespace,
            "name": name,
            "labels": {TEMPLATE_HASH: name_hash(template)},
            "annotations": {POD_NAME: name, TEMPLATE_NAME: template},
        },
        "spec": spec,
    })
}

/// The Sandbox for a pod of the pool's WarmPool. There is none for a pod that lacks the template's volumes, because
/// its claim would seem to have them.
pub fn for_pod(pod: &Object, stock: &Stock, settings: &Settings) -> Option<Object> {
    let warm_pool = pod
        .owner(Kind::WarmPool)
        .map(|(name, _)| name)
        .filter(|name| *name == pool::name_for(&stock.pool))?;
    let blueprint = stock.blueprint(settings).ok()?;
    let spec = match serde_json::from_str(pod.annotation(SANDBOX_SPEC)) {
        Ok(spec) => spec,
        Err(_) if blueprint.volumes.is_empty() => blueprint.sandbox_spec(),
        Err(_) => return None,
    };
    let mut sandbox = manifest(pod.namespace(), pod.name(), blueprint.template_name(), spec);
    let meta = &mut sandbox["metadata"];
    meta["ownerReferences"] = stock.pool.as_owner(Kind::Pool);
    meta["annotations"][WARM_POOL] = warm_pool.into();
    let hash = name_hash(stock.pool.name());
    let labels = [
        (SPARE, &*hash),
        (TEMPLATE_HASH, pod.label(TEMPLATE_HASH)),
        (LAUNCH_TYPE, "warm"),
        (CREATOR, "controller"),
    ];
    meta["labels"] = labels.into_iter().collect();
    Some(sandbox.into())
}

/// Whether a Sandbox waits for a claim with a WarmPool's pod. It never gets another.
pub fn is_pooled(sandbox: &Object) -> bool {
    sandbox.owner(Kind::Pool).is_some() && !sandbox.annotation(WARM_POOL).is_empty()
}

/// The UID of the pool that has inherited this Sandbox, if one has.
pub fn inherited_by(sandbox: &Object) -> Option<&str> {
    let (pool, uid) = sandbox.owner(Kind::Pool)?;
    (sandbox.label(SPARE) == name_hash(pool) && !is_pooled(sandbox) && !sandbox.is_deleting()).then_some(uid)
}

/// Whether a claim may show this Sandbox of its lease's pod before the Sandbox has it as its owner. Volumes rule that
/// out, because they would go with the pod until then.
pub fn can_be_shown(spare: &Object, lease: &Lease) -> bool {
    is_pooled(spare)
        && spare.is_ready()
        && !spare.is_deleting()
        && spare["spec"]["volumeClaimTemplates"].is_null()
        && lease.pod.as_ref().is_some_and(|pod| spare["status"]["podIPs"][0] == pod.ip)
}

fn template_fingerprint(stock: &Stock, settings: &Settings) -> Option<String> {
    let blueprint = stock.blueprint(settings).ok()?;
    Some(keys::fingerprint(&json!([blueprint.template_name(), blueprint.sandbox_spec()])))
}

fn is_outdated(spare: &Object, stock: &Stock, fingerprint: Option<&str>) -> bool {
    let stamp = spare.annotation(INHERITED_WITH);
    stock.is_strict() && !stamp.is_empty() && fingerprint.is_some_and(|fingerprint| fingerprint != stamp)
}

/// The inherited spares that a claim may take, in the order in which to try them. All replicas have the same order
/// for one claim, and another for the next, so few tries collide.
pub fn candidates(claim: &Object, stock: &Stock, settings: &Settings) -> Vec<Object> {
    let mut spares = Vec::from_iter(stock.inherited.iter().filter(|spare| spare.is_ready()).cloned());
    let fingerprint = spares.first().and_then(|_| template_fingerprint(stock, settings));
    spares.retain(|spare| !is_outdated(spare, stock, fingerprint.as_deref()));
    spares.sort_by_cached_key(|spare| name_hash(&format!("{}{}", spare.uid(), claim.uid())));
    spares
}

#[derive(Default)]
pub struct Tidying {
    pub surplus: Vec<Object>,
    pub patches: Vec<(Object, Value)>,
}

/// What a pool does with the spares that it has inherited.
pub fn tidy(stock: &Stock, settings: &Settings, now: Time) -> Tidying {
    let (mut spares, mut tidying, mut kept) = (stock.inherited.clone(), Tidying::default(), 0);
    let fingerprint = spares.first().and_then(|_| template_fingerprint(stock, settings));
    spares.sort_by_key(|spare| !spare.is_ready());
    for spare in spares {
        let since = life::time(&spare.condition("Ready")["lastTransitionTime"]);
        let is_stuck = !spare.is_ready() && since.is_some_and(|since| now.since(since) >= PATIENCE);
        if is_stuck || kept >= stock.replicas() || is_outdated(&spare, stock, fingerprint.as_deref()) {
            tidying.surplus.push(spare);
            continue;
        }
        kept += 1;
        if let Some(fingerprint) =
            fingerprint.as_ref().filter(|_| spare.annotation(INHERITED_WITH).is_empty())
        {
            tidying
                .patches
                .push((spare, json!({"metadata": {"annotations": {INHERITED_WITH: fingerprint}}})));
        }
    }
    tidying
}
