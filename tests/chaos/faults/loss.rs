//! Loses the database under live leases, and follows the steps in docs/reliability.md.

use serde_json::Value;
use warmpod_tests::seconds;

use super::drills::settle;
use crate::bed::{Bed, name_of};
use crate::caller::Caller;
use crate::observer::read_ledger;
use crate::pools::{DRILL, HOOKED, PLAIN, WIDE};
use crate::schedule::Kind;

pub async fn lose_database(bed: &Bed<'_>, kind: Kind) {
    let (stack, mut caller) = (bed.stack, Caller::patient(bed).persisting(seconds(0)));
    caller.wait = seconds(3);
    settle(bed).await;
    let backup = if kind == Kind::Restored { Some(stack.back_up().await) } else { None };
    if backup.is_some() {
        // So that it is out of date, and its heartbeat shows a gap, as any real backup's would.
        tokio::time::sleep(seconds(3)).await;
    }
    // No backup knows these. They are never released, so their pods must outlast the recovery.
    let held =
        futures::future::join_all([PLAIN, HOOKED, WIDE].map(|pool| caller.acquire(pool, seconds(15)))).await;
    let lose = async {
        bed.kill("");
        read_ledger(bed).await;
        match &backup {
            Some(backup) => stack.restore(backup).await,
            None => stack.empty_database().await,
        }
    };
    let recover = async |()| {
        if backup.is_some() {
            stack.recover().await;
        }
        // The other pools wait out their maxDuration. Nobody holds these, so an operator may delete them.
        for pod in bed.pods(DRILL.name).await {
            bed.record().removed.insert(name_of(&pod).into());
            drop(stack.kubernetes.call("DELETE", &format!("pods/{}", name_of(&pod)), Value::Null).await);
        }
        bed.start("").await;
    };
    bed.inflict((kind, None), lose, async {}, recover).await;
    for mut held in held.into_iter().flatten() {
        held.visit().await;
    }
}
