//! One round: callers and faults, then convergence, then the checker.

use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;
use warmpod_tests::{Stack, seconds};

use crate::bed::Bed;
use crate::pools::{self, REJECTED};
use crate::record::Record;
use crate::{check, crowd, faults, leftovers, observer, schedule, summary};

/// Lets the callers get going again between steps.
const RESPITE: Duration = Duration::from_millis(300);

pub struct Round {
    name: &'static str,
    /// How often a cycle has each brief fault.
    repeats: usize,
    /// It goes on for one cycle, and until it has had this many of both.
    faults: usize,
    leases: usize,
    /// The fastest callers, and the pause between their leases.
    hurried: usize,
    interval: Duration,
    /// It fails if it is still short of them by then.
    limit: Duration,
}

pub const SHORT: Round = Round {
    name: "short",
    repeats: 1,
    faults: 0,
    leases: 300,
    hurried: 14,
    interval: Duration::from_millis(300),
    limit: seconds(1200),
};

pub const LONG: Round = Round {
    name: "long",
    repeats: 6,
    faults: 200,
    leases: 100_000,
    hurried: 100,
    interval: Duration::from_millis(10),
    limit: seconds(1800),
};

/// Prints the summary, and fails the round if a promise was broken.
pub fn judge(round: &str, record: &Record) {
    let breaches = check::check(record);
    print!("\n{round}: {}", summary::of(record, &breaches));
    assert!(breaches.is_empty(), "a promise was broken");
}

impl Round {
    pub async fn run(&self, stack: &Stack, seed: u64) {
        println!("{} round, seed {seed}", self.name);
        stack.apply(REJECTED, pools::rejected()).await;
        join_all(pools::ALL.map(|pool| stack.fill(pool.name, pool.spec()))).await;
        let (bed, stop) = (Bed::new(stack), Cell::new(false));
        let complete = observer::watching(&bed, async {
            let strike = async {
                let complete = self.strike(&bed, seed).await;
                stop.set(true);
                stack.kubernetes.delete(&format!("warmpools/{REJECTED}")).await;
                complete
            };
            let (complete, ()) =
                tokio::join!(strike, crowd::run(&bed, seed, self.hurried, self.interval, &stop));
            leftovers::await_none(&bed, &pools::ALL).await;
            observer::read_database(&bed).await;
            complete
        })
        .await;

        judge(&format!("{} round, seed {seed}", self.name), &bed.finish());
        assert!(complete, "the round ran out of time before it had its faults and leases");
    }

    /// Returns whether the round got its faults and leases in time.
    async fn strike(&self, bed: &Bed<'_>, seed: u64) -> bool {
        let (wanted, mut dealt) = (self.faults.max(schedule::cycle_length(self.repeats)), 0);
        for step in schedule::steps(seed, self.repeats) {
            let leases = bed.record().tenures.len();
            if dealt >= wanted && leases >= self.leases {
                return true;
            }
            if bed.now() > self.limit {
                break;
            }
            let kinds = Vec::from_iter(step.iter().map(|blow| format!("{:?}", blow.kind))).join(", ");
            println!("{:>5} s {dealt:>4} faults {leases:>7} leases   {kinds}", bed.now().as_secs());
            dealt += join_all(step.into_iter().map(|blow| faults::deal(bed, blow))).await.len();
            tokio::time::sleep(RESPITE).await;
        }
        false
    }
}
