//! Compares the adapter's leases with the claims. That finds pods that are lost or silent, with one list for
//! a namespace instead of a stream for each claim. It also frees what a crash, a race or a deletion during an
//! outage left behind, so a claim needs no finalizer.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use warmpod_runtime::workers::Workers;

use crate::api::Fault;
use crate::claims::{ClaimKey, Claims};
use crate::metrics;
use crate::object::{Kind, Object, text};
use crate::rules::READY_REASONS;
use crate::rules::finding::{Finding, compare};
use crate::rules::life;
use crate::world::World;

const PERIOD: Duration = Duration::from_secs(2);
const NAMESPACES_AT_ONCE: usize = 4;

/// Of each namespace, the leases for which the last sweep saw no claim.
type Strays = HashMap<String, HashSet<String>>;

pub async fn run(world: Arc<World>, claims: Arc<Workers<Claims>>) -> ! {
    let mut strays = Strays::new();
    loop {
        let (began, all) = (Instant::now(), world.mirror.all(Kind::Claim));
        count(&all);
        // A WarmPool stays for as long as it has a lease.
        let warm_pools = world.mirror.all(Kind::WarmPool);
        let namespaces =
            BTreeSet::from_iter(all.iter().chain(&warm_pools).map(|it| it.namespace().to_owned()));
        let sweeps = stream::iter(namespaces).map(|namespace| {
            let (world, claims, earlier) = (&world, &claims, strays.remove(&namespace).unwrap_or_default());
            async move { (sweep(world, claims, &namespace, earlier).await, namespace) }
        });
        let outcomes: Vec<_> = sweeps.buffer_unordered(NAMESPACES_AT_ONCE).collect().await;
        strays.clear();
        for (outcome, namespace) in outcomes {
            match outcome {
                Ok(found) => drop(strays.insert(namespace, found)),
                Err(error) => {
                    metrics::FAILURES.inc("sweep");
                    tracing::warn!(namespace, ?error, "cannot compare leases with claims; will try again");
                }
            }
        }
        // With very many leases it slows down, so as not to load the cache.
        tokio::time::sleep((began.elapsed() * 4).clamp(PERIOD, PERIOD * 5)).await;
    }
}

async fn sweep(
    world: &World,
    workers: &Arc<Workers<Claims>>,
    namespace: &str,
    earlier: HashSet<String>,
) -> Result<HashSet<String>, Fault> {
    let client = world.leases.in_namespace(namespace);
    let leases = client.leases(None, false).await?;
    let claims = world.mirror.within(Kind::Claim, namespace);
    let by_uid: HashMap<&str, &Object> = claims.iter().map(|claim| (claim.uid(), claim)).collect();
    let (mut in_step, mut strays, mut unwanted) = (HashSet::new(), Vec::new(), Vec::new());
    for lease in &leases {
        let Some(uid) = life::claim_of(lease) else { continue };
        match by_uid.get(uid).map(|claim| (claim, compare(claim, lease))) {
            None => strays.push((uid, lease)),
            Some((_, Finding::Unwanted)) => unwanted.push(lease),
            Some((_, Finding::InStep)) => drop(in_step.insert(uid)),
            Some((claim, Finding::News)) => workers.wake(ClaimKey::of(claim)),
        }
    }
    for claim in &claims {
        if life::stage(claim) == life::Stage::Bound && !in_step.contains(claim.uid()) {
            workers.wake(ClaimKey::of(claim));
        }
    }
    // The mirror may lag. But a claim is older than its lease, so a list that is newer than both is proof.
    if strays.iter().any(|(_, lease)| earlier.contains(&lease.id)) {
        let present = world.api.uids(Kind::Claim, namespace).await?;
        unwanted.extend(strays.iter().filter(|(uid, _)| !present.contains(*uid)).map(|(_, lease)| *lease));
    }
    for lease in unwanted {
        client.release(&lease.id).await?;
        tracing::info!(namespace, lease = lease.id, "released a lease that no claim holds");
    }
    Ok(strays.iter().map(|(_, lease)| lease.id.clone()).collect())
}

fn count(claims: &[Object]) {
    for reason in READY_REASONS {
        let count = claims.iter().filter(|claim| text(&claim.condition("Ready")["reason"]) == reason).count();
        metrics::CLAIMS.get_or_create(&vec![("reason", reason.into())]).set(count as f64);
    }
}
