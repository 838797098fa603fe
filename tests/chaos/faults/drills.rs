//! Takes all of one part down, and tries what goes on without it. The checker knows what should.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;
use warmpod_client::v1::{Pod, lease, pod};
use warmpod_client::{Acquire, Reason};
use warmpod_tests::faults::{Crash, Partition};
use warmpod_tests::pools::{condition, manifest};
use warmpod_tests::{PATIENCE, seconds};

use crate::bed::{Bed, name_of};
use crate::caller::{Caller, Held};
use crate::pools::{self, DRILL, REJECTED};
use crate::record::{Drill, Fault, Sign};
use crate::schedule::{Kind, Part};

const TTL: Duration = seconds(60);
/// Of a lease that is to run out in an outage. Caches take a gap of 3 s in their heartbeat for one.
const SHORT_TTL: Duration = Duration::from_millis(3500);
/// Ample time to condemn a silent pod, with a `suspectGrace` of 1 s.
const BEYOND_GRACE: Duration = seconds(3);

type Signs = Vec<(Sign, bool)>;

/// Waits until the drill's pool is just one free pod, and both caches have checked the caller's rights.
pub async fn settle(bed: &Bed<'_>) {
    let is_free = |pod: &Pod| pod.state() == pod::State::Ready && pod.leases == 0 && !pod.draining;
    // It looks before it leases, or it would keep a spare pod from ever being idle.
    let settled = async || {
        for client in &bed.admin.clients {
            if !matches!(client.pods(Some(DRILL.name), false).await.as_deref(), Ok([pod]) if is_free(pod)) {
                return false;
            }
            let Ok(lease) = client.acquire(DRILL.name, Acquire::default().ttl(seconds(10))).await else {
                return false;
            };
            if client.release(&lease.id).await.is_err() {
                return false;
            }
        }
        true
    };
    assert!(bed.comes_true(settled).await, "pool {} does not recover from the faults so far", DRILL.name);
}

pub async fn outage(bed: &Bed<'_>, part: Part) {
    let caller = Caller::patient(bed);
    let signs = if matches!(part, Part::Cache | Part::Postgres) {
        without_leases(bed, &caller, part).await
    } else {
        let tries = async {
            let Some(held) = caller.acquire(DRILL, TTL).await else { return vec![(Sign::Granted, false)] };
            let mut signs = match part {
                Part::Prober => without_prober(bed, held).await,
                Part::Provisioner => without_provisioner(bed, held).await,
                Part::Evictor => without_evictor(bed, &caller, held).await,
                Part::Nats | Part::ApiServer => without_evidence(bed, &caller, held).await,
                _ => {
                    held.release().await;
                    Vec::new()
                }
            };
            signs.push((Sign::Granted, true));
            signs
        };
        while_down(bed, part, tries).await.1
    };
    bed.record().drills.push(Drill { part, seen: signs.into_iter().collect() });
}

async fn while_down(bed: &Bed<'_>, part: Part, tries: impl Future<Output = Signs>) -> (Fault, Signs) {
    let (what, name, nats) = ((Kind::Outage(part), None), part.name(), &bed.stack.nats);
    match part {
        Part::Postgres => {
            let postgres = bed.stack.postgres();
            bed.inflict(what, postgres.crash(), tries, async |()| postgres.revive().await).await
        }
        Part::ApiServer => bed.inflict(what, Crash::of("apiserver"), tries, Crash::end).await,
        Part::Nats => bed.inflict(what, async { nats.kill() }, tries, async |()| nats.start().await).await,
        _ => bed.inflict(what, async { bed.kill(&name) }, tries, async |()| bed.start(&name).await).await,
    }
}

async fn without_prober(bed: &Bed<'_>, held: Held<'_>) -> Signs {
    let old = held.tenure.pod.clone();
    held.discard().await;
    let is_new = |pod: &Value| name_of(pod) != old && condition(&pod["status"], "Ready")["status"] == "True";
    let refilled = bed.comes_true(async || bed.pods(DRILL.name).await.iter().any(is_new)).await;
    let mut brief = Caller::patient(bed).persisting(Duration::ZERO);
    brief.wait = seconds(1);
    let granted = brief.acquire(DRILL, SHORT_TTL).await.is_some();
    vec![(Sign::Refilled, refilled), (Sign::NewPodGranted, granted)]
}

async fn without_provisioner(bed: &Bed<'_>, held: Held<'_>) -> Signs {
    let old = held.tenure.pod.clone();
    held.discard().await;
    let deleted = bed.comes_true(async || !bed.stack.kubernetes.keeps(&old).await).await;
    sleep(seconds(1)).await;
    let refilled = bed.pods(DRILL.name).await.iter().any(|pod| name_of(pod) != old);
    vec![(Sign::RetiredPodDeleted, deleted), (Sign::Refilled, refilled)]
}

async fn without_evictor<'a>(bed: &Bed<'_>, caller: &'a Caller<'a>, held: Held<'_>) -> Signs {
    let (kubernetes, suspect) = (&bed.stack.kubernetes, held.tenure.pod.clone());
    let rejected = format!("{REJECTED}-{}", bed.now().as_millis());
    kubernetes.create("warmpools", manifest(&rejected, pools::rejected())).await;
    let mut signs = Vec::new();
    if held.report().await
        && let Some(next) = caller.acquire(DRILL, TTL).await
    {
        signs.push((Sign::SuspectGranted, next.tenure.pod == suspect));
        next.release().await;
    }
    held.discard().await;
    // Its max is 1, and nobody deletes the first pod.
    signs.push((
        Sign::RejectedPodReplaced,
        bed.comes_true(async || bed.pods(&rejected).await.len() > 1).await,
    ));
    sleep(seconds(1)).await;
    signs.push((Sign::RetiredPodDeleted, !kubernetes.keeps(&suspect).await));
    kubernetes.delete(&format!("warmpools/{rejected}")).await;
    signs
}

/// Without NATS or the API server, a free pod falls silent.
async fn without_evidence(bed: &Bed<'_>, caller: &Caller<'_>, held: Held<'_>) -> Signs {
    let (name, ip) = (held.tenure.pod.clone(), held.ip().to_owned());
    let tries = async {
        let reported = held.report().await;
        held.release().await;
        sleep(BEYOND_GRACE).await;
        let pods = caller.call(async |client| client.pods(Some(DRILL.name), true).await).await.ok()?;
        let state = pods.iter().find(|pod| pod.name == name && reported)?.state();
        Some((Sign::SuspectCondemned, state > pod::State::Suspect))
    };
    let cut = async { Partition::from_pod(&ip) };
    Vec::from_iter(bed.inflict((Kind::CutPod, Some(&name)), cut, tries, async |cut| drop(cut)).await.1)
}

/// Without the caches or Postgres, a lease cannot be renewed until after its expiry.
async fn without_leases<'a>(bed: &Bed<'_>, caller: &'a Caller<'a>, part: Part) -> Signs {
    let Some(mut held) = caller.acquire(DRILL, SHORT_TTL).await else { return Vec::new() };
    let tries = async {
        let expired = sleep(SHORT_TTL);
        let sign = if part == Part::Cache {
            (Sign::FactsQueued, facts_queue_up(bed, &held.tenure.pod).await)
        } else {
            let call = async |replica: usize| {
                let reply =
                    bed.admin.clients[replica].acquire(DRILL.name, Acquire::default().wait(PATIENCE)).await;
                reply.is_err_and(|error| error.reason == Reason::StoreUnavailable)
            };
            (Sign::CallsUnavailable, call(0).await && call(1).await)
        };
        expired.await;
        vec![sign, (Sign::HeldPodAnswered, bed.comes_true(async || held.visit().await).await)]
    };
    let (fault, mut signs) = while_down(bed, part, tries).await;
    // The first look waits for a cache to answer, and the second comes after it has looked for expiries.
    held.get().await;
    sleep(Duration::from_millis(700)).await;
    if let Some(lease) = held.get().await {
        let is_owed_grace = fault.struck < held.tenure.until && bed.now() < fault.lifted + SHORT_TTL;
        signs.push((Sign::ExpiredWithoutGrace, is_owed_grace && lease.state() != lease::State::Active));
    }
    held.release().await;
    signs
}

async fn facts_queue_up(bed: &Bed<'_>, pod: &str) -> bool {
    let queued = async || {
        let report: Value = serde_json::from_str(&bed.stack.nats.admin("jsz?streams=true").await?).ok()?;
        let streams = report["account_details"][0]["stream_detail"].as_array()?;
        streams.iter().find(|stream| stream["name"] == "WARMPOD_FACTS")?["state"]["messages"].as_u64()
    };
    let before = queued().await.unwrap_or_default();
    let touch =
        json!({"metadata": {"annotations": {"example.com/touched": bed.now().as_millis().to_string()}}});
    bed.stack.kubernetes.patch(&format!("pods/{pod}"), touch).await;
    bed.comes_true(async || queued().await > Some(before)).await
}

/// The checker will see whether the pod was deleted under its holder.
pub async fn silence_holder(bed: &Bed<'_>) {
    settle(bed).await;
    let caller = Caller::patient(bed);
    let mut held = caller.acquire(DRILL, TTL).await.expect("a settled pool grants");
    let (name, ip) = (held.tenure.pod.clone(), held.ip().to_owned());
    let hold = async {
        held.report().await;
        sleep(BEYOND_GRACE).await;
        held.get().await;
    };
    let cut = async { Partition::from_pod(&ip) };
    bed.inflict((Kind::SilenceHolder, Some(&name)), cut, hold, async |cut| drop(cut)).await;
    held.release().await;
}
