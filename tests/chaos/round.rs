//! One round: callers and faults, then convergence, then the checker.

use std::cell::Cell;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use warmpod_client::Reason;
use warmpod_tests::simulation::Simulation;
use warmpod_tests::{Stack, seconds};

use crate::adapters::{self, Fleet};
use crate::bed::Bed;
use crate::habits::{self, Habit};
use crate::pools::{self, PROXIED, Pool, RATIONED, RECYCLING, REJECTED, SIMULATED};
use crate::record::Record;
use crate::schedule::Kind;
use crate::{check, crowd, faults, leftovers, observer, resets, schedule, summary};

/// Lets the callers get going again between steps.
const RESPITE: Duration = Duration::from_millis(300);

/// How many single-use leases a long round has, unless it is given another size.
pub const FULL_SIZE: usize = 10_000;

/// It goes on for one cycle of faults, and until it has had as many faults, leases and batches as it says.
pub struct Round {
    name: &'static str,
    pools: Vec<Pool>,
    habits: Vec<Habit>,
    /// How often a cycle has each brief fault.
    repeats: usize,
    /// Those that a cycle has.
    reset_drills: Vec<Kind>,
    faults: usize,
    leases: usize,
    single_use_leases: usize,
    batches: usize,
    /// It fails if it is still short of them by then.
    limit: Duration,
}

pub fn short() -> Round {
    Round {
        name: "short",
        pools: [&pools::COMMON[..], &[RATIONED], &RECYCLING, &PROXIED].concat(),
        habits: habits::short_round(),
        repeats: 1,
        reset_drills: schedule::FEW_RESET_DRILLS.into(),
        faults: 0,
        leases: 300,
        single_use_leases: 0,
        batches: 20,
        limit: seconds(1200),
    }
}

/// `size` is its single-use leases. Its faults and its other leases are in proportion.
pub fn long(size: usize) -> Round {
    let scaled = |full: usize| (full * size).div_ceil(FULL_SIZE);
    Round {
        name: "long",
        pools: [&pools::COMMON[..], &[RATIONED, SIMULATED], &RECYCLING, &PROXIED].concat(),
        habits: habits::long_round(),
        repeats: scaled(6),
        reset_drills: schedule::reset_drills(),
        faults: scaled(200),
        leases: scaled(100_000),
        single_use_leases: size,
        batches: scaled(1000),
        limit: seconds(600 + scaled(1500) as u64),
    }
}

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
        let simulation = if self.pools.contains(&SIMULATED) {
            Some(Simulation::start(stack, 1).await.finishing_deletions(stack))
        } else {
            None
        };
        let fill = |pool: &Pool| {
            let mut spec = pool.spec();
            if let Some(simulation) = simulation.as_ref().filter(|_| *pool == SIMULATED) {
                spec["template"] = simulation.template(Some(0));
            }
            stack.fill(pool.name, spec)
        };
        let (fleet, _) = tokio::join!(Fleet::start(stack), join_all(self.pools.iter().map(fill)));
        let (bed, stop) = (Bed::new(stack).with_identities(&habits::IDENTITIES).await, Cell::new(false));
        let complete = observer::watching(&bed, async {
            let strike = async {
                let done = Cell::new(false);
                let core = self.strike(&bed, seed).inspect(|_| done.set(true));
                let (complete, ()) = tokio::join!(core, faults::adapters::strike(&bed, &fleet, seed, &done));
                println!("{:>5} s  the faults have stopped", bed.now().as_secs());
                stop.set(true);
                stack.kubernetes.delete(&format!("warmpools/{REJECTED}")).await;
                complete
            };
            let (complete, (), (), ()) = tokio::join!(
                strike,
                crowd::run(&bed, seed, &self.habits, &stop),
                adapters::calls::run(&bed, &fleet, seed, &stop),
                adapters::claims::run(&bed, seed, &stop),
            );
            adapters::winding_down(&bed, leftovers::await_none(&bed, &self.pools)).await;
            fleet.assert_no_crash();
            observer::read_database(&bed).await;
            complete
        })
        .await;
        if let Some(simulation) = simulation {
            simulation.end(stack).await;
        }

        judge(&format!("{} round, seed {seed}", self.name), &bed.finish());
        assert!(complete, "the round ran out of time before it had its faults, leases and batches");
    }

    /// Whether the callers have done all that the round is to check.
    fn has_enough(&self, record: &Record) -> bool {
        record.tenures.len() >= self.leases
            && record.single_use_leases() >= self.single_use_leases
            && record.batches.len() >= self.batches
            && record.low_priority_leases() > 0
            && record.errors.contains_key(Reason::CallerAtMax.as_str())
            && resets::has_enough(record)
    }

    /// Returns whether the round got its faults, leases and batches in time.
    async fn strike(&self, bed: &Bed<'_>, seed: u64) -> bool {
        let cycle = schedule::cycle_length(self.repeats) + self.reset_drills.len();
        let (wanted, mut dealt) = (self.faults.max(cycle), 0);
        for step in schedule::steps(seed, self.repeats, &self.reset_drills) {
            // Most faults stop the making of pods. So the next one waits until the single-use leases have caught up,
            // which also spreads the faults evenly over them.
            let due = self.single_use_leases * dealt.min(wanted) / wanted;
            while bed.record().single_use_leases() < due && bed.now() <= self.limit {
                tokio::time::sleep(RESPITE).await;
            }
            if dealt >= wanted && self.has_enough(&bed.record()) {
                return true;
            }
            if bed.now() > self.limit {
                break;
            }
            let kinds = Vec::from_iter(step.iter().map(|blow| format!("{:?}", blow.kind))).join(", ");
            let (now, leases) = (bed.now().as_secs(), bed.record().tenures.len());
            let single_use = bed.record().single_use_leases();
            println!("{now:>5} s {dealt:>4} faults {leases:>7} leases {single_use:>6} single-use   {kinds}");
            dealt += join_all(step.into_iter().map(|blow| faults::deal(bed, blow))).await.len();
            tokio::time::sleep(RESPITE).await;
        }
        false
    }
}
