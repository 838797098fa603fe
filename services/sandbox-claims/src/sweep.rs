//! Compares the adapter's leases with the Sandboxes. That finds pods that are silent or draining, with one list for a
//! namespace instead of a stream for each claim. It also frees what a crash, a race or a lost database left behind, so
//! a claim needs no finalizer.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use warmpod_runtime::workers::Workers;

use crate::api::Fault;
use crate::metrics;
use crate::object::{Kind, Object, text};
use crate::rules::keys::{CLAIM_UID, LEASE};
use crate::rules::notices::Notices;
use crate::rules::{READY_REASONS, life, strays};
use crate::sandboxes::{SandboxKey, Sandboxes};
use crate::world::World;

const PERIOD: Duration = Duration::from_secs(2);
const NAMESPACES_AT_ONCE: usize = 4;

/// Of each namespace, the pods for which the last sweep saw no use.
type Strays = HashMap<String, HashSet<String>>;

pub async fn run(world: Arc<World>, sandboxes: Arc<Workers<Sandboxes>>) -> ! {
    let mut strays = Strays::new();
    loop {
        let (began, all) = (Instant::now(), world.mirror.all(Kind::Claim));
        count(&all);
        metrics::upstream::refresh(&world.mirror);
        // A WarmPool stays for as long as it has a lease.
        let warm_pools = world.mirror.all(Kind::WarmPool);
        let namespaces = BTreeSet::from_iter(warm_pools.iter().map(|it| it.namespace().to_owned()));
        let sweeps = stream::iter(namespaces).map(|namespace| {
            let (world, sandboxes, earlier) =
                (&world, &sandboxes, strays.remove(&namespace).unwrap_or_default());
            async move { (sweep(world, sandboxes, &namespace, earlier).await, namespace) }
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
    workers: &Arc<Workers<Sandboxes>>,
    namespace: &str,
    earlier: HashSet<String>,
) -> Result<HashSet<String>, Fault> {
    let client = world.leases.in_namespace(namespace);
    let leases = client.leases(None, false).await?;
    let by_pod: HashMap<&str, _> = leases.iter().map(|lease| (life::pod_of(lease), lease)).collect();
    for sandbox in
        world.mirror.within(Kind::Sandbox, namespace).iter().filter(|it| !it.annotation(LEASE).is_empty())
    {
        let shown = Notices::shown_by(sandbox);
        let has_ended = || shown.silent.is_some() || shown.draining.is_some();
        if by_pod.get(sandbox.name()).map_or_else(has_ended, |lease| Notices::of(lease) != shown) {
            workers.wake(SandboxKey { namespace: namespace.into(), name: sandbox.name().into() });
        }
    }

    // By its label, a pod is found even if the database has lost its lease.
    let mut pods = [Kind::Pod, Kind::PoolPod].map(|kind| world.mirror.within(kind, namespace)).concat();
    pods.retain(|pod| {
        pod.owner(Kind::WarmPool).is_some() && !pod.label(CLAIM_UID).is_empty() && !pod.is_deleting()
    });
    let pods: HashMap<&str, &Object> = pods.iter().map(|pod| (pod.name(), pod)).collect();
    let mut claimed: HashMap<&str, &str> =
        pods.iter().map(|(name, pod)| (*name, pod.label(CLAIM_UID))).collect();
    claimed.extend(leases.iter().filter_map(|lease| Some((life::pod_of(lease), life::claim_of(lease)?))));
    let claims = world.mirror.within(Kind::Claim, namespace);
    let by_uid: HashMap<&str, &Object> = claims.iter().map(|claim| (claim.uid(), claim)).collect();
    claimed.retain(|pod, uid| {
        !strays::is_wanted(
            pod,
            by_uid.get(uid).copied(),
            world.mirror.get(Kind::Sandbox, namespace, pod).as_ref(),
        )
    });

    // The mirror may lag. But a claim is older than its lease, so a list that is newer than both is proof.
    let twice = Vec::from_iter(claimed.iter().filter(|(pod, _)| earlier.contains(**pod)));
    let names =
        if twice.is_empty() { HashMap::new() } else { world.api.names(Kind::Claim, namespace).await? };
    for (&pod, &uid) in twice {
        let claim = world.api.get(Kind::Claim, namespace, names.get(uid).map_or("", String::as_str)).await?;
        let sandbox = world.api.get(Kind::Sandbox, namespace, pod).await?;
        if strays::is_wanted(pod, claim.as_ref().filter(|claim| claim.uid() == uid), sandbox.as_ref()) {
            continue;
        }
        match (by_pod.get(pod), pods.get(pod)) {
            (Some(lease), _) => drop(client.discard(&lease.id).await?),
            (None, Some(seen)) => world.delete_pod(seen).await?,
            (None, None) => {}
        }
        tracing::info!(namespace, pod, "gave up a pod that no claim holds");
    }
    Ok(claimed.into_keys().map(String::from).collect())
}

fn count(claims: &[Object]) {
    for reason in READY_REASONS {
        let count = claims.iter().filter(|claim| text(&claim.condition("Ready")["reason"]) == reason).count();
        metrics::CLAIMS.get_or_create(&vec![("reason", reason.into())]).set(count as f64);
    }
}
