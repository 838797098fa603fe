//! Takes the other services' reports off the bus, and applies them in order.

use std::time::Duration;

use tracing::Span;
use warmpod_bus::{Bus, Delivery, Report, set_aside};
use warmpod_model::{Fact, PodKey};
use warmpod_runtime::{span, telemetry};
use warmpod_store::{Error, PodFact, Result};

use crate::state::State;

pub async fn fold(bus: &Bus, state: &State) -> ! {
    let mut consumer = bus.consumer::<Report>("cache");
    loop {
        let batch = consumer.next().await;
        // Neighbouring reports of single pods share a transaction.
        let is_small = |delivery: &Delivery<Report>| matches!(&delivery.message, Report::Pods(facts) if facts.len() <= 2);
        for run in batch.deliveries.chunk_by(|a, b| is_small(a) && is_small(b)) {
            if insist(state, run).await.is_ok() {
                continue;
            }
            for delivery in run {
                if let Err(error) = insist(state, std::slice::from_ref(delivery)).await {
                    set_aside(&error);
                }
            }
        }
        batch.ack().await;
    }
}

/// Waits out an outage. An error means that the data itself is at fault.
async fn insist(state: &State, run: &[Delivery<Report>]) -> Result<()> {
    loop {
        match apply(state, run).await {
            Err(error @ Error::Unavailable(_)) => {
                tracing::warn!(%error, "cannot apply facts; will try again")
            }
            outcome => return outcome,
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn apply(state: &State, run: &[Delivery<Report>]) -> Result<()> {
    let store = &state.store;
    let (mut pod_fact, mut spans) = (Vec::new(), Vec::new());
    let mut tell = |pod: PodKey, fact: Fact, parent: &str| {
        // Most of a full report is no news. It comes without a trace, and gets none.
        let routine = parent.is_empty() && matches!(fact, Fact::Observed { .. });
        let span = if routine {
            Span::none()
        } else {
            span!(parent, "apply fact", pod = pod.name, fact = fact.name())
        };
        pod_fact.push(PodFact { pod, fact, trace: telemetry::traceparent(&span) });
        spans.push(span);
    };
    for Delivery { message, trace } in run {
        match message {
            Report::Pods(facts) => {
                facts.iter().for_each(|(pod, fact)| tell(pod.clone(), fact.clone(), trace))
            }
            Report::PodCensus { pool_uid, version, names } => {
                for pod in store.pods_except(pool_uid, names).await? {
                    tell(pod, Fact::Missing { version: *version }, trace);
                }
            }
            Report::Pool(pool) => {
                let is_news = store.put_pool(pool).await?;
                // The provisioner looks at a changed pool anyway, and puts the finalizer back when it does.
                if !is_news && pool.unprotected && pool.spec.is_ok() {
                    store.ask_recount(std::slice::from_ref(&pool.uid), None).await?;
                    state.outbox.demand(&pool.uid);
                }
                if is_news {
                    span!(trace, "apply pool", namespace = pool.namespace, pool = pool.name).in_scope(|| {
                        tracing::info!(
                            generation = pool.generation,
                            deleting = pool.deleting,
                            "a pool changed"
                        );
                        state.outbox.demand(&pool.uid);
                    });
                }
            }
            Report::PoolCensus { scope, version, uids, relisted } => {
                let mut changed = store.keep_pools(scope, *version, uids).await?;
                if *relisted {
                    changed.extend(store.ask_recount(uids, Some(scope)).await?);
                }
                changed.iter().for_each(|uid| state.outbox.demand(uid));
            }
            Report::View { scope, at } => store.record_view(scope, *at).await?,
        }
    }
    if pod_fact.is_empty() { Ok(()) } else { state.apply(&pod_fact).await }
}
