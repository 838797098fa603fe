//! One loop for each claim. It gets a Sandbox, and from then on shows what that one does.

mod bind;
mod follow;
mod memory;
mod queue;

use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc::UnboundedSender;
use serde_json::Value;
use tracing::Instrument;
use warmpod_client::Client;
use warmpod_runtime::span;
use warmpod_runtime::workers::Job;

use self::memory::Memory;
use crate::api::Fault;
use crate::metrics;
use crate::object::{Kind, Object, text};
use crate::rules::life::{self, Stage};
use crate::rules::{keys, status};
use crate::world::{World, now, pause_after};

/// The watches wake a loop long before this.
const IDLE: Duration = Duration::from_secs(3600);
/// Most refusals end with an edit that a watch reports. This is for the rest.
const RECONSIDER: Duration = Duration::from_secs(30);
const SOON: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ClaimKey {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl ClaimKey {
    pub fn of(claim: &Object) -> ClaimKey {
        ClaimKey { namespace: claim.namespace().into(), name: claim.name().into(), uid: claim.uid().into() }
    }
}

pub struct Claims {
    world: Arc<World>,
    /// A connection of its own for acquires that wait, which could take up all the streams of the other.
    queue: Client,
    /// Wakes a claim whose wait is over.
    served: UnboundedSender<ClaimKey>,
}

impl Job for Claims {
    type Key = ClaimKey;
    type Memory = Memory;

    async fn step(&self, key: &ClaimKey, memory: &mut Memory, _: bool) -> Option<Duration> {
        let claim = self.world.mirror.get(Kind::Claim, &key.namespace, &key.name);
        let claim = claim.filter(|claim| claim.uid() == key.uid && !claim.is_deleting())?;
        if claim.version() == memory.superseded {
            return Some(IDLE);
        }
        memory.has_been_ready |= claim.is_ready();
        let outcome = self.advance(&claim, memory).await;
        memory.failures = if outcome.is_ok() { 0 } else { memory.failures + 1 };
        let pause = outcome.unwrap_or_else(|fault| {
            if !matches!(fault, Fault::Overtaken) {
                metrics::FAILURES.inc("claim");
                tracing::warn!(namespace = key.namespace, claim = key.name, ?fault, "will try again");
            }
            pause_after(memory.failures)
        });
        let left = life::expiry(&claim).map(|expiry| expiry.since(now()));
        // An expiry that came during this very step is acted on at once.
        let is_handled = life::stage(&claim) == Stage::Expired || memory.failures > 0;
        Some(left.filter(|left| !(left.is_zero() && is_handled)).map_or(pause, |left| left.min(pause)))
    }
}

impl Claims {
    pub fn new(world: Arc<World>, queue: Client, served: UnboundedSender<ClaimKey>) -> Claims {
        Claims { world, queue, served }
    }

    /// Returns when to look again.
    async fn advance(&self, claim: &Object, memory: &mut Memory) -> Result<Duration, Fault> {
        match life::stage(claim) {
            Stage::Expired => self.expire(claim, memory).await,
            _ if life::expiry(claim).is_some_and(|expiry| expiry <= now()) => {
                self.expire(claim, memory).await
            }
            Stage::Unbound => {
                let (namespace, name, pool) = (claim.namespace(), claim.name(), life::pool_of(claim));
                let span = span!(&life::traceparent(claim), "bind claim", namespace, claim = name, pool);
                self.bind(claim, memory).instrument(span).await
            }
            Stage::Bound => {
                let pause = self.follow(claim, memory).await?;
                self.annotate(claim, memory).await.map(|()| pause)
            }
        }
    }

    /// The status goes first: that write fails if the shutdown time has been put off meanwhile. The Sandbox's loop
    /// then deletes the Sandbox, unless a foreground deletion is to.
    async fn expire(&self, claim: &Object, memory: &mut Memory) -> Result<Duration, Fault> {
        memory.waiting = None;
        let status = status::expired(claim, now());
        if !status::is_shown(claim, &status) {
            return self.show(claim, status, None, memory).await.map(|()| SOON);
        }
        let (world, name) = (&self.world, life::sandbox_of(claim).unwrap_or_default());
        match text(&claim["spec"]["lifecycle"]["shutdownPolicy"]) {
            "Delete" => world.api.delete(Kind::Claim, claim).await?,
            "DeleteForeground" => {
                // Kubernetes waits for a pod that has a second owner only if that pod is being deleted already.
                let pod = world.api.get(Kind::Pod, claim.namespace(), name).await?;
                if let Some(pod) = pod.filter(|pod| pod.label(keys::CLAIM_UID) == claim.uid()) {
                    world.delete_pod(&pod).await?;
                }
                world.api.delete_in(Kind::Claim, claim, "Foreground").await?;
            }
            _ => {}
        }
        Ok(IDLE)
    }

    /// `sandbox` is the one that the status speaks of.
    async fn show(
        &self,
        claim: &Object,
        status: Value,
        sandbox: Option<&Object>,
        memory: &mut Memory,
    ) -> Result<(), Fault> {
        let written = self.world.api.set_status(Kind::Claim, claim, status).await?;
        if written.version() != claim.version() {
            memory.superseded = claim.version().into();
        }
        let reason = text(&written.condition("Ready")["reason"]);
        if claim.condition("Ready")["reason"] != reason {
            metrics::TRANSITIONS.inc(reason);
            let (namespace, pod) = (claim.namespace(), life::sandbox_of(&written));
            tracing::info!(namespace, claim = claim.name(), pod, reason, "a claim has changed");
        }
        if written.is_ready()
            && !std::mem::replace(&mut memory.has_been_ready, true)
            && let Some((sandbox, (first_seen, _))) = sandbox.zip(memory.first_seen)
        {
            let took = first_seen.elapsed();
            metrics::READY_AFTER.observe(metrics::upstream::launch_type(sandbox, memory.has_waited), took);
            metrics::upstream::time_claim(claim, sandbox, memory.has_waited, took);
        }
        Ok(())
    }

    /// agent-sandbox's controller writes these before all else. Here they wait for a step that has nothing else to write,
    /// so that they do not delay Ready.
    async fn annotate(&self, claim: &Object, memory: &mut Memory) -> Result<(), Fault> {
        let patch = life::annotations(claim, memory.first_seen.map(|(_, time)| time));
        if !patch.is_null() && claim.version() != memory.superseded {
            self.world.api.patch(Kind::Claim, claim, patch).await?;
            memory.superseded = claim.version().into();
        }
        Ok(())
    }
}
