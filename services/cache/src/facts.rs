//! Takes the other services' reports off the bus, and applies them in order.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tracing::Span;
use warmpod_bus::{Bus, Delivery, Report, set_aside};
use warmpod_model::{Fact, PodKey};
use warmpod_runtime::metrics::{self, Counter};
use warmpod_runtime::{span, telemetry};
use warmpod_store::{Error, PodFact, Reported, Result};

use crate::state::State;

/// How many disputed verdicts may wait.
const DISPUTED_BACKLOG: usize = 512;

static DROPPED: LazyLock<Counter> = LazyLock::new(|| {
    metrics::register(
        "verdicts_dropped",
        "Disputed verdicts that were dropped, as too many waited",
        Counter::default(),
    )
});

pub async fn fold(bus: &Bus, state: &State) -> ! {
    LazyLock::force(&DROPPED);
    let (disputed, backlog) = mpsc::channel(DISPUTED_BACKLOG);
    tokio::select! {
        never = follow(bus, state, &disputed) => never,
        never = apply_disputed(state, backlog) => never,
    }
}

/// A disputed verdict waits for its pool's lock and for a count of its pods, and a pool that is cut off sends thousands
/// a second. So they are applied apart, where they hold up no other fact. Any may be dropped: the evictor repeats it.
async fn apply_disputed(state: &State, mut backlog: mpsc::Receiver<PodFact>) -> ! {
    loop {
        let mut verdicts = Vec::new();
        backlog.recv_many(&mut verdicts, DISPUTED_BACKLOG).await;
        let began = Instant::now();
        if let Err(error) = state.apply(&verdicts).await {
            tracing::warn!(%error, "cannot apply disputed verdicts; the evictor will repeat them");
        }
        // However many come, they take a third of one connection's time at most.
        tokio::time::sleep((2 * began.elapsed()).min(Duration::from_secs(1))).await;
    }
}

async fn follow(bus: &Bus, state: &State, disputed: &mpsc::Sender<PodFact>) -> ! {
    let mut consumer = bus.consumer::<Report>("cache");
    loop {
        let batch = consumer.next().await;
        // Neighbouring reports of single pods share a transaction.
        let is_small = |delivery: &Delivery<Report>| matches!(&delivery.message, Report::Pods(facts) if facts.len() <= 2);
        for run in batch.deliveries.chunk_by(|a, b| is_small(a) && is_small(b)) {
            if insist(state, run, disputed).await.is_ok() {
                continue;
            }
            for delivery in run {
                if let Err(error) = insist(state, std::slice::from_ref(delivery), disputed).await {
                    set_aside(&error);
                }
            }
        }
        batch.ack().await;
    }
}

/// Waits out an outage. An error means that the data itself is at fault.
async fn insist(state: &State, run: &[Delivery<Report>], disputed: &mpsc::Sender<PodFact>) -> Result<()> {
    loop {
        match apply(state, run, disputed).await {
            Err(error @ Error::Unavailable(_)) => {
                tracing::warn!(%error, "cannot apply facts; will try again")
            }
            outcome => return outcome,
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn apply(state: &State, run: &[Delivery<Report>], disputed: &mpsc::Sender<PodFact>) -> Result<()> {
    let store = &state.store;
    let (mut facts, mut verdicts, mut spans) = (Vec::new(), Vec::new(), Vec::new());
    let mut tell = |pod: PodKey, fact: Fact, parent: &str| {
        // Most of a full report is no news. It comes without a trace, and gets none.
        let routine = parent.is_empty() && matches!(fact, Fact::Observed { .. });
        let span = if routine {
            Span::none()
        } else {
            span!(parent, "apply fact", pod = pod.name, fact = fact.name())
        };
        let about = PodFact { pod, fact, trace: telemetry::traceparent(&span) };
        if about.is_disputed() {
            verdicts.push(about)
        } else {
            facts.push(about)
        }
        spans.push(span);
    };
    for Delivery { message, trace } in run {
        match message {
            Report::Pods(pods) => pods.iter().for_each(|(pod, fact)| tell(pod.clone(), fact.clone(), trace)),
            Report::PodCensus { pool_uid, version, names } => {
                for pod in store.pods_except(pool_uid, names).await? {
                    tell(pod, Fact::Missing { version: *version }, trace);
                }
            }
            Report::Pool(pool) => {
                let is_news = store.put_pool(pool).await? == Reported::News;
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
    if !facts.is_empty() {
        state.apply(&facts).await?;
    }
    // After the observations that came with them.
    for verdict in verdicts {
        if disputed.try_send(verdict).is_err() {
            DROPPED.inc();
        }
    }
    Ok(())
}
