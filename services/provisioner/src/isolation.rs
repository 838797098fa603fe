//! The provisioner's writes of an agent pool's NetworkPolicy.

use std::time::{Duration, Instant};

use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use warmpod_model::agent::Agent;
use warmpod_model::{Cause, Pool};
use warmpod_runtime::kubernetes::{Error, call};

use crate::pods::{MANAGER, REFUSALS};
use crate::resource::ignore_absence;

/// It is written again this often, in case somebody has changed or deleted it.
const REWRITE_EVERY: Duration = Duration::from_secs(30);
const RETRY_EVERY: Duration = Duration::from_secs(4);

/// No agent pod is made before its policy is in place.
#[derive(Clone, Default)]
pub enum Standing {
    #[default]
    Unknown,
    InPlace,
    Refused(Cause),
}

/// What the policy follows from.
#[derive(Clone, PartialEq)]
pub struct Terms {
    pub agent: Agent,
    pub recycles: bool,
}

/// What one replica knows of one pool's policy.
#[derive(Default)]
pub struct Isolation {
    pub standing: Standing,
    /// What was last sent, and when it is due again.
    sent: Option<(Terms, Instant)>,
}

impl Isolation {
    /// Returns whether it tried a write.
    pub async fn keep(&mut self, client: &Client, pool: &Pool, terms: &Terms, own_namespace: &str) -> bool {
        match &self.sent {
            Some((sent, due)) if sent == terms && Instant::now() < *due => return false,
            Some((sent, _)) if sent == terms => {}
            _ => self.standing = Standing::Unknown,
        }
        let outcome = write(client, pool, terms, own_namespace).await;
        let pause = if outcome.is_ok() { REWRITE_EVERY } else { RETRY_EVERY };
        self.sent = Some((terms.clone(), Instant::now() + pause));
        match outcome {
            Ok(()) => self.standing = Standing::InPlace,
            Err(Error::Status { code, reason, message }) if REFUSALS.contains(&code) => {
                tracing::warn!(pool = pool.name, code, reason, "the API server refused a NetworkPolicy");
                let message = format!("an agent's pod is not made without its NetworkPolicy: {message}");
                self.standing = Standing::Refused(Cause::new("NetworkPolicyRefused", message));
            }
            Err(error) => {
                tracing::warn!(pool = pool.name, %error, "cannot write a NetworkPolicy; will try again")
            }
        }
        true
    }
}

async fn write(client: &Client, pool: &Pool, terms: &Terms, own_namespace: &str) -> Result<(), Error> {
    let api: Api<NetworkPolicy> = Api::namespaced(client.clone(), &pool.namespace);
    let name = warmpod_crd::policy_name(pool);
    match warmpod_crd::policy_manifest(pool, &terms.agent, terms.recycles, own_namespace) {
        Some(manifest) => {
            call(api.patch(&name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(manifest)))
                .await
                .map(drop)
        }
        None => delete_own(&api, &name).await,
    }
}

/// A user's own policy may have the name, and even be a copy of warmpod's.
async fn delete_own(api: &Api<NetworkPolicy>, name: &str) -> Result<(), Error> {
    let policy = match call(api.get(name)).await {
        // A provisioner that has no right to policies has written none.
        Err(error) if matches!(error.code(), Some(403 | 404)) => return Ok(()),
        outcome => outcome?,
    };
    if !policy.managed_fields().iter().any(|entry| entry.manager.as_deref() == Some(MANAGER)) {
        return Ok(());
    }
    let same = Preconditions { uid: policy.uid(), resource_version: None };
    ignore_absence(call(api.delete(name, &DeleteParams::default().preconditions(same))).await)
}
