//! Releases a recycled pod, and keeps its reset from getting past a step.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures::future::join_all;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sqlx::PgConnection;
use tokio::net::{TcpListener, TcpStream};
use warmpod_model::agent;
use warmpod_tests::faults::{Freeze, Partition, agent_of};
use warmpod_tests::{Process, seconds};

use crate::bed::Bed;
use crate::caller::Held;
use crate::pools::GATE;
use crate::schedule::ResetStep;

/// Enough for a wipe to take tens of milliseconds.
const FILES: usize = 4000;
const WATCH_EVERY: Duration = Duration::from_micros(200);
/// By then the agent has given its reset up.
const WIPE_BEGINS_WITHIN: Duration = seconds(20);

/// The reset goes on when this is dropped.
#[derive(Default)]
pub struct Hold {
    _stall: Option<Partition>,
    _frozen: Vec<Freeze>,
    _gate: Option<TcpStream>,
    _lock: Option<PgConnection>,
}

/// `None` if the reset has slipped past the step, or ended before it.
pub async fn release(bed: &Bed<'_>, held: Held<'_>, step: ResetStep) -> Option<Hold> {
    let pod = held.tenure.pod.clone();
    let hold = match step {
        ResetStep::Released => {
            let stall = Partition::stalling(held.ip(), agent::PORT);
            held.release().await;
            Hold { _stall: Some(stall), ..Hold::default() }
        }
        ResetStep::Wiping => Hold { _frozen: vec![freeze_in_wipe(held).await?], ..Hold::default() },
        ResetStep::Starting => Hold { _gate: Some(stop_at_gate(bed, held).await?), ..Hold::default() },
        ResetStep::Answered => {
            // The release needs the row too, so it is locked only afterwards.
            let (gate, mut db) = (stop_at_gate(bed, held).await?, bed.stack.database().await);
            sqlx::raw_sql("BEGIN").execute(&mut db).await.expect("Postgres is up");
            let lock = sqlx::query("SELECT FROM pods WHERE name = $1 FOR SHARE").bind(&pod);
            lock.execute(&mut db).await.expect("the row can be locked");
            drop(gate);
            while_resetting(bed, &pod, await_reports(bed, 1)).await?;
            Hold { _lock: Some(db), ..Hold::default() }
        }
        ResetStep::Labelled => {
            let frozen = join_all(bed.stack.replicas("provisioner").into_iter().map(freeze)).await;
            held.release().await;
            bed.expect("the agent's reset is on record", async || {
                let (state, awaits_agent) = read(bed, &pod).await;
                state != "Resetting" || !awaits_agent
            })
            .await;
            Hold { _frozen: frozen, ..Hold::default() }
        }
    };
    // A pod that is free by now is for the checker to see.
    ["Resetting", "Ready"].contains(&state(bed, &pod).await.as_str()).then_some(hold)
}

pub async fn freeze(service: &Process) -> Freeze {
    Freeze::of_process(Pid::from_raw(service.id().cast_signed())).await.expect("the service runs")
}

/// Nothing makes a wipe wait. So the agent is stopped at the first file that goes, and the files are counted afterwards.
async fn freeze_in_wipe(held: Held<'_>) -> Option<Freeze> {
    let agent = agent_of(held.pod_uid());
    let script = format!("mkdir /tmp/many && cd /tmp/many && seq {FILES} | xargs touch");
    drop(held.agent().run(["sh", "-c", &script]).await);
    let folder = PathBuf::from(format!("/proc/{agent}/root/tmp/many"));
    let watched = folder.clone();
    let changed_at = move || watched.metadata().and_then(|folder| folder.modified()).ok();
    let (before, began) = (changed_at(), Instant::now());
    let watch = tokio::task::spawn_blocking(move || {
        while before.is_some() && changed_at() == before && began.elapsed() < WIPE_BEGINS_WITHIN {
            std::thread::sleep(WATCH_EVERY);
        }
        kill(agent, Signal::SIGSTOP)
    });
    held.release().await;
    watch.await.expect("the watch does not panic").ok()?;
    let freeze = Freeze::of_process(agent).await?;
    (1..FILES).contains(&folder.read_dir().ok()?.count()).then_some(freeze)
}

/// The template's command starts its server only when this connection is closed.
async fn stop_at_gate(bed: &Bed<'_>, held: Held<'_>) -> Option<TcpStream> {
    let (pod, gate) =
        (held.tenure.pod.clone(), TcpListener::bind(GATE).await.expect("the gate's port is free"));
    held.release().await;
    Some(while_resetting(bed, &pod, gate.accept()).await?.ok()?.0)
}

/// Waits until this many transactions wait for a held row. All but the first queue behind that one.
pub async fn await_reports(bed: &Bed<'_>, count: i64) {
    let mut db = bed.stack.database().await;
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event IN ('transactionid', 'tuple')
                   AND query LIKE '%FOR NO KEY UPDATE' AND query_start < now() - interval '100 ms'";
    bed.expect("the reports wait for the pod's row", async || {
        sqlx::query_scalar::<_, i64>(waiting).fetch_one(&mut db).await.expect("Postgres is up") >= count
    })
    .await;
}

async fn while_resetting<T>(bed: &Bed<'_>, pod: &str, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        outcome = work => Some(outcome),
        () = await_end(bed, pod) => None,
    }
}

pub async fn await_end(bed: &Bed<'_>, pod: &str) {
    bed.expect(&format!("the reset of {pod} ends"), async || state(bed, pod).await != "Resetting").await;
}

/// From Postgres, since the caches may be down or cut off.
pub async fn state(bed: &Bed<'_>, pod: &str) -> String {
    read(bed, pod).await.0
}

async fn read(bed: &Bed<'_>, pod: &str) -> (String, bool) {
    let query = sqlx::query_as(
        "SELECT state, (doc->'recycling'->>'awaits_agent')::boolean FROM pods WHERE name = $1",
    );
    query.bind(pod).fetch_one(&mut bed.stack.database().await).await.expect("the pod has a row")
}
