//! The adapters' faults. They follow one another beside the others, and so fall together with any of those.

use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;
use nix::sys::signal::Signal;
use serde_json::Value;
use tokio::time::sleep;
use warmpod_tests::faults::Partition;

use crate::adapters::Fleet;
use crate::bed::Bed;
use crate::record::Standing;
use crate::schedule::{self, Blow, Harm, Kind};

const RESPITE: Duration = Duration::from_secs(2);

/// Goes on until each fault has struck and `others_done` is set.
pub async fn strike(bed: &Bed<'_>, fleet: &Fleet, seed: u64, others_done: &Cell<bool>) {
    for (dealt, blow) in schedule::adapter_blows(seed).enumerate() {
        if dealt >= schedule::adapter_faults().len() && others_done.get() {
            return;
        }
        println!("{:>5} s {:>47}{:?}", bed.now().as_secs(), "", blow.kind);
        deal(bed, fleet, blow).await;
        sleep(RESPITE).await;
    }
}

async fn deal(bed: &Bed<'_>, fleet: &Fleet, Blow { kind, span, choice }: Blow) {
    let Kind::Adapter(adapter, harm) = kind else { return delete_claimed_pod(bed, choice).await };
    let (what, pause, replicas) = ((kind, None), async { sleep(span).await }, fleet.replicas(adapter));
    fleet.assert_no_crash();
    let replica = replicas[choice % replicas.len()];
    match harm {
        Harm::KillOne | Harm::KillAll => {
            let victims = if harm == Harm::KillAll { replicas } else { vec![replica] };
            let kill = async { victims.iter().for_each(|victim| victim.process.kill()) };
            let start = async |()| drop(join_all(victims.iter().map(|victim| victim.process.start())).await);
            bed.inflict(what, kill, pause, start).await;
        }
        Harm::Pause => {
            let signal = async |signal| replica.process.signal(signal);
            bed.inflict(what, signal(Signal::SIGSTOP), pause, async |()| signal(Signal::SIGCONT).await).await;
        }
        Harm::CutFromCache | Harm::CutFromApiServer => {
            let link = if harm == Harm::CutFromCache { &replica.to_cache } else { &replica.to_api_server };
            let cut = async { Partition::from_port(link.address.port()) };
            bed.inflict(what, cut, pause, async |cut| drop(cut)).await;
        }
    }
}

async fn delete_claimed_pod(bed: &Bed<'_>, choice: usize) {
    let mut victim = None;
    bed.expect("a claim is Ready", async || {
        let record = bed.record();
        let kept = record.claims.iter().filter(|claim| claim.awaited && !claim.deleted);
        let looks = kept.filter_map(|claim| claim.looks.last());
        let ready = Vec::from_iter(looks.filter(|look| look.standing == Standing::Ready));
        victim = ready.get(choice % ready.len().max(1)).map(|look| look.sandbox.clone());
        victim.is_some()
    })
    .await;
    let pod = victim.expect("the wait has found one");
    bed.record().removed.insert(pod.clone());
    let path = format!("pods/{pod}");
    let delete = bed.stack.kubernetes.insist("DELETE", &path, Value::Null);
    bed.inflict((Kind::DeleteClaimedPod, Some(&pod)), delete, async {}, async |_| {}).await;
}
