//! Getting a claim its Sandbox. A warm pod has one already, so that takes an acquire and two writes at once.

use std::time::{Duration, Instant};

use warmpod_client::{Acquire, Lease, Reason};
use warmpod_model::Cause;
use warmpod_runtime::telemetry;

use super::memory::Memory;
use super::{Claims, IDLE, RECONSIDER};
use crate::api::Fault;
use crate::metrics;
use crate::object::{Kind, Object, has_fields};
use crate::rules::keys::CLAIM_UID;
use crate::rules::order::{Order, adoption, order};
use crate::rules::{INVALID, life, pool, spare, status};
use crate::world::{Source, World, now};

/// Inherited spares that one claim tries to take before it turns to the WarmPool.
const MOST_INHERITED_TRIES: usize = 3;

enum Attempt {
    Bound,
    /// No pod is free, and the pool's queue is the place to wait.
    Short(Box<Order>, String),
    /// A place in the queue would not help, so the claim's loop asks again.
    Later(String),
}

pub(super) fn request(claim: &Object, wait: Duration) -> Acquire {
    Acquire::default()
        .key(life::lease_key(claim.uid()))
        .ttl(pool::LEASE_SPAN)
        .wait(wait)
        .label(CLAIM_UID, claim.uid())
}

impl Claims {
    pub(super) async fn bind(&self, claim: &Object, memory: &mut Memory) -> Result<Duration, Fault> {
        memory.first_seen.get_or_insert_with(|| (Instant::now(), now()));
        match self.attempt(claim, memory).await {
            Ok(Attempt::Bound) => Ok(IDLE),
            Ok(Attempt::Short(order, why)) => self.wait(claim, Some(&order), &why, memory).await,
            Ok(Attempt::Later(why)) => self.wait(claim, None, &why, memory).await,
            Err(Fault::Failed(error)) => {
                metrics::FAILURES.inc("claim");
                tracing::warn!(error, "cannot get a claim its pod; will try again");
                self.wait(claim, None, &error, memory).await
            }
            Err(Fault::Refused(cause)) => {
                telemetry::fail(&cause.reason);
                memory.waiting = None;
                self.show(claim, status::unbound(claim, &cause, now()), None, memory)
                    .await
                    .map(|()| RECONSIDER)
            }
            Err(Fault::Overtaken) => Err(Fault::Overtaken),
        }
    }

    async fn attempt(&self, claim: &Object, memory: &mut Memory) -> Result<Attempt, Fault> {
        let (world, namespace) = (&self.world, claim.namespace());
        // Another replica, a process that crashed or agent-sandbox's controller has got this far.
        for seen in world.mirror.tagged(Kind::Sandbox, namespace, claim.uid()) {
            let live = world.read(Source::Live, Kind::Sandbox, namespace, seen.name()).await?;
            if let Some(sandbox) = live.filter(|sandbox| sandbox.is_controlled_by(claim)) {
                return self.announce(claim, &sandbox, memory).await;
            }
        }
        let order = self.prepare(claim).await?;
        if order.is_cold {
            return self.start_cold(claim, &order, memory).await;
        } else if let Some(sandbox) = self.take_inherited(claim, &order).await? {
            return self.announce(claim, &sandbox, memory).await;
        }
        let lease = match memory.waiting.as_mut().and_then(|waiting| waiting.granted()) {
            Some(lease) => Ok(lease),
            None => {
                world
                    .leases
                    .in_namespace(namespace)
                    .acquire(order.supply.pool.name(), request(claim, Duration::ZERO))
                    .await
            }
        };
        let error = match lease {
            Ok(lease) => return self.take_leased(claim, &order, &lease, memory).await,
            Err(error) => error,
        };
        match error.reason {
            Reason::PoolUnhealthy if order.may_finish() => self.start_cold(claim, &order, memory).await,
            Reason::PoolStarting | Reason::PoolUnhealthy | Reason::PoolAtMax => {
                Ok(Attempt::Short(Box::new(order), error.message))
            }
            Reason::CallerAtMax => Ok(Attempt::Later(error.message)),
            Reason::PoolNotFound => Ok(Attempt::Later("its WarmPool is being set up".into())),
            Reason::PoolInvalid => Err(Fault::Refused(Cause::new(INVALID, error.message))),
            _ => Err(error.into()),
        }
    }

    /// What to ask for, once its policy and its WarmPool exist. Usually that takes no call.
    async fn prepare(&self, claim: &Object) -> Result<Order, Fault> {
        let world = &self.world;
        let (namespace, pool) = (claim.namespace(), life::pool_of(claim));
        match order(claim, world.read_pool(Source::Mirror, namespace, pool).await?, &world.settings) {
            Ok(order) if world.has_supply(&order.supply) => return Ok(order),
            Err(cause) if has_fields(&claim["status"], &status::unbound(claim, &cause, now())) => {
                return Err(Fault::Refused(cause));
            }
            // An SDK gives up at a refusal, so a lagging watch must not cause one.
            _ => {}
        }
        let stock = world.read_pool(Source::Live, namespace, pool).await?;
        let order = order(claim, stock, &world.settings).map_err(Fault::Refused)?;
        world.ensure_supply(&order.supply).await?;
        Ok(order)
    }

    async fn start_cold(&self, claim: &Object, order: &Order, memory: &mut Memory) -> Result<Attempt, Fault> {
        let sandbox = self.world.api.create(Kind::Sandbox, &order.cold_sandbox(claim)).await?;
        let name = sandbox.name();
        // That of a deleted claim of the same name is on its way out.
        if sandbox.is_deleting()
            || sandbox.owner(Kind::Claim).is_some_and(|(owner, uid)| owner == name && uid != claim.uid())
        {
            return Ok(Attempt::Later(format!("an earlier Sandbox named {name} is being deleted")));
        } else if !sandbox.is_controlled_by(claim) {
            let message = format!("a Sandbox named {name} exists, and is not this claim's");
            return Err(Fault::Refused(Cause::new(INVALID, message)));
        }
        self.announce(claim, &sandbox, memory).await
    }

    async fn take_inherited(&self, claim: &Object, order: &Order) -> Result<Option<Object>, Fault> {
        let World { api, settings, .. } = &*self.world;
        let mut candidates = spare::candidates(claim, &order.stock, settings).into_iter();
        for _ in 0..MOST_INHERITED_TRIES {
            let Some(seen) = candidates.find_map(|candidate| self.if_still_open(claim, &candidate)) else {
                break;
            };
            let found = match api.patch(Kind::Sandbox, &seen, order.inheritance(claim, &seen)).await {
                Err(Fault::Overtaken) => api.get(Kind::Sandbox, seen.namespace(), seen.name()).await?,
                taken => Some(taken?),
            };
            if let Some(sandbox) = found.filter(|sandbox| sandbox.is_controlled_by(claim)) {
                return Ok(Some(sandbox));
            }
        }
        Ok(None)
    }

    /// An inherited spare as it is now, unless another claim has it. A burst of claims takes them fast.
    fn if_still_open(&self, claim: &Object, candidate: &Object) -> Option<Object> {
        let latest = self.world.mirror.get(Kind::Sandbox, candidate.namespace(), candidate.name())?;
        let is_open = spare::inherited_by(&latest).is_some() || latest.is_controlled_by(claim);
        (latest.uid() == candidate.uid() && is_open).then_some(latest)
    }

    async fn take_leased(
        &self,
        claim: &Object,
        order: &Order,
        lease: &Lease,
        memory: &mut Memory,
    ) -> Result<Attempt, Fault> {
        let (world, namespace, name) = (&self.world, claim.namespace(), life::pod_of(lease));
        let patch = adoption(claim, &order.metadata, Some(&lease.id));
        let seen = world.mirror.get(Kind::Sandbox, namespace, name);
        if let Some(spare) = seen.filter(|seen| order.metadata.is_empty() && spare::can_be_shown(seen, lease))
        {
            // If the status alone is written, the lease still makes the Sandbox the claim's, and `follow` mends it.
            let adopt = world.api.patch(Kind::Sandbox, &spare, patch);
            return futures::join!(self.announce(claim, &spare, memory), adopt).0;
        }
        let found = match world.api.get(Kind::Sandbox, namespace, name).await? {
            None => world.make_spare(name, &order.stock).await?,
            found => found,
        };
        match found.filter(|sandbox| !sandbox.is_deleting()) {
            Some(own) if own.is_controlled_by(claim) => self.announce(claim, &own, memory).await,
            Some(spare) if spare::is_pooled(&spare) => {
                self.announce(claim, &world.api.patch(Kind::Sandbox, &spare, patch).await?, memory).await
            }
            _ => {
                world.leases.in_namespace(namespace).discard(&lease.id).await?;
                Ok(Attempt::Later(format!(
                    "pod {name} could not be given its Sandbox, so the claim takes another"
                )))
            }
        }
    }

    /// The write that names a Sandbox in a claim's status decides which one it has.
    async fn announce(
        &self,
        claim: &Object,
        sandbox: &Object,
        memory: &mut Memory,
    ) -> Result<Attempt, Fault> {
        memory.has_waited |= memory.waiting.take().is_some();
        self.show(claim, status::bound(claim, sandbox, None, now()), Some(sandbox), memory).await?;
        metrics::upstream::count_claim(claim, sandbox, memory.has_waited);
        Ok(Attempt::Bound)
    }
}
