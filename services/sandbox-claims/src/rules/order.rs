//! What a claim asks for, or why it cannot have it, and how a Sandbox becomes the claim's.

use serde_json::{Value, json};
use warmpod_crd::SAFE_TO_EVICT;
use warmpod_model::{Cause, Metadata};

use super::blueprint::Blueprint;
use super::keys::{self, CLAIM_METADATA, CLAIM_UID, CREATOR, LAUNCH_TYPE, LEASE, Map, SPARE, WARM_POOL};
use super::pool::{Stock, Supply};
use super::probe::may_finish;
use super::{NO_POOL, life, metadata, spare};
use crate::object::{Kind, Object, fields, items};
use crate::settings::Settings;

pub struct Order {
    pub stock: Stock,
    pub supply: Supply,
    /// The claim's `additionalPodMetadata`.
    pub metadata: Metadata,
    /// No pod of the pool will do, so one is started for the claim.
    pub is_cold: bool,
    /// With all that the claim adds.
    blueprint: Blueprint,
}

pub fn order(claim: &Object, stock: Option<Stock>, settings: &Settings) -> Result<Order, Cause> {
    let stock = require(claim, stock)?;
    let mut blueprint = stock.blueprint(settings)?;
    let supply = stock.supply_of(&blueprint, settings)?;
    let metadata = metadata::of_claim(claim, &blueprint, settings)?;
    blueprint.labels.extend(metadata.labels.clone());
    blueprint.annotations.extend(metadata.annotations.clone());
    let (env, volumes) = (items(&claim["spec"]["env"]), items(&claim["spec"]["volumeClaimTemplates"]));
    blueprint.add_env(env)?;
    blueprint.add_volumes(volumes)?;
    let is_cold = !env.is_empty() || !volumes.is_empty() || stock.replicas() == 0;
    Ok(Order { supply, stock, metadata, is_cold, blueprint })
}

fn require(claim: &Object, stock: Option<Stock>) -> Result<Stock, Cause> {
    stock.ok_or_else(|| {
        let (name, namespace) = (life::pool_of(claim), claim.namespace());
        Cause::new(NO_POOL, format!("there is no SandboxWarmPool {name:?} in namespace {namespace}"))
    })
}

impl Order {
    /// Its pods may run to their end at once, and then none is ever free.
    pub fn may_finish(&self) -> bool {
        may_finish(&self.blueprint.pod)
    }

    /// The patch that makes an inherited spare the claim's. agent-sandbox lets autoscalers evict a spare, and not a
    /// claim's pod.
    pub fn inheritance(&self, claim: &Object, spare: &Object) -> Value {
        let mut patch = adoption(claim, &self.metadata, None);
        patch["metadata"]["annotations"][WARM_POOL] = self.supply.pool.name().into();
        if spare["spec"]["podTemplate"]["metadata"]["annotations"][SAFE_TO_EVICT] == "true" {
            patch["spec"]["podTemplate"]["metadata"]["annotations"][SAFE_TO_EVICT] =
                json!(self.blueprint.annotations.get(SAFE_TO_EVICT));
        }
        patch
    }

    /// The Sandbox of a claim that takes no pod of the pool. It has the claim's name.
    pub fn cold_sandbox(&self, claim: &Object) -> Object {
        let (template, spec) = (self.blueprint.template_name(), self.blueprint.sandbox_spec());
        let mut sandbox = spare::manifest(claim.namespace(), claim.name(), template, spec);
        let meta = &mut sandbox["metadata"];
        meta["ownerReferences"] = claim.as_owner(Kind::Claim);
        meta["labels"][LAUNCH_TYPE] = "cold".into();
        meta["labels"][CLAIM_UID] = claim.uid().into();
        if let Some(creator) = creator(claim) {
            meta["labels"][CREATOR] = creator.into();
        }
        meta["annotations"][WARM_POOL] = self.supply.pool.name().into();
        meta["annotations"][CLAIM_METADATA] = metadata_fingerprint(&self.metadata).into();
        sandbox.into()
    }
}

fn creator(claim: &Object) -> Option<&str> {
    Some(claim.label(CREATOR)).filter(|creator| !creator.is_empty())
}

fn metadata_fingerprint(metadata: &Metadata) -> String {
    keys::fingerprint(&json!([metadata.labels, metadata.annotations]))
}

/// The patch that makes a spare Sandbox the claim's. Without metadata its spec stays, and so its status holds.
pub fn adoption(claim: &Object, metadata: &Metadata, lease: Option<&str>) -> Value {
    let mut patch = json!({"metadata": {
        "ownerReferences": claim.as_owner(Kind::Claim),
        "labels": {SPARE: null, CLAIM_UID: claim.uid(), CREATOR: creator(claim), LAUNCH_TYPE: "warm"},
        "annotations": {LEASE: lease, CLAIM_METADATA: metadata_fingerprint(metadata)},
    }});
    for (map, entries) in [("labels", &metadata.labels), ("annotations", &metadata.annotations)] {
        if !entries.is_empty() {
            patch["spec"]["podTemplate"]["metadata"][map] = json!(entries);
        }
    }
    patch
}

/// Whether a Sandbox has been given its claim's present `additionalPodMetadata`.
pub fn is_up_to_date(claim: &Object, sandbox: &Object) -> bool {
    sandbox.annotation(CLAIM_METADATA) == metadata_fingerprint(&metadata::asked_by(claim))
}

/// The patch that gives a Sandbox its claim's present `additionalPodMetadata`, if it lacks that. One that
/// agent-sandbox's controller made also gets a WarmPool, to keep its NetworkPolicy.
pub fn amendment(
    claim: &Object,
    sandbox: &Object,
    stock: Option<Stock>,
    settings: &Settings,
) -> Result<Option<Value>, Cause> {
    if is_up_to_date(claim, sandbox) {
        return Ok(None);
    }
    let fingerprint = metadata_fingerprint(&metadata::asked_by(claim));
    let mut patch = json!({"metadata": {"annotations": {CLAIM_METADATA: fingerprint}}});
    if sandbox.annotation(CLAIM_METADATA).is_empty() {
        let Some(stock) = stock else { return Ok(None) };
        patch["metadata"]["annotations"][WARM_POOL] = super::pool::name_for(&stock.pool).into();
        return Ok(Some(patch));
    }
    let blueprint = require(claim, stock)?.blueprint(settings)?;
    let asked = metadata::of_claim(claim, &blueprint, settings)?;
    let maps: [(&str, Map, Map); 2] = [
        ("labels", blueprint.labels, asked.labels),
        ("annotations", blueprint.annotations, asked.annotations),
    ];
    for (map, fixed, asked) in maps {
        let old = fields(&sandbox["spec"]["podTemplate"]["metadata"][map])
            .filter(|(key, _)| !keys::is_reserved(key));
        let removed = old.map(|(key, _)| (key.clone(), Value::Null));
        let set = fixed.into_iter().chain(asked).map(|(key, value)| (key, value.into()));
        patch["spec"]["podTemplate"]["metadata"][map] = removed.chain(set).collect();
    }
    Ok(Some(patch))
}
