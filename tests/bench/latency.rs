//! A warm acquire beside the baseline, and beside the floor: one durable commit plus one probe.

use std::net::SocketAddr;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;
use warmpod_client::{Acquire, Lease};
use warmpod_tests::pods::Pods;
use warmpod_tests::pools::assert_answers;
use warmpod_tests::{Stack, seconds};

use crate::floor::Floor;
use crate::machine::settle;
use crate::profile::{Phase, Profile};
use crate::samples::{Samples, millis};
use crate::series::{Spacing, WARM_UP};
use crate::{ARGS, baseline, default_probe, figure, plot, size, target};

const SERVER_PORT: u16 = 8080;

/// Three series with one spacing.
struct Comparison {
    spacing: Spacing,
    acquire: Samples,
    baseline: Samples,
    floor: Samples,
    /// Of the acquires.
    profile: Profile,
}

pub async fn measure(stack: &Stack) -> bool {
    let (rounds, spacings) = size((5, Spacing::both(40, 20)), (2, Spacing::both(2, 1)));
    let count = spacings[1].pods.end;
    println!(
        "One caller; {rounds} rounds on {count} real pods, in a pool at its max; \
         the first {WARM_UP} calls of each series are not counted"
    );
    let mut comparisons = spacings.map(|spacing| Comparison {
        spacing,
        acquire: Samples::default(),
        baseline: Samples::default(),
        floor: Samples::default(),
        profile: Profile::default(),
    });
    let (api, mut least) = (Pods::connect(stack.namespace()).await, Floor::connect(stack).await);
    stack.apply("warm", json!({"warm": count, "max": count, "probe": default_probe()})).await;

    let (mut leases, mut background) = (Vec::<Lease>::new(), Vec::new());
    for _ in 0..rounds {
        for lease in leases.drain(..) {
            stack.client.release(&lease.id).await.expect("the lease ends");
        }
        let pods = stack.free_pods("warm", count).await;
        settle(seconds(10)).await;
        for Comparison { spacing, acquire, baseline, floor, profile } in &mut comparisons {
            background.push(settle(seconds(2)).await);
            let probe_and_commit = async |index: usize| {
                let ip = pods[index].ip.parse().expect("a ready pod has an address");
                least.probe_and_commit(SocketAddr::new(ip, SERVER_PORT), &pods[index].uid).await;
            };
            spacing.run(floor, probe_and_commit).await;

            // warmpod would take note of every patch, and so take CPU time from the next.
            let (mut seen, watcher) = (api.list().await, stack.service("watcher"));
            background.push(settle(seconds(2)).await);
            watcher.signal(Signal::SIGSTOP);
            spacing.run(baseline, async |index| baseline::take(&api, &mut seen[index]).await).await;
            watcher.signal(Signal::SIGCONT);

            background.push(settle(seconds(2)).await);
            let phase = Phase::begin(stack);
            spacing
                .run(acquire, async |_| {
                    let lease = stack.client.acquire("warm", Acquire::default().wait(Duration::ZERO)).await;
                    leases.push(lease.expect("the pool is warm"));
                })
                .await;
            profile.add(phase.end());
        }
        for lease in &leases {
            assert_answers(lease).await;
        }
    }

    let background = background.iter().sum::<f64>() / background.len() as f64;
    figure("cores busy before a series, on average", format!("{background:.2}"));
    let met = comparisons.iter().fold(true, |met, comparison| comparison.report(rounds) & met);
    if let Some(file) = ARGS.plot.as_ref().filter(|_| stack.urls[0].starts_with("http:")) {
        let panels =
            comparisons.each_ref().map(|it| (it.spacing.name, [&it.floor, &it.acquire, &it.baseline]));
        let svg = plot::draw(["Floor: commit and probe", "Warm acquire", "Baseline: pod patch"], &panels);
        std::fs::write(file, svg).unwrap_or_else(|error| panic!("cannot write {}: {error}", file.display()));
    }
    met
}

impl Comparison {
    fn report(&self, rounds: usize) -> bool {
        self.acquire.print(&format!("warm acquire, {}", self.spacing.name));
        self.baseline.print(&format!("baseline, {}", self.spacing.name));
        self.floor.print(&format!("floor, {}", self.spacing.name));
        let [acquire, baseline, floor] =
            [&self.acquire, &self.baseline, &self.floor].map(|it| it.percentile(50));
        let (of_baseline, of_floor) = (acquire.div_duration_f64(baseline), acquire.div_duration_f64(floor));
        let (p99, limit) = (self.acquire.percentile(99), format!("under {}", millis(baseline)));
        let met = target("median over the floor's", format!("{of_floor:.2}"), "at most 2", of_floor <= 2.0)
            & target(
                "median over the baseline's",
                format!("{of_baseline:.3}"),
                "at most 1/3",
                of_baseline <= 1.0 / 3.0,
            )
            & target("p99, against the baseline's median", millis(p99), &limit, p99 < baseline);
        if !met {
            self.profile.print(self.spacing.name, rounds * self.spacing.pods.len(), "lease");
        }
        met
    }
}
