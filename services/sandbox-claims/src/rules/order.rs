//! What a claim asks for, or why it cannot have it.

use serde_json::{Value, json};
use warmpod_model::{Cause, Metadata};

use super::blueprint::Blueprint;
use super::pool::{self, Supply};
use super::{NO_POOL, isolation, life, metadata};
use crate::object::{Object, items};
use crate::settings::Settings;

pub struct Order {
    pub supply: Supply,
    pub metadata: Metadata,
    /// The user asked for some of the metadata, and may count on it as soon as the claim is Ready.
    pub awaits_metadata: bool,
    /// The `spec` of the claim's Sandbox.
    pub sandbox: Value,
}

/// `found` is the claim's pool, and that pool's template.
pub fn order(
    claim: &Object,
    found: Option<(Object, Option<Object>)>,
    settings: &Settings,
) -> Result<Order, Cause> {
    let (pool, template) = found.ok_or_else(|| {
        let (name, namespace) = (life::pool_of(claim), claim.namespace());
        Cause::new(NO_POOL, format!("there is no SandboxWarmPool {name:?} in namespace {namespace}"))
    })?;
    let template = pool::require(&pool, template.as_ref())?;
    let mut blueprint = Blueprint::of(template, settings)?;
    let mut metadata = metadata::of_claim(claim, &blueprint, settings)?;
    let awaits_metadata = !metadata.is_empty();
    metadata.labels.extend(metadata::identity(claim));
    let (env, volumes) = (items(&claim["spec"]["env"]), items(&claim["spec"]["volumeClaimTemplates"]));
    blueprint.add_env(env)?;
    blueprint.add_volumes(volumes)?;
    let is_cold = !env.is_empty() || !volumes.is_empty();
    let pool = if is_cold { pool::cold(claim, &blueprint) } else { pool::standing(&pool, &blueprint) };

    blueprint.labels.extend(metadata.labels.clone());
    blueprint.annotations.extend(metadata.annotations.clone());
    let sandbox = json!({"podTemplate": blueprint.to_json(), "service": blueprint.has_service()});
    Ok(Order {
        supply: Supply { policy: isolation::policy(template, settings), pool },
        metadata,
        awaits_metadata,
        sandbox,
    })
}
