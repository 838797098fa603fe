//! One pool's loop: plan, then bring Kubernetes in line with the rows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use kube::Client;
use serde_json::Value;
use warmpod_model::mark::Mark;
use warmpod_model::status_pace::StatusPace;
use warmpod_model::{Fact, Pod, PodState, PoolState, backoff, explain, mark, plan};
use warmpod_runtime::workers::Job;
use warmpod_runtime::{kubernetes, span, telemetry};
use warmpod_store::{Planned, Store};

use crate::isolation::{Isolation, Standing, Terms};
use crate::pods::{PodWriter, new_pod};
use crate::pool_events::PoolEvents;
use crate::resource;
use crate::writes::{WRITE_PATIENCE, Write, Writes};

const REPLAN_EVERY: Duration = Duration::from_secs(5);
const WHILE_YIELDING: Duration = Duration::from_millis(50);
const LONGEST_YIELD: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(1);
const LIST_SERVICES_EVERY: Duration = Duration::from_secs(60);
/// A pool is read again and its budget written again this often, in case no watcher can tell of a change.
const CONFIRM_EVERY: Duration = Duration::from_secs(30);

pub struct Provisioner {
    store: Store,
    client: Client,
    writer: PodWriter,
    own_namespace: String,
    pub events: PoolEvents,
}

#[derive(Default)]
pub struct Memory {
    /// When the pool was last to be confirmed, and how soon after that it may be again.
    confirmed: Option<(Instant, Duration)>,
    /// For which generation the budget was last written, and when it is due again.
    budget: Option<(i64, Instant)>,
    /// The parsed template, by its revision.
    template: Option<(String, Arc<Value>)>,
    isolation: Isolation,
    writes: Writes,
    status_pace: StatusPace,
    services_listed_at: Option<Instant>,
    /// When a pod's Events may be read again.
    may_ask_at: Option<Instant>,
    sizes_itself: bool,
}

impl Job for Provisioner {
    type Key = String;
    type Memory = Memory;

    async fn step(&self, uid: &String, memory: &mut Memory, _: bool) -> Option<Duration> {
        self.reconcile(uid, memory).await.unwrap_or_else(|error| {
            tracing::warn!(pool_uid = uid, %error, "cannot reconcile a pool; will try again");
            Some(AFTER_FAILURE)
        })
    }

    async fn step_is_due(memory: &mut Memory) {
        memory.writes.plan_is_due().await
    }
}

impl Provisioner {
    pub fn new(writer: PodWriter, own_namespace: String) -> Provisioner {
        let (store, client) = (writer.store.clone(), writer.client.clone());
        let events = PoolEvents::start(store.clone(), client.clone());
        Provisioner { store, client, writer, own_namespace, events }
    }

    async fn reconcile(&self, uid: &str, memory: &mut Memory) -> anyhow::Result<Option<Duration>> {
        memory.writes.forget_old();

        // Labels and new pods would take the CPU of Postgres, and often of the cache, from the callers. But a pool
        // with `autoWarm` keeps few pods to spare, and counts on their replacements starting at once.
        let yielded = Instant::now();
        while !memory.sizes_itself && yielded.elapsed() < LONGEST_YIELD && self.store.is_in_burst(uid).await?
        {
            tokio::time::sleep(WHILE_YIELDING).await;
        }

        let began = Instant::now();
        let trace = || telemetry::traceparent(&span!("", "plan pool", pool_uid = uid));
        let Some(planned) = self.store.plan(uid, new_pod, trace).await? else {
            return Ok(None);
        };
        let planning_took = began.elapsed();
        let (state, pool) = (&planned.state, &planned.state.pool);
        memory.sizes_itself = state.sizes_itself();
        // First, since a drain may be about to evict them.
        self.mark_pods(state, memory);
        self.keep_isolation(state, memory).await;
        self.create_pods(&planned, memory).await?;
        if !pool.gone {
            self.events.note_conditions(pool, &planned.previous);
        }
        if self.confirm(&planned, memory).await {
            return Ok(Some(Duration::ZERO));
        }
        if pool.gone {
            return Ok((!state.pods.is_empty()).then_some(REPLAN_EVERY));
        }
        self.keep_budget(state, memory).await;
        self.keep_services(&planned, memory).await;
        self.ask_about_slow_pod(state, memory);
        let mut pause = planned.due.map_or(REPLAN_EVERY, |due| due.since(state.now).min(REPLAN_EVERY));
        if plan::is_wound_down(state) {
            resource::set_finalizer(&self.client, pool, false).await?;
        } else if let Some(status) = planned.unpublished_status {
            let wait = memory.status_pace.wait(pool, state.now);
            if wait.is_zero() {
                memory.status_pace.note_write(pool, state.now);
                resource::write_status(&self.client, pool).await?;
                self.store.mark_status_published(uid, status).await?;
            } else {
                pause = pause.min(wait);
            }
        }
        if !state.confirmed {
            pause = pause.min(AFTER_FAILURE);
        }
        // However many events come, planning takes a third of the time at most.
        tokio::time::sleep((2 * planning_took).min(AFTER_FAILURE)).await;
        Ok(Some(pause))
    }

    /// Returns whether the pool is to be planned again at once.
    async fn confirm(&self, planned: &Planned, memory: &mut Memory) -> bool {
        let state = &planned.state;
        let pause = match memory.confirmed {
            Some((_, soonest)) if !state.confirmed => soonest,
            _ if state.pool.deleting && !state.pool.gone => REPLAN_EVERY,
            _ => CONFIRM_EVERY,
        };
        if memory.confirmed.is_some_and(|(at, _)| at.elapsed() < pause) {
            return false;
        }
        let outcome = self.writer.confirm(planned).await;
        let soonest =
            match outcome.as_ref().map_err(|error| error.downcast_ref().and_then(kubernetes::Error::code)) {
                Ok(()) => Duration::ZERO,
                // As in a namespace that is no longer served.
                Err(Some(403)) => CONFIRM_EVERY,
                Err(_) => AFTER_FAILURE,
            };
        memory.confirmed = Some((Instant::now(), soonest));
        if let Err(error) = &outcome {
            tracing::warn!(pool = state.pool.name, %error, "cannot read a pool from the API server; will try again");
            if !state.confirmed && !state.pool.deleting {
                let message =
                    format!("no pod is started until the spec is checked with the API server: {error}");
                self.events.warn(&state.pool, "NotConfirmed", message);
            }
        }
        if planned.confirmation.recount.is_some() {
            memory.services_listed_at = None;
        }
        outcome.is_ok()
    }

    async fn keep_budget(&self, state: &PoolState, memory: &mut Memory) {
        let pool = &state.pool;
        let Some(spec) = pool.spec.as_ref().filter(|_| !pool.deleting && state.confirmed) else { return };
        if memory
            .budget
            .is_some_and(|(generation, due)| generation == pool.generation && Instant::now() < due)
        {
            return;
        }
        let outcome = self.writer.keep_budget(pool, !spec.drain_timeout.is_zero()).await;
        let pause = if outcome.is_ok() { CONFIRM_EVERY } else { REPLAN_EVERY };
        memory.budget = Some((pool.generation, Instant::now() + pause));
        if let Err(error) = outcome {
            tracing::warn!(pool = pool.name, %error, "cannot write a disruption budget; will try again");
            self.events.warn(pool, "BudgetRefused", format!("drains may not wait for its leases: {error}"));
        }
    }

    /// A pool that drops its agent keeps the policy, for the agent pods that are still held.
    async fn keep_isolation(&self, state: &PoolState, memory: &mut Memory) {
        let pool = &state.pool;
        let newest = pool.spec.as_ref().and_then(|spec| spec.agent.clone());
        let Some(agent) = newest.or_else(|| state.fallback.as_ref()?.spec.agent.clone()) else { return };
        let recycles =
            pool.spec.iter().any(|spec| spec.recycle.is_some()) || state.count(Pod::is_recycled) > 0;
        if state.confirmed
            && !pool.deleting
            && !pool.gone
            && memory
                .isolation
                .keep(&self.client, pool, &Terms { agent, recycles }, &self.own_namespace)
                .await
            && let Standing::Refused(cause) = &memory.isolation.standing
        {
            self.events.warn(pool, &cause.reason, cause.message.clone());
        }
    }

    async fn create_pods(&self, planned: &Planned, memory: &mut Memory) -> anyhow::Result<()> {
        let state = &planned.state;
        let is_due = |pod: &&Pod| {
            let abandoned = state.now.since(pod.created_at) >= WRITE_PATIENCE;
            pod.state == PodState::Requested
                && pod.draining.is_none()
                && !state.pool.gone
                && (abandoned || planned.requested.contains(&pod.name))
        };
        let avoid = Arc::<[String]>::from(backoff::nodes_to_avoid(state));
        for pod in state.pods.iter().filter(is_due) {
            if memory.writes.is_recent(&Write::Create(pod.name.clone())) {
                continue;
            }
            match &memory.isolation.standing {
                Standing::Unknown if pod.agent => continue,
                Standing::Refused(cause) if pod.agent => {
                    self.writer.record(pod, Fact::CreateRefused { cause: cause.clone() }).await;
                    continue;
                }
                _ => {}
            }
            // Without one, the pool has moved on, and the next plan retires the row.
            let Some(template) = self.template(pod, memory).await? else { continue };
            let create = || self.writer.clone().create(pod.clone(), template, avoid.clone());
            memory.writes.start(Write::Create(pod.name.clone()), || create().map(|()| true));
        }
        Ok(())
    }

    fn mark_pods(&self, state: &PoolState, memory: &mut Memory) {
        let guarded = state.pool.spec.as_ref().is_none_or(|spec| !spec.drain_timeout.is_zero());
        for pod in &state.pods {
            let Some(mark) = mark::due(pod, state.now) else { continue };
            // By the lease, since a recycled pod's next one may come at once.
            let subject = match &mark {
                Mark::Leased(lease) | Mark::Released(lease) => lease.clone(),
                Mark::InUse(_) | Mark::Free => pod.name.clone(),
            };
            let write = match mark {
                Mark::Free | Mark::Released(_) => Write::Unlabel(subject),
                _ if pod.cordoned_at.is_some() => Write::LabelAtOnce(subject),
                _ => Write::Label(subject),
            };
            memory.writes.start(write, || self.writer.clone().mark(pod.clone(), mark, guarded));
        }
    }

    fn ask_about_slow_pod(&self, state: &PoolState, memory: &mut Memory) {
        let Some((pod, rest)) = explain::pod_to_ask_about(state) else { return };
        if memory.may_ask_at.is_some_and(|due| Instant::now() < due) {
            return;
        }
        memory.writes.start(Write::Warning, || {
            memory.may_ask_at = Some(Instant::now() + rest);
            self.writer.clone().read_warning(pod.clone()).map(|()| true)
        });
    }

    async fn keep_services(&self, planned: &Planned, memory: &mut Memory) {
        let PoolState { pool, pods, .. } = &planned.state;
        for pod in pods.iter().filter(|pod| pod.needs_service()) {
            memory.writes.start(Write::Service(pod.name.clone()), || {
                self.writer.clone().write_service(pod.clone()).map(|()| true)
            });
        }
        for name in &planned.doomed {
            let collect =
                || self.writer.clone().collect(pool.namespace.clone(), pool.uid.clone(), name.clone());
            memory.writes.start(Write::Collect(name.clone()), || collect().map(|()| true));
        }
        let has_own = pool.spec.as_ref().is_some_and(|spec| spec.sharing.is_some() && spec.service.is_some());
        if has_own && memory.services_listed_at.is_none_or(|at| at.elapsed() >= LIST_SERVICES_EVERY) {
            memory.services_listed_at = Some(Instant::now());
            if let Err(error) = self.writer.adopt_services(pool).await {
                tracing::warn!(pool = pool.name, %error, "cannot list a pool's Services; will try again");
            }
        }
    }

    async fn template(&self, pod: &Pod, memory: &mut Memory) -> anyhow::Result<Option<Arc<Value>>> {
        if memory.template.as_ref().is_none_or(|(revision, _)| *revision != pod.revision) {
            let Some(text) = self.store.template(&pod.pool_uid, &pod.revision).await? else {
                return Ok(None);
            };
            memory.template = Some((pod.revision.clone(), Arc::new(serde_json::from_str(&text)?)));
        }
        Ok(memory.template.as_ref().map(|(_, template)| template.clone()))
    }
}
