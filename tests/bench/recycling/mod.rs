//! Acquire, run a command and release, without pause on real pods: deleting each pod, and recycling it.

mod writes;

use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use warmpod_agent_client::Agent;
use warmpod_client::{Acquire, Client, Error};
use warmpod_tests::pools::{merge, recycling_pool};
use warmpod_tests::{PATIENCE, Stack, cluster, eventually, seconds};

use self::writes::Writes;
use crate::callers::{self, Tally};
use crate::machine::settle;
use crate::profile::Phase;
use crate::samples::{Samples, rate};
use crate::{figure, size, target};

const DEFAULT_MAX_USES: usize = 100;

/// One way to run the pool. All have the same template, callers and `max`.
struct Side {
    pool: &'static str,
    recycle: Value,
    /// How many leases each pod serves before the timing begins. Pods that were started beforehand must be used up by
    /// then, or their leases would seem to cost no start.
    warm_up: usize,
    span: Duration,
}

struct Outcome {
    leases_a_second: f64,
    unpaced_writes: usize,
    no_errors: bool,
}

/// How many call, and how many pods the pool has. That is its `warm` too, so a deleted pod is replaced at once.
fn callers_and_pods() -> (usize, usize) {
    size((8, 16), (2, 2))
}

pub async fn measure(stack: &Stack) -> bool {
    let ((callers, pods), span) = (callers_and_pods(), size(seconds(60), seconds(5)));
    println!(
        "{callers} callers acquire one of {pods} real pods, run `true` through its agent, and release it"
    );
    let deleting = run(stack, Side { pool: "deleting", recycle: Value::Null, warm_up: 1, span }).await;
    let endless = json!({"maxUses": 1_000_000});
    let recycling = run(stack, Side { pool: "recycling", recycle: endless, warm_up: 20, span }).await;
    let side =
        Side { pool: "default-max-uses", recycle: json!({}), warm_up: DEFAULT_MAX_USES, span: span / 2 };
    let by_default = run(stack, side).await;

    println!();
    for (what, outcome) in
        [("deleting", &deleting), ("recycling", &recycling), ("with maxUses 100", &by_default)]
    {
        figure(&format!("leases a second, {what}"), format!("{:.1}", outcome.leases_a_second));
    }
    let [ratio, default_ratio] =
        [&recycling, &by_default].map(|it| it.leases_a_second / deleting.leases_a_second);
    figure("with maxUses 100, over deleting", format!("{default_ratio:.1}"));
    let writes = recycling.unpaced_writes;
    target("recycling over deleting", format!("{ratio:.1}"), "at least 20 (goal 100)", ratio >= 20.0)
        & target("API-server writes for recycled leases", writes.to_string(), "0", writes == 0)
        & [deleting, recycling, by_default].iter().all(|outcome| outcome.no_errors)
}

async fn run(stack: &Stack, side: Side) -> Outcome {
    let (Side { pool, recycle, warm_up, span }, (callers, pods)) = (side, callers_and_pods());
    println!("\n  -- {pool}, timed for at least {span:?}, after {} leases", pods * warm_up);
    let at_first = Writes::so_far();
    let own = json!({"warm": pods, "max": pods, "recycle": recycle});
    stack.apply(pool, merge(recycling_pool(cluster::BUSYBOX, json!({})), own)).await;
    stack.free_pods(pool, pods).await;
    settle(seconds(20)).await;

    let lasts = recycle["maxUses"].is_number();
    let (clients, tally, done) = (callers::connect(stack, callers), Tally::default(), Cell::new(false));
    let call = async |client: &Client| {
        while !done.get() {
            tally.time(cycle(client, pool)).await;
        }
    };
    let observe = async {
        eventually("the pool has warmed up", async || tally.successes() >= pods * warm_up).await;
        if lasts {
            eventually("each pod is labelled as in use", async || {
                stack.kubernetes.list("pods?labelSelector=warmpod.dev/lease").await.len() == pods
            })
            .await;
        }
        let (last_event, before) = (last_event(stack).await, Writes::so_far());
        if lasts {
            before.since(&at_first).print("until each pod is in use", &[(pods as f64, "pod")]);
        }
        let (phase, earlier) = (Phase::begin(stack), tally.successes());
        tokio::time::sleep(span).await;
        if !lasts {
            // The pods are used up together, so leases come in waves, and a part of one would bend the rate.
            let whole_waves = (tally.successes() - earlier).max(1).next_multiple_of(pods * warm_up);
            eventually("the wave is over", async || tally.successes() - earlier >= whole_waves).await;
        }
        let (leases, profile) = (tally.successes() - earlier, phase.end());
        let writes = Writes::so_far().since(&before);
        done.set(true);
        (leases, profile, writes, last_event)
    };
    let (_, (leases, profile, writes, began_after)) =
        tokio::join!(join_all(clients.iter().map(call)), observe);

    let no_errors = tally.report("acquire, run and release");
    if !recycle.is_null() {
        resets_after(stack, began_after).await.print("from release to free");
    }
    if lasts {
        time_lone_resets(stack, pool).await;
    }
    profile.print(pool, leases, "lease");
    writes.print("while timed", &[(leases as f64, "lease"), (profile.lasted.as_secs_f64(), "second")]);

    stack.kubernetes.delete(&format!("warmpools/{pool}")).await;
    eventually("the pods are gone", async || stack.kubernetes.list("pods").await.is_empty()).await;
    Outcome { leases_a_second: rate(leases, profile.lasted), unpaced_writes: writes.unpaced(), no_errors }
}

async fn cycle(client: &Client, pool: &str) -> Result<(), Error> {
    let lease = client.acquire(pool, Acquire::default().wait(PATIENCE)).await?;
    let output = Agent::direct(&lease).expect("the lease has an agent").run(["true"]).await;
    assert_eq!(output.expect("the command runs").exit_code, 0);
    client.release(&lease.id).await.map(drop)
}

/// Under load, a reset spends most of its time waiting for a core.
async fn time_lone_resets(stack: &Stack, pool: &str) {
    stack.free_pods(pool, callers_and_pods().1).await;
    let began_after = last_event(stack).await;
    for _ in 0..size(100, 5) {
        cycle(&stack.client, pool).await.expect("a lone caller is served");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    resets_after(stack, began_after).await.print("the same, for a lone caller");
}

async fn last_event(stack: &Stack) -> i64 {
    let query = sqlx::query_scalar("SELECT max(id) FROM events");
    query.fetch_one(&mut stack.database().await).await.expect("the pods have a history")
}

/// From `Released` to `Recycled` in the pods' history, which has whole milliseconds.
async fn resets_after(stack: &Stack, event: i64) -> Samples {
    let query = sqlx::query_scalar::<_, i64>(
        "SELECT unix_ms(max(at)) - unix_ms(min(at)) FROM events WHERE id > $1 AND kind IN ('Released', 'Recycled')
         GROUP BY lease HAVING count(*) = 2",
    );
    let spans = query.bind(event).fetch_all(&mut stack.database().await).await;
    let mut samples = Samples::default();
    for span in spans.expect("the history can be read") {
        samples.add(Duration::from_millis(span.unsigned_abs()));
    }
    samples
}
