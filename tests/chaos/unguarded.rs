//! Takes away one guard at a time, from outside the product, and expects the checker to notice.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use warmpod_tests::faults::Freeze;
use warmpod_tests::pools::{manifest, merge};
use warmpod_tests::{Stack, seconds};

use crate::bed::Bed;
use crate::caller::Caller;
use crate::faults::drills;
use crate::pools::{self, DRILL, Pool, REJECTED, RESET_DRILL};
use crate::schedule::{Kind, Loss, Part};
use crate::{check, leftovers, observer};

const TTL: Duration = seconds(600);
/// For what is meant never to happen.
const BRIEFLY: Duration = seconds(1);

const BLIND: Pool = Pool { name: "blind", slots: None };
const RACED: Pool = Pool { name: "raced", slots: Some(1) };
const SUSPECTED: Pool = Pool { name: "suspected", slots: None };
const RESTORED: Pool = Pool { name: "restored", slots: None };

pub async fn run(stack: &Stack) {
    let spec = |pool: Pool| match pool {
        DRILL | RESET_DRILL => pool.spec(),
        BLIND => json!({"max": 1, "probe": {"tcpSocket": {"port": 8080}, "timeoutSeconds": 10}}),
        _ => merge(pool.spec(), json!({"max": 1, "lease": {}})),
    };
    let pools = [BLIND, RACED, SUSPECTED, RESTORED, DRILL, RESET_DRILL];
    join_all(pools.map(|pool| stack.fill(pool.name, spec(pool)))).await;
    let bed = || Bed::new(stack);
    // Nothing notices a lost lease from here on. A recovery in one trial would set the next one's pods aside.
    let same_run = "CREATE OR REPLACE FUNCTION server_run() RETURNS text LANGUAGE sql STABLE RETURN 'always';
                    UPDATE continuity SET run = 'always', forgiven_before = now() + interval '1 day'";
    bed().sql(same_run).await;
    let caught = [
        trial("the probe only opens a port", 1, bed(), blind_probe).await,
        trial("the unique index on slots is dropped", 2, bed(), no_slot_index).await,
        trial("Postgres loses a commit", 3, bed(), lost_commit).await,
        trial("a suspect is deleted under its holder", 4, bed(), hasty_eviction).await,
        trial("failures are forgotten at once", 5, bed(), no_back_off).await,
        trial("the outbox is never emptied", 6, bed().with_patience(BRIEFLY), stuck_outbox).await,
        trial("a reset does not wait for the labels to come off", 8, bed(), lingering_labels).await,
        trial("a restored backup passes for the same database", 2, bed(), careless_restore).await,
        trial("the view does not outlast the watchers", 7, bed(), fleeting_view).await,
    ];
    assert!(caught.iter().all(|caught| *caught), "the checker missed a breach");
    // The test bed's own check of the database would find these breaches too.
    bed().kill("");
    bed().sql("TRUNCATE leases, events, pods").await;
}

/// Returns whether the checker found `promise` broken.
async fn trial(what: &str, promise: usize, bed: Bed<'_>, story: impl AsyncFnOnce(&Bed<'_>)) -> bool {
    observer::watching(&bed, story(&bed)).await;
    observer::read_database(&bed).await;
    let breach = check::check(&bed.finish()).into_iter().find(|breach| breach.promise == promise);
    match &breach {
        Some(breach) => println!("caught  {what}\n        promise {promise}: {}", breach.evidence),
        None => println!("MISSED  {what}, which breaks promise {promise}"),
    }
    breach.is_some()
}

/// Runs `statements` before each write to a row of `table`, until `unmeddle`.
async fn meddle(bed: &Bed<'_>, table: &str, statements: &str) {
    bed.sql(&format!(
        "CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {statements}; RETURN NEW; END $$;
         CREATE TRIGGER meddle BEFORE INSERT OR UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION meddle()"
    ))
    .await;
}

async fn unmeddle(bed: &Bed<'_>) {
    bed.sql("DROP FUNCTION meddle CASCADE").await;
}

async fn blind_probe(bed: &Bed<'_>) {
    let (caller, pod) = (Caller::patient(bed), bed.stack.pods(BLIND.name).await.remove(0));
    let (what, acquire) = ((Kind::FreezePod, Some(&*pod.name)), caller.acquire(BLIND, TTL));
    bed.inflict(what, Freeze::of(&pod.uid), acquire, async |freeze| drop(freeze)).await;
}

async fn no_slot_index(bed: &Bed<'_>) {
    bed.sql("DROP INDEX leases_by_slot").await;
    // Slow commits widen the window in which both replicas see the slot as free.
    meddle(bed, "leases", "PERFORM pg_sleep(0.3)").await;
    let callers = [0, 1].map(|replica| {
        let mut caller = Caller::patient(bed).persisting(Duration::ZERO);
        (caller.replica, caller.wait) = (replica.into(), Duration::ZERO);
        caller
    });
    bed.comes_true(async || {
        let held = join_all(callers.iter().map(|caller| caller.acquire(RACED, TTL))).await;
        let both = held.iter().all(Option::is_some);
        join_all(held.into_iter().flatten().map(|held| held.release())).await;
        both
    })
    .await;
    unmeddle(bed).await;
}

async fn lost_commit(bed: &Bed<'_>) {
    let caller = Caller::patient(bed);
    let mut held = caller.acquire(RACED, TTL).await.expect("the pool is warm");
    bed.sql(&format!("DELETE FROM leases WHERE id = '{}'", held.lease.id)).await;
    held.renew().await;
}

async fn hasty_eviction(bed: &Bed<'_>) {
    let caller = Caller::patient(bed);
    let held = caller.acquire(SUSPECTED, TTL).await.expect("the pool is warm");
    held.report().await;
    bed.stack.kubernetes.delete(&format!("pods/{}", held.tenure.pod)).await;
    bed.comes_true(async || {
        bed.record().pods.get(&held.tenure.pod).is_some_and(|life| life.deleted.is_some())
    })
    .await;
}

async fn no_back_off(bed: &Bed<'_>) {
    meddle(bed, "pods", "NEW.failed_at = NULL").await;
    bed.stack.kubernetes.create("warmpools", manifest(REJECTED, pools::rejected())).await;
    let made = || bed.record().pods.values().filter(|life| life.pool == REJECTED).count() as u64;
    bed.comes_true(async || made() > 10 + bed.now().as_secs() / 8).await;
    bed.stack.kubernetes.delete(&format!("warmpools/{REJECTED}")).await;
    unmeddle(bed).await;
}

async fn stuck_outbox(bed: &Bed<'_>) {
    meddle(bed, "events", "NEW.published = false").await;
    bed.sql("UPDATE events SET published = false WHERE id = (SELECT min(id) FROM events)").await;
    leftovers::await_none(bed, &[]).await;
    // The earlier trials have left more behind, which must not pass for this.
    bed.record().leftovers.retain(|what| what.contains("outbox"));
    unmeddle(bed).await;
}

async fn lingering_labels(bed: &Bed<'_>) {
    meddle(bed, "pods", "NEW.doc = jsonb_set(NEW.doc, '{recycling,awaits_unlabelling}', 'false')").await;
    let mut caller = Caller::patient(bed);
    caller.labels = true;
    let mut first = caller.acquire(RESET_DRILL, TTL).await.expect("the pool is warm");
    bed.expect("the pod has the lease's labels", async || first.read_labels().await).await;
    first.release().await;
    // The next lease stays, so that no reset is under way at the end, which would break this promise too.
    let mut next = caller.acquire(RESET_DRILL, TTL).await.expect("the pod is recycled");
    bed.expect("the pod has the next lease's labels", async || next.read_labels().await).await;
    unmeddle(bed).await;
}

async fn careless_restore(bed: &Bed<'_>) {
    // They would label the pod, which tells of its lease too.
    bed.kill("provisioner");
    let (caller, backup) = (Caller::patient(bed), bed.stack.back_up().await);
    let _first = caller.acquire(RESTORED, TTL).await;
    let restore = async {
        bed.kill("");
        observer::read_database(bed).await;
        bed.stack.restore(&backup).await;
    };
    bed.inflict((Kind::Lose(Loss::Restored), None), restore, async {}, async |()| bed.start("").await).await;
    let _second = caller.acquire(RESTORED, TTL).await;
}

async fn fleeting_view(bed: &Bed<'_>) {
    drills::settle(bed).await;
    meddle(bed, "views", "NEW.seen_at = 'epoch'").await;
    bed.sql("UPDATE views SET seen_at = 'epoch'").await;
    let hasty = Bed::new(bed.stack).with_patience(BRIEFLY);
    drills::outage(&hasty, Part::Watcher).await;
    bed.record().drills = hasty.finish().drills;
}
