//! A warm acquire beside the baseline, and beside the floor: one durable commit plus one probe.

use std::ops::Range;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::json;
use sqlx::PgConnection;
use tokio::time::sleep;
use warmpod_client::v1::Pod;
use warmpod_client::{Acquire, Lease};
use warmpod_model::{Check, Probe};
use warmpod_tests::pods::Pods;
use warmpod_tests::pools::assert_answers;
use warmpod_tests::{Stack, seconds};

use crate::machine::settle;
use crate::samples::{Samples, millis};
use crate::{ARGS, baseline, default_probe, figure, plot, size, target};

/// The calls at the start of every series that are not counted.
const WARM_UP: usize = 2;
const SERVER_PORT: u16 = 8080;

/// Three series with one spacing.
struct Comparison {
    spacing: Spacing,
    acquire: Samples,
    baseline: Samples,
    floor: Samples,
}

struct Spacing {
    name: &'static str,
    pause: Duration,
    /// Which of a round's pods it calls.
    pods: Range<usize>,
}

pub async fn measure(stack: &Stack) -> bool {
    let (rounds, quick, spaced) = size((5, WARM_UP + 40, WARM_UP + 20), (2, WARM_UP + 2, WARM_UP + 1));
    let count = quick + spaced;
    println!(
        "One caller; {rounds} rounds on {count} real pods, in a pool at its max; \
         the first {WARM_UP} calls of each series are not counted"
    );
    let mut comparisons = [
        Spacing { name: "back to back", pause: Duration::ZERO, pods: 0..quick },
        Spacing { name: "50 ms apart", pause: Duration::from_millis(50), pods: quick..count },
    ]
    .map(|spacing| Comparison {
        spacing,
        acquire: Samples::default(),
        baseline: Samples::default(),
        floor: Samples::default(),
    });
    let (api, mut db) = (Pods::connect(stack.namespace()).await, stack.database().await);
    let table = "CREATE TABLE floor_commits (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, pod text)";
    sqlx::query(table).execute(&mut db).await.expect("a table can be made");
    stack.apply("warm", json!({"warm": count, "max": count, "probe": default_probe()})).await;

    let (mut leases, mut background) = (Vec::<Lease>::new(), Vec::new());
    for _ in 0..rounds {
        for lease in leases.drain(..) {
            stack.client.release(&lease.id).await.expect("the lease ends");
        }
        let pods = stack.free_pods("warm", count).await;
        settle(seconds(10)).await;
        for Comparison { spacing, acquire, baseline, floor } in &mut comparisons {
            background.push(settle(seconds(2)).await);
            spacing.run(floor, async |index| probe_and_commit(&mut db, &pods[index]).await).await;

            // warmpod would take note of every patch, and so take CPU time from the next.
            let (mut seen, watcher) = (api.list().await, stack.service("watcher"));
            background.push(settle(seconds(2)).await);
            watcher.signal(Signal::SIGSTOP);
            spacing.run(baseline, async |index| baseline::take(&api, &mut seen[index]).await).await;
            watcher.signal(Signal::SIGCONT);

            background.push(settle(seconds(2)).await);
            spacing
                .run(acquire, async |_| {
                    let lease = stack.client.acquire("warm", Acquire::default().wait(Duration::ZERO)).await;
                    leases.push(lease.expect("the pool is warm"));
                })
                .await;
        }
        for lease in &leases {
            assert_answers(lease).await;
        }
    }

    let background = background.iter().sum::<f64>() / background.len() as f64;
    figure("cores busy before a series, on average", format!("{background:.2}"));
    let met = comparisons.iter().fold(true, |met, comparison| comparison.report() & met);
    if let Some(file) = ARGS.plot.as_ref().filter(|_| stack.urls[0].starts_with("http:")) {
        let panels =
            comparisons.each_ref().map(|it| (it.spacing.name, [&it.floor, &it.acquire, &it.baseline]));
        let svg = plot::draw(["Floor: commit and probe", "Warm acquire", "Baseline: pod patch"], &panels);
        std::fs::write(file, svg).unwrap_or_else(|error| panic!("cannot write {}: {error}", file.display()));
    }
    met
}

/// With the very probe that a grant makes.
async fn probe_and_commit(db: &mut PgConnection, pod: &Pod) {
    let check = Check::Http { path: "/healthz".into(), headers: Vec::new(), tls: false };
    let probe = Probe { check, port: SERVER_PORT, timeout: seconds(10), period: seconds(10) };
    let address = std::net::SocketAddr::new(pod.ip.parse().expect("a ready pod has an address"), probe.port);
    warmpod_probe::probe(&probe, address, &pod.uid).await.expect("the pod answers");
    let insert = sqlx::query("INSERT INTO floor_commits (pod) VALUES ($1)").bind(&pod.name);
    insert.execute(db).await.expect("the row is committed");
}

impl Spacing {
    async fn run(&self, samples: &mut Samples, mut call: impl AsyncFnMut(usize)) {
        for (calls_before, index) in self.pods.clone().enumerate() {
            let began = Instant::now();
            call(index).await;
            if calls_before >= WARM_UP {
                samples.add(began.elapsed());
            }
            // Even a sleep of nothing waits for the timer's next tick.
            if !self.pause.is_zero() {
                sleep(self.pause).await;
            }
        }
    }
}

impl Comparison {
    fn report(&self) -> bool {
        self.acquire.print(&format!("warm acquire, {}", self.spacing.name));
        self.baseline.print(&format!("baseline, {}", self.spacing.name));
        self.floor.print(&format!("floor, {}", self.spacing.name));
        let [acquire, baseline, floor] =
            [&self.acquire, &self.baseline, &self.floor].map(|it| it.percentile(50));
        let (of_baseline, of_floor) = (acquire.div_duration_f64(baseline), acquire.div_duration_f64(floor));
        let (p99, limit) = (self.acquire.percentile(99), format!("under {}", millis(baseline)));
        target("median over the baseline's", format!("{of_baseline:.3}"), "at most 0.2", of_baseline <= 0.2)
            & target("median over the floor's", format!("{of_floor:.2}"), "at most 2.5", of_floor <= 2.5)
            & target("p99, against the baseline's median", millis(p99), &limit, p99 < baseline)
    }
}
