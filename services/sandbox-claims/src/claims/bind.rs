//! Getting a claim its pod. With a warm one that takes an acquire and three writes: the Sandbox, its status,
//! and last the claim's status, since an SDK reads the Sandbox as soon as the claim is Ready.

use std::time::{Duration, Instant};

use warmpod_client::{Acquire, Lease, Reason};
use warmpod_model::Cause;
use warmpod_runtime::telemetry;

use super::memory::Memory;
use super::{Claims, IDLE};
use crate::api::Fault;
use crate::metrics;
use crate::object::{Kind, Object, has_fields};
use crate::rules::order::{Order, order};
use crate::rules::status::{self, Standing};
use crate::rules::{INVALID, INVALID_METADATA, life, sandbox};
use crate::world::{Source, now};

/// Most refusals end with an edit that a watch reports. This is for the rest.
const RECONSIDER: Duration = Duration::from_secs(30);

enum Attempt {
    Bound,
    /// No pod is free, and the pool's queue is the place to wait.
    Short(Box<Order>, String),
    /// The claims hold as many pods as the WarmPool's `lease.maxPerCaller` allows.
    AtMaxPerCaller(String),
    /// The WarmPool is so new that the cache has not heard of it.
    Early,
}

pub(super) fn request(claim: &Object, order: &Order, wait: Duration) -> Acquire {
    let mut request = Acquire::default().key(life::lease_key(claim)).wait(wait);
    (request.labels, request.annotations) =
        (order.metadata.labels.clone(), order.metadata.annotations.clone());
    request.wait_for_metadata = order.awaits_metadata;
    request
}

impl Claims {
    pub(super) async fn bind(&self, claim: &Object, memory: &mut Memory) -> Result<Duration, Fault> {
        memory.first_seen.get_or_insert_with(Instant::now);
        match self.attempt(claim, memory).await {
            Ok(Attempt::Bound) => Ok(IDLE),
            Ok(Attempt::Short(order, why)) => self.wait(claim, Some(&order), &why, memory).await,
            Ok(Attempt::AtMaxPerCaller(why)) => self.wait(claim, None, &why, memory).await,
            Ok(Attempt::Early) => self.wait(claim, None, "its WarmPool is being set up", memory).await,
            Err(Fault::Failed(error)) => {
                metrics::FAILURES.inc("claim");
                tracing::warn!(error, "cannot get a claim its pod; will try again");
                self.wait(claim, None, &error, memory).await
            }
            Err(Fault::Refused(cause)) => {
                telemetry::fail(&cause.reason);
                memory.waiting = None;
                self.show(claim, status::unbound(claim, &cause, now()), memory).await.map(|()| RECONSIDER)
            }
            Err(Fault::Overtaken) => Err(Fault::Overtaken),
        }
    }

    async fn attempt(&self, claim: &Object, memory: &mut Memory) -> Result<Attempt, Fault> {
        let (world, order) = (&self.world, self.prepare(claim).await?);
        let (client, pool) = (world.leases.in_namespace(claim.namespace()), order.supply.pool.name());
        if memory.held.is_none() {
            memory.held = match memory.waiting.as_mut().and_then(|waiting| waiting.granted()) {
                Some(lease) => Some(life::held(&lease)),
                None => self.past.lease_of(claim, pool, &client).await?,
            };
        }
        // A key is free again once its lease has ended, so asking by it could bring another pod.
        let lease = match &memory.held {
            Some((id, _)) => self.lease(claim, id).await?,
            None => match client.acquire(pool, request(claim, &order, Duration::ZERO)).await {
                Ok(lease) => Some(lease),
                Err(error) => {
                    return match error.reason {
                        Reason::PoolStarting | Reason::PoolUnhealthy | Reason::PoolAtMax => {
                            Ok(Attempt::Short(Box::new(order), error.message))
                        }
                        // A place in the queue would be refused too, so the claim's loop asks again.
                        Reason::CallerAtMax => Ok(Attempt::AtMaxPerCaller(error.message)),
                        Reason::InvalidArgument if order.awaits_metadata => {
                            Err(Fault::Refused(Cause::new(INVALID_METADATA, error.message)))
                        }
                        Reason::PoolInvalid => Err(Fault::Refused(Cause::new(INVALID, error.message))),
                        Reason::PoolNotFound => Ok(Attempt::Early),
                        _ => Err(error.into()),
                    };
                }
            },
        };
        memory.held = lease.as_ref().map(life::held).or(memory.held.take());
        let has_waited = memory.waiting.take().is_some();
        let standing = Standing::of(lease.as_ref());
        let name = memory.held.as_ref().map(|(_, pod)| pod.clone()).unwrap_or_default();
        let sandbox =
            self.sandbox(claim, &name, &order, lease.as_ref().filter(|_| !standing.is_finished)).await?;
        self.publish(claim, &name, sandbox.as_ref(), lease.as_ref(), &standing, memory).await?;
        if let Some(first_seen) = memory.first_seen.filter(|_| standing.is_ready) {
            metrics::READY_AFTER.observe(if has_waited { "cold" } else { "warm" }, first_seen.elapsed());
        }
        Ok(Attempt::Bound)
    }

    /// What to ask for, once its policy and its WarmPool exist. Usually that takes no call.
    async fn prepare(&self, claim: &Object) -> Result<Order, Fault> {
        let world = &self.world;
        let plan = |found: Option<(Object, Option<Object>)>| order(claim, found, &world.settings);
        let (namespace, pool) = (claim.namespace(), life::pool_of(claim));
        match plan(world.read_pool(Source::Mirror, namespace, pool).await?) {
            Ok(order) if world.has_supply(&order.supply) => return Ok(order),
            Err(cause) if has_fields(&claim["status"], &status::unbound(claim, &cause, now())) => {
                return Err(Fault::Refused(cause));
            }
            // An SDK gives up at a refusal, so a lagging watch must not cause one.
            _ => {}
        }
        let order = plan(world.read_pool(Source::Live, namespace, pool).await?).map_err(Fault::Refused)?;
        world.ensure_supply(&order.supply).await?;
        Ok(order)
    }

    /// The claim's Sandbox of this name. It is made if there is a live lease to make it for.
    async fn sandbox(
        &self,
        claim: &Object,
        name: &str,
        order: &Order,
        lease: Option<&Lease>,
    ) -> Result<Option<Object>, Fault> {
        let sandbox = match (self.world.mirror.get(Kind::Sandbox, claim.namespace(), name), lease) {
            (Some(sandbox), _) => sandbox,
            (None, Some(lease)) => {
                self.world.api.create(Kind::Sandbox, &sandbox::manifest(claim, order, lease)).await?
            }
            (None, None) => return Ok(None),
        };
        if !sandbox::belongs_to(&sandbox, claim) {
            let message =
                format!("a Sandbox named {name}, like the claim's pod, exists and is not this claim's");
            return Err(Fault::Refused(Cause::new(INVALID, message)));
        }
        Ok(Some(sandbox))
    }
}
