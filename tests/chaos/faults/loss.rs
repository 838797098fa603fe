//! Takes the database back in time under live leases.

use futures::future::join_all;
use serde_json::Value;
use warmpod_tests::seconds;

use super::drills::settle;
use crate::bed::{Bed, name_of};
use crate::caller::Caller;
use crate::observer::read_database;
use crate::pools::{DRILL, HOOKED, PLAIN, RECYCLED, RESET_DRILL, WIDE};
use crate::schedule::{Kind, Loss};

pub async fn lose_database(bed: &Bed<'_>, loss: Loss) {
    let (stack, postgres) = (bed.stack, bed.stack.postgres());
    let stops_services = matches!(loss, Loss::Emptied | Loss::Recovered | Loss::Restored);
    let mut caller = Caller::patient(bed).persisting(seconds(0));
    caller.wait = seconds(3);
    settle(bed).await;
    let (mut backup, mut replica) = (None, None);
    match loss {
        Loss::Emptied => {}
        Loss::Promoted => replica.insert(postgres.replicate().await).fall_behind().await,
        _ => backup = Some(stack.back_up().await),
    }
    if backup.is_some() {
        // So that it is out of date, and its heartbeat shows a gap, as any real backup's would.
        tokio::time::sleep(seconds(3)).await;
    }
    // No copy knows these. They are never released, so their pods must outlast the recovery.
    let held = join_all([PLAIN, HOOKED, WIDE, RECYCLED].map(|pool| caller.acquire(pool, seconds(15)))).await;
    let lose = async {
        if stops_services {
            bed.kill("");
        }
        postgres.link.cut().await;
        read_database(bed).await;
        // The other pools wait out their maxDuration. Nobody holds these, so an operator may delete them.
        for pod in [bed.pods(DRILL.name).await, bed.pods(RESET_DRILL.name).await].concat() {
            bed.record().removed.insert(name_of(&pod).into());
            drop(stack.kubernetes.call("DELETE", &format!("pods/{}", name_of(&pod)), Value::Null).await);
        }
        match (backup, replica) {
            (Some(backup), _) => stack.restore(&backup).await,
            (_, Some(replica)) => postgres.fail_over(replica).await,
            _ => stack.empty_database().await,
        }
    };
    let resume = async |()| {
        if loss == Loss::Recovered {
            stack.recover().await;
        }
        postgres.link.set_up(true);
        if stops_services {
            bed.start("").await;
        }
    };
    bed.inflict((Kind::Lose(loss), None), lose, async {}, resume).await;
    for mut held in held.into_iter().flatten() {
        held.visit().await;
    }
}
