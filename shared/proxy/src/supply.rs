//! Acquiring, renewing and releasing a pool's leases, away from the calls.

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::Instrument;
use warmpod_client::{Acquire, Lease, Reason};
use warmpod_runtime::{metrics, span};

use crate::Error;
use crate::pool::{Pool, stopping};
use crate::rules::{MOMENT, Shape, is_worth_waiting};
use crate::shared::Shared;
use crate::tenancy::{Tenancy, ttl};

const SECOND: Duration = Duration::from_secs(1);
/// An acquire lasts this long whatever becomes of its caller, so that a retry finds the pod warm.
const WAIT: Duration = Duration::from_secs(60);
const AFTER_FAILURE: Duration = Duration::from_millis(250);
/// A caller who has waited this long may come to need an explanation.
const EXPLAIN_AFTER: Duration = Duration::from_millis(100);
const REMEMBER_FOR: Duration = Duration::from_secs(10);

pub static LEASES: LazyLock<metrics::Gauge> = LazyLock::new(|| {
    metrics::register("proxy_leases", "Leases held, busy or idle", metrics::Gauge::default())
});

/// Runs for as long as the pool is in use.
pub async fn run(shared: Arc<Shared>, pool: Arc<Pool>) {
    let mut acquires = JoinSet::new();
    if shared.closing.run_until_cancelled(supply(&shared, &pool, &mut acquires)).await.is_some() {
        return;
    }
    pool.refuse_all(&stopping());
    if pool.stock.lock().acquiring > 0 {
        acquires.shutdown().await;
        // An acquire may have been granted just as it was cancelled.
        sleep(AFTER_FAILURE).await;
        for lease in pool.client.leases(Some(&pool.name), false).await.unwrap_or_default() {
            if lease.key.starts_with(&shared.key_prefix) {
                release(&pool, &lease.id, Instant::now()).await;
            }
        }
    }
}

async fn supply(shared: &Arc<Shared>, pool: &Arc<Pool>, acquires: &mut JoinSet<()>) {
    let (mut surveyed, mut explained) = (None::<Instant>, None::<Instant>);
    let is_due = |last: Option<Instant>, every| last.is_none_or(|last| last.elapsed() >= every);
    let (mut pause, mut is_short) = (SECOND, false);
    loop {
        let _ = timeout(pause, pool.wake.notified()).await;
        while acquires.try_join_next().is_some() {}
        let waits = !pool.stock.lock().waiters.is_empty();
        if waits && is_due(surveyed, SECOND) {
            is_short = survey(pool).await;
            surveyed = Some(Instant::now());
        }
        if waits && pool.stock.lock().shape == Shape::SingleUse {
            pool.refuse_all(&not_shared(pool));
        }
        {
            let (now, mut stock) = (Instant::now(), pool.stock.lock());
            stock.idle.retain(|(tenancy, since)| pool.keeps(tenancy, now, *since));
            stock.waiters.retain(|(waiter, _)| !waiter.is_closed());
            if stock.waiters.is_empty() && stock.acquiring == 0 {
                stock.shortage = None;
            }
            let missing = if waits { stock.missing() } else { 0 };
            stock.acquiring += missing;
            for _ in 0..missing {
                let span = span!(&stock.trace, "lease", pool = pool.name);
                acquires.spawn(acquire(shared.clone(), pool.clone()).instrument(span));
            }
            let is_long = stock.waiters.front().is_some_and(|(_, since)| now - *since >= EXPLAIN_AFTER);
            // An acquire that is only slow needs no explanation, and asking for one would take a second slot.
            let is_stuck = is_long && (is_short || stock.acquiring == 0);
            if is_stuck && stock.shape != Shape::SingleUse && is_due(explained, SECOND) {
                acquires.spawn(explain(shared.clone(), pool.clone()));
                explained = Some(now);
            }
            let is_urgent = !stock.waiters.is_empty() || stock.held.iter().any(|held| held.standing().wanted);
            pause = if is_urgent { MOMENT } else { (shared.settings.lease_idle / 2).clamp(MOMENT, SECOND) };
        }
        if acquires.is_empty() && unlist_if_unused(shared, pool, is_due(surveyed, REMEMBER_FOR)) {
            return;
        }
    }
}

fn unlist_if_unused(shared: &Shared, pool: &Pool, is_old: bool) -> bool {
    let is_unused = || {
        let stock = pool.stock.lock();
        stock.held.is_empty() && stock.waiters.is_empty() && (is_old || stock.shape == Shape::Unknown)
    };
    if !is_unused() {
        return false;
    }
    let (mut pools, namespace) = (shared.pools.write(), pool.client.namespace());
    let Some(neighbours) = pools.get_mut(namespace).filter(|_| is_unused()) else { return false };
    neighbours.remove(&pool.name);
    if neighbours.is_empty() {
        pools.remove(namespace);
    }
    true
}

/// Learns the pool's shape, since an acquire on a single-use pool would cost a pod. If that fails, so will the
/// acquire, and say why. Returns whether the pool may be short of pods.
async fn survey(pool: &Pool) -> bool {
    let Ok(pools) = pool.client.pools_without_usage().await else { return true };
    let found = pools.iter().find(|other| other.name == pool.name);
    pool.stock.lock().shape = found.map_or(Shape::Unknown, |found| Shape::of(found.slots, found.max));
    found.is_none_or(|found| found.ready == 0 || found.waiting > 0)
}

fn not_shared(pool: &Pool) -> Error {
    Error::NotShared(format!(
        "pool {} is single-use, and only a pool with `sharing` takes calls by name; acquire a lease and name that",
        pool.name
    ))
}

async fn ask(shared: &Shared, pool: &Pool, wait: Duration) -> Result<Lease, warmpod_client::Error> {
    let key = format!("{}{:016x}", shared.key_prefix, rand::random::<u64>());
    pool.client.acquire(&pool.name, Acquire::default().key(key).wait(wait)).await
}

async fn acquire(shared: Arc<Shared>, pool: Arc<Pool>) {
    let began = Instant::now();
    match ask(&shared, &pool, WAIT).await {
        Ok(lease) => admit(shared, &pool, lease),
        Err(error) => {
            if note(&pool, error) {
                sleep_until(began + AFTER_FAILURE).await;
            }
        }
    }
    // Only now: a caller who is about to be served must not count as fresh demand.
    pool.stock.lock().acquiring -= 1;
    pool.wake.notify_one();
}

/// A waiting acquire says nothing until its end. One that does not wait is told the cause at once.
async fn explain(shared: Arc<Shared>, pool: Arc<Pool>) {
    match ask(&shared, &pool, Duration::ZERO).await {
        Ok(lease) => admit(shared, &pool, lease),
        Err(error) => drop(note(&pool, error)),
    }
}

/// Returns whether the callers go on waiting.
fn note(pool: &Pool, error: warmpod_client::Error) -> bool {
    let mut stock = pool.stock.lock();
    let usable = stock.held.iter().filter(|held| held.standing().is_usable(Instant::now())).count();
    if is_worth_waiting(error.reason, usable) {
        stock.shortage = Some(error);
        return true;
    }
    drop(stock);
    pool.refuse_all(&Error::of_own_call(error, "lease from the pool"));
    false
}

fn admit(shared: Arc<Shared>, pool: &Arc<Pool>, lease: Lease) {
    let tenancy = Arc::new(Tenancy::new(lease, true, shared.settings));
    {
        let mut stock = pool.stock.lock();
        stock.held.push(tenancy.clone());
        stock.shortage = None;
    }
    shared.tasks.spawn(keep(shared.clone(), pool.clone(), tenancy.clone()));
    if tenancy.lease.shared {
        pool.offer(tenancy, Instant::now());
    } else {
        pool.stock.lock().shape = Shape::SingleUse;
        pool.refuse_all(&not_shared(pool));
        tenancy.given_back.notify_one();
    }
}

/// A lease's life, from its grant to its release.
async fn keep(shared: Arc<Shared>, pool: Arc<Pool>, tenancy: Arc<Tenancy>) {
    LEASES.inc();
    let live = async {
        tokio::select! {
            never = tenancy.follow(&pool.client, &shared.watches, || pool.wake.notify_one()) => match never {},
            never = renew(&pool, &tenancy) => match never {},
            () = report_until_given_back(&pool, &tenancy) => {}
        }
    };
    shared.closing.run_until_cancelled(live).await;
    if !tenancy.standing().ended {
        release(&pool, &tenancy.lease.id, tenancy.standing().sure_until).await;
    }
    pool.stock.lock().held.retain(|other| !Arc::ptr_eq(other, &tenancy));
    pool.wake.notify_one();
    LEASES.dec();
}

/// A report needs a live lease, so it goes before the release.
async fn report_until_given_back(pool: &Pool, tenancy: &Tenancy) {
    let mut complaints = tenancy.complaint.subscribe();
    let complaint = tokio::select! {
        biased;
        complaint = complaints.wait_for(Option::is_some) => complaint.ok().and_then(|it| it.clone()),
        () = tenancy.given_back.notified() => return,
    };
    if let Err(error) = pool.client.report(&tenancy.lease.id, &complaint.unwrap_or_default()).await {
        tracing::debug!(%error, "cannot report a pod");
    }
    tenancy.given_back.notified().await;
}

async fn renew(pool: &Pool, tenancy: &Tenancy) -> Infallible {
    let (lease, granted) = (&tenancy.lease, tenancy.standing().granted);
    let life =
        lease.max_expires_at.zip(lease.created_at).map_or(0, |(end, start)| end.seconds - start.seconds);
    // Well before `maxDuration`: an expiry would end a call's claim to its slot, and may drain the pod.
    let old_at = granted + Duration::from_secs(life.unsigned_abs()) / 2;
    let mut pause = ttl(lease) / 3;
    loop {
        sleep(pause).await;
        let asked = Instant::now();
        pause = ttl(lease) / 3;
        match pool.client.renew(&lease.id, None).await {
            Ok(_) => tenancy
                .change(|it| (it.sure_until, it.spent) = (asked + ttl(lease), it.spent || asked >= old_at)),
            Err(error) if matches!(error.reason, Reason::LeaseEnded | Reason::LeaseNotFound) => {
                tenancy.change(|it| it.ended = true);
            }
            Err(error) => {
                tracing::warn!(%error, pool = pool.name, "cannot renew a lease");
                pause = pause.min(SECOND);
            }
        }
    }
}

async fn release(pool: &Pool, id: &str, retry_until: Instant) {
    while let Err(error) = pool.client.release(id).await {
        if !error.reason.is_passing() || Instant::now() >= retry_until {
            return tracing::warn!(%error, pool = pool.name, "leaving a lease to expire");
        }
        sleep(SECOND).await;
    }
}
