//! The WarmPool behind a SandboxWarmPool, or behind one claim that needs a pod of its own.
//!
//! It has no ownerReference, since a foreground deletion of its owner would take the claimed pods too.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use warmpod_crd::{LEASE_LABEL, POOL_LABEL};
use warmpod_model::Cause;

use super::blueprint::Blueprint;
use super::life::{self, Stage};
use super::{NO_TEMPLATE, isolation, managed, probe};
use crate::object::{Kind, Object, text};
use crate::settings::Settings;

/// The annotation that says what a WarmPool is for, as KIND/NAME.
const SOURCE: &str = "warmpod.dev/serves";
/// The most that a WarmPool allows.
const MOST_PODS: u64 = 10_000;
/// The most that a lease allows. Nothing renews it, so no outage of the adapter ends it.
const LEASE_SPAN: &str = "365d";

/// What has to exist before a pod can be leased.
pub struct Supply {
    pub policy: Option<Object>,
    pub pool: Object,
}

pub fn template_of(pool: &Object) -> &str {
    text(&pool["spec"]["sandboxTemplateRef"]["name"])
}

/// With a hash of the UID: the WarmPool of a deleted namesake stays for as long as its claims do.
pub fn name_for(source: &Object) -> String {
    let stem: String = source.name().chars().take(31).collect();
    let hash: String = Sha256::digest(source.uid())[..4].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}-{hash}", stem.trim_end_matches(['-', '.']))
}

pub fn source_of(warm_pool: &Object) -> Option<(Kind, &str)> {
    let (kind, name) = warm_pool.annotation(SOURCE).split_once('/')?;
    Some(([Kind::Pool, Kind::Claim].into_iter().find(|known| known.name() == kind)?, name))
}

pub fn is_needed(warm_pool: &Object, kind: Kind, source: &Object) -> bool {
    name_for(source) == warm_pool.name()
        && (kind == Kind::Pool || matches!(life::stage(source), Stage::Unbound | Stage::Bound))
}

pub(super) fn require<'a>(pool: &Object, template: Option<&'a Object>) -> Result<&'a Object, Cause> {
    template.ok_or_else(|| {
        let (template, pool) = (template_of(pool), pool.name());
        Cause::new(NO_TEMPLATE, format!("there is no SandboxTemplate {template:?}, which pool {pool} names"))
    })
}

pub fn standing_supply(
    pool: &Object,
    template: Option<&Object>,
    settings: &Settings,
) -> Result<Supply, Cause> {
    let template = require(pool, template)?;
    let pool = standing(pool, &Blueprint::of(template, settings)?);
    Ok(Supply { policy: isolation::policy(template, settings), pool })
}

pub(super) fn standing(pool: &Object, blueprint: &Blueprint) -> Object {
    let is_strict = pool["spec"]["updateStrategy"]["type"] == "Recreate";
    let spec = json!({
        "warm": pool["spec"]["replicas"].as_u64().unwrap_or(1).min(MOST_PODS),
        "max": MOST_PODS,
        "idleTimeout": "5s",
        "update": {"type": if is_strict { "Strict" } else { "Rolling" }},
    });
    manifest(Kind::Pool, pool, blueprint, spec)
}

/// It starts its pod on demand, so that none takes the place of one that is lost.
pub(super) fn cold(claim: &Object, blueprint: &Blueprint) -> Object {
    manifest(Kind::Claim, claim, blueprint, json!({"warm": 0, "max": 1, "update": {"type": "Strict"}}))
}

fn manifest(kind: Kind, source: &Object, blueprint: &Blueprint, mut spec: Value) -> Object {
    spec["template"] = blueprint.to_json();
    spec["probe"] = probe::derive(&blueprint.pod);
    spec["service"] = if blueprint.has_service() { json!({"headless": true}) } else { Value::Null };
    spec["lease"] = json!({"ttl": LEASE_SPAN, "maxDuration": LEASE_SPAN, "metadataPrefixes": ["*"]});
    let mut pool = managed::manifest(Kind::WarmPool, source.namespace(), &name_for(source), spec);
    pool["metadata"]["annotations"] = json!({SOURCE: format!("{}/{}", kind.name(), source.name())});
    pool.into()
}

/// A SandboxWarmPool's status. As in agent-sandbox, a claimed pod has left the pool.
pub fn status(pool: &Object, warm_pool: Option<&Object>) -> Value {
    let count = |field: &str| warm_pool.and_then(|it| it["status"][field].as_u64()).unwrap_or_default();
    json!({
        "replicas": count("ready") + count("starting"),
        "readyReplicas": count("ready"),
        "selector": format!("{POOL_LABEL}={},!{LEASE_LABEL}", name_for(pool)),
        "observedGeneration": pool.generation(),
    })
}
