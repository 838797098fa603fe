//! One pool at two sizes, on simulated nodes: its acquires, what a new pod costs, and what it costs at rest.
//! The large pool then serves [`held`], because filling it takes minutes.

use std::time::{Duration, Instant};

use serde_json::json;
use tokio::time::sleep;
use warmpod_tests::simulation::Simulation;
use warmpod_tests::{SERVICES, Stack, seconds};

use crate::acquires::Acquires;
use crate::machine::{highest_peak, settle};
use crate::pools::{simulated, wait_for_pods};
use crate::profile::{POSTGRES, Phase, Profile};
use crate::rest::watch_at_rest;
use crate::{figure, held, size, target};

const GROWING: &str = "growing";
const SMALL: &str = "small";

pub async fn measure(stack: &Stack) -> bool {
    let (few, many, nodes) = size((1000, 10_000, 100), (20, 60, 3));
    let beside = Acquires::pods_needed();
    println!(
        "One pool at its max of {few} and then {many} pods, beside one of {beside}, on {nodes} simulated nodes"
    );
    let simulation = Simulation::start(stack, nodes).await;
    // First, so that what the services pay only once is not put down to the first pods.
    stack.apply(SMALL, simulated(&simulation, beside, beside)).await;
    wait_for_pods(stack, SMALL, beside, 0).await;
    stack.apply(GROWING, simulated(&simulation, 0, few)).await;

    let first = Growth::measure(stack, few, few).await;
    let (small, calm_when_small) = rest_and_acquire(stack, few, seconds(10)).await;
    let began = Instant::now();
    grow(stack, many - few).await;
    figure(&format!("from {few} to {} pods", many - few), format!("{} s", began.elapsed().as_secs()));
    let last = Growth::measure(stack, many, few).await;
    // It includes one of the watcher's full reports, which come once a minute.
    let (large, calm_when_large) = rest_and_acquire(stack, many, seconds(60)).await;

    let peak = highest_peak(stack);
    let met = calm_when_small
        & calm_when_large
        & large.is_within(1.3, &small)
        & last.is_within(1.5, &first)
        & target(
            "highest peak of a service's memory",
            format!("{peak:.1} MiB"),
            "under 150 MiB",
            peak < 150.0,
        )
        & held::measure(stack, GROWING, many, SMALL).await;
    simulation.end(stack).await;
    met
}

async fn grow(stack: &Stack, pods: usize) {
    stack.edit(GROWING, json!({"warm": pods, "max": pods})).await;
    wait_for_pods(stack, GROWING, pods, 0).await;
}

/// With whether probes went without writes.
async fn rest_and_acquire(stack: &Stack, pods: usize, rest: Duration) -> (Acquires, bool) {
    let rest = size(rest, seconds(3));
    println!("{pods} pods, at rest for {rest:?}:");
    settle(seconds(3)).await;
    let calm = watch_at_rest(stack, rest).await;
    let acquires = Acquires::time(stack, GROWING, format!("{pods} pods")).await;
    acquires.give_back(stack, GROWING, 0).await;
    (acquires, calm)
}

/// The CPU time that adding pods took.
struct Growth {
    added: usize,
    /// Just before, over one period of the probe.
    at_rest: Profile,
    growing: Profile,
}

impl Growth {
    async fn measure(stack: &Stack, pods: usize, added: usize) -> Growth {
        settle(seconds(3)).await;
        let phase = Phase::begin(stack);
        sleep(size(seconds(10), seconds(1))).await;
        let (at_rest, phase) = (phase.end(), Phase::begin(stack));
        grow(stack, pods).await;
        let growing = phase.end();
        figure(&format!("from {} to {pods} pods", pods - added), format!("{} s", growing.lasted.as_secs()));
        Growth { added, at_rest, growing }
    }

    /// In microseconds for each pod added.
    fn all_of(&self, user: &str) -> f64 {
        self.growing.time_of(user).as_secs_f64() * 1e6 / self.added as f64
    }

    /// Less what the user would have taken at rest in as long.
    fn beyond_rest(&self, user: &str) -> f64 {
        let at_rest = self.at_rest.percent_of_a_core(user) / 100.0 * self.growing.lasted.as_secs_f64();
        (self.all_of(user) - at_rest * 1e6 / self.added as f64).max(0.0)
    }

    /// Only the periodic probes are kept out, because they must grow with the pods. Sweeps and plans need not.
    fn without_probes(&self, user: &str) -> f64 {
        if user == "prober" { self.beyond_rest(user) } else { self.all_of(user) }
    }

    fn is_within(&self, limit: f64, first: &Growth) -> bool {
        let users = || SERVICES.into_iter().chain([POSTGRES]);
        println!(
            "  CPU time for each pod added, in µs, less the periodic probes of the pods that were there:"
        );
        let row = |name: &str, [first, last]: [f64; 2]| {
            println!("    {name:<34}{first:>8.0}{last:>8.0}{:>8.2}", last / first);
            last / first
        };
        println!("    {:<34}{:>8}{:>8}{:>8}", format!("of {} pods", self.added), "first", "last", "ratio");
        for user in users() {
            row(user, [first, self].map(|it| it.without_probes(user)));
        }
        let total =
            |cost: fn(&Growth, &str) -> f64| [first, self].map(|it| users().map(|user| cost(it, user)).sum());
        let ratio = row("together", total(Growth::without_probes));
        row("together, with those probes", total(Growth::all_of));
        row("together, less all work at rest", total(Growth::beyond_rest));
        let (what, most) = ("CPU for each pod added, last over first", format!("at most {limit}"));
        let met = target(what, format!("{ratio:.2}"), &most, ratio <= limit);
        if !met {
            first.growing.print("the first pods", first.added, "pod");
            self.growing.print("the last pods", self.added, "pod");
        }
        met
    }
}
