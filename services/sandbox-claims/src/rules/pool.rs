//! The WarmPool behind a SandboxWarmPool.
//!
//! It has no ownerReference, since a foreground deletion of its owner would take the claimed pods too.

use std::time::Duration;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use warmpod_crd::POD_NAME_PLACEHOLDER;
use warmpod_model::Cause;

use super::blueprint::{Blueprint, pod_spec};
use super::keys::{SPARE, TEMPLATE_HASH, name_hash};
use super::life::{self, Stage};
use super::{NO_TEMPLATE, isolation, managed, probe};
use crate::object::{Kind, Object, text};
use crate::settings::Settings;

/// The annotation that says what a WarmPool is for, as KIND/NAME.
const SOURCE: &str = "warmpod.dev/serves";
/// The annotation in which a pod with volumes has its Sandbox's spec. The template may have other volumes by the time
/// that Sandbox is made.
pub const SANDBOX_SPEC: &str = "sandbox.warmpod.dev/spec";
/// The most that a WarmPool allows.
const MOST_PODS: u64 = 10_000;
/// The most that a lease allows. Nothing renews a claim's, so no outage of the adapter ends it.
pub const LEASE_SPAN: Duration = Duration::from_secs(365 * 86_400);
/// No claim's lease has the pool's own `ttl`, but unclaimed pods stay for that long after the database is lost.
const POOL_TTL: &str = "5m";

/// A SandboxWarmPool, and what it draws on.
pub struct Stock {
    pub pool: Object,
    pub template: Option<Object>,
    /// The unclaimed Sandboxes that agent-sandbox's controller left it.
    pub inherited: Vec<Object>,
}

impl Stock {
    pub fn replicas(&self) -> u64 {
        self.pool["spec"]["replicas"].as_u64().unwrap_or(1).min(MOST_PODS)
    }

    /// Whether no claim may get a pod of an earlier template.
    pub fn is_strict(&self) -> bool {
        self.pool["spec"]["updateStrategy"]["type"] == "Recreate"
    }

    pub fn template(&self) -> Result<&Object, Cause> {
        self.template.as_ref().ok_or_else(|| {
            let (template, pool) = (template_of(&self.pool), self.pool.name());
            Cause::new(
                NO_TEMPLATE,
                format!("there is no SandboxTemplate {template:?}, which pool {pool} names"),
            )
        })
    }

    pub(super) fn blueprint(&self, settings: &Settings) -> Result<Blueprint, Cause> {
        Blueprint::of(self.template()?, settings)
    }

    pub fn supply(&self, settings: &Settings) -> Result<Supply, Cause> {
        self.supply_of(&self.blueprint(settings)?, settings)
    }

    /// `blueprint` is the template's, with nothing of a claim's.
    pub(super) fn supply_of(&self, blueprint: &Blueprint, settings: &Settings) -> Result<Supply, Cause> {
        let spec = json!({
            "warm": self.replicas().saturating_sub(self.inherited.len() as u64),
            "max": MOST_PODS,
            "idleTimeout": "5s",
            "update": {"type": if self.is_strict() { "Strict" } else { "Rolling" }},
            "template": pod_template(blueprint),
            "probe": probe::derive(&blueprint.pod),
            // A Service is its Sandbox's, since it outlasts the pod.
            "service": null,
            // A Sandbox's Service and labels would lead its user to whoever had the pod next.
            "recycle": null,
            "lease": {"ttl": POOL_TTL, "maxDuration": format!("{}d", LEASE_SPAN.as_secs() / 86_400), "metadataPrefixes": ["*"]},
        });
        let mut pool = managed::manifest(Kind::WarmPool, self.pool.namespace(), &name_for(&self.pool), spec);
        pool["metadata"]["annotations"] =
            json!({SOURCE: format!("{}/{}", Kind::Pool.name(), self.pool.name())});
        Ok(Supply { policy: isolation::policy(self.template()?, settings), pool: pool.into() })
    }

    /// The SandboxWarmPool's status. As in agent-sandbox, a claimed pod has left the pool.
    pub fn status(&self, warm_pool: Option<&Object>) -> Value {
        let count = |field: &str| warm_pool.and_then(|it| it["status"][field].as_u64()).unwrap_or_default();
        let ready = self.inherited.iter().filter(|spare| spare.is_ready());
        json!({
            "replicas": count("ready") + count("starting") + self.inherited.len() as u64,
            "readyReplicas": count("ready") + ready.count() as u64,
            "selector": format!("{SPARE}={}", name_hash(self.pool.name())),
            "observedGeneration": self.pool.generation(),
        })
    }
}

/// What has to exist before a pod can be had.
pub struct Supply {
    pub policy: Option<Object>,
    pub pool: Object,
}

/// A pod with volumes waits to be scheduled until its Sandbox has made them.
fn pod_template(blueprint: &Blueprint) -> Value {
    let sandbox = blueprint.sandbox_spec();
    let mut metadata = sandbox["podTemplate"]["metadata"].clone();
    metadata["labels"][TEMPLATE_HASH] = name_hash(blueprint.template_name()).into();
    if !blueprint.volumes.is_empty() {
        metadata["annotations"][SANDBOX_SPEC] = sandbox.to_string().into();
    }
    json!({"metadata": metadata, "spec": pod_spec(&sandbox, POD_NAME_PLACEHOLDER)})
}

pub fn template_of(pool: &Object) -> &str {
    text(&pool["spec"]["sandboxTemplateRef"]["name"])
}

/// With a hash of the UID: the WarmPool of a deleted namesake stays for as long as its claims do.
pub fn name_for(source: &Object) -> String {
    let stem: String = source.name().chars().take(31).collect();
    format!("{}-{:.8x}", stem.trim_end_matches(['-', '.']), Sha256::digest(source.uid()))
}

/// The SandboxWarmPool that a WarmPool serves, or the one claim for which version 0.1.0 made it.
pub fn source_of(warm_pool: &Object) -> Option<(Kind, &str)> {
    let (kind, name) = warm_pool.annotation(SOURCE).split_once('/')?;
    Some(([Kind::Pool, Kind::Claim].into_iter().find(|known| known.name() == kind)?, name))
}

pub fn is_needed(warm_pool: &Object, kind: Kind, source: &Object) -> bool {
    name_for(source) == warm_pool.name() && (kind == Kind::Pool || life::stage(source) == Stage::Bound)
}
