//! One loop for each claim. The write that names a Sandbox in its status binds it to that pod for good.

mod bind;
mod follow;
mod memory;
mod past;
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
use self::past::Past;
use crate::api::Fault;
use crate::metrics;
use crate::object::{Kind, Object, text};
use crate::rules::life::{self, Stage};
use crate::rules::status;
use crate::world::{World, now, pause_after};

/// The watches and the sweep wake a loop long before this.
const IDLE: Duration = Duration::from_secs(3600);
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
    past: Past,
}

impl Job for Claims {
    type Key = ClaimKey;
    type Memory = Memory;

    async fn step(&self, key: &ClaimKey, memory: &mut Memory, _: bool) -> Option<Duration> {
        let claim = self.world.mirror.get(Kind::Claim, &key.namespace, &key.name);
        let Some(claim) = claim.filter(|claim| claim.uid() == key.uid && !claim.is_deleting()) else {
            self.let_go(&key.namespace, memory).await;
            return None;
        };
        if claim.version() == memory.superseded {
            return Some(IDLE);
        }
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
    /// The mirror must be filled already.
    pub fn new(world: Arc<World>, queue: Client, served: UnboundedSender<ClaimKey>) -> Claims {
        Claims { past: Past::new(&world.mirror), world, queue, served }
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
            Stage::Bound => self.follow(claim, memory).await,
            Stage::Finished => {
                self.let_go(claim.namespace(), memory).await;
                self.show(claim, status::restated(claim), memory).await.map(|()| IDLE)
            }
        }
    }

    /// The status goes first: that write fails if the shutdown time has been put off meanwhile.
    async fn expire(&self, claim: &Object, memory: &mut Memory) -> Result<Duration, Fault> {
        self.show(claim, status::expired(claim, now()), memory).await?;
        self.let_go(claim.namespace(), memory).await;
        let api = &self.world.api;
        let pod = life::sandbox_of(claim).unwrap_or_default();
        match text(&claim["spec"]["lifecycle"]["shutdownPolicy"]) {
            "DeleteForeground" if api.get(Kind::Pod, claim.namespace(), pod).await?.is_some() => Ok(SOON),
            "Delete" | "DeleteForeground" => api.delete(Kind::Claim, claim).await.map(|()| IDLE),
            _ => Ok(IDLE),
        }
    }

    async fn show(&self, claim: &Object, status: Value, memory: &mut Memory) -> Result<(), Fault> {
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
        Ok(())
    }

    /// Leaves the queue, and releases the lease. If that fails, the sweep does it.
    async fn let_go(&self, namespace: &str, memory: &mut Memory) {
        memory.waiting = None;
        let Some((lease, pod)) = memory.held.take() else { return };
        let (client, span) =
            (self.world.leases.in_namespace(namespace), span!("", "end claim", namespace, pod));
        if let Err(error) = client.release(&lease).instrument(span).await {
            tracing::warn!(namespace, lease, %error, "cannot release a lease yet");
        }
    }
}
