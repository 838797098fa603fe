//! Who calls in a round, and how.

use std::time::Duration;

use warmpod_client::Priority;
use warmpod_tests::seconds;

use crate::bed::ADMIN;
use crate::pools::{HOOKED, PLAIN, Pool, RATIONED, RECYCLED, SIMULATED, TIGHT, WIDE};

const TRAINER: &str = "trainer";
const EVALUATOR: &str = "evaluator";
const PERSON: &str = "person";
pub const IDENTITIES: [&str; 3] = [TRAINER, EVALUATOR, PERSON];

/// How some callers behave. The times are means, and the fractions are chances for each lease or batch.
#[derive(Clone, Copy)]
pub struct Habit {
    pub pool: Pool,
    pub callers: usize,
    pub identity: &'static str,
    pub priority: Priority,
    /// It acquires batches, whose `count` is at most this.
    pub batch: Option<usize>,
    pub hold: Duration,
    pub pause: Duration,
    /// It hangs up on a slow replica.
    pub hasty: bool,
    /// It visits the pod, and repeats the acquire.
    pub checks: f64,
    /// It reports a pod that is well.
    pub slanders: f64,
    pub abandons: f64,
    pub discards: f64,
    /// Its leases of a recycled pod have a label and an annotation.
    pub labels: bool,
}

const fn milliseconds(count: u64) -> Duration {
    Duration::from_millis(count)
}

const CAREFUL: Habit = Habit {
    pool: PLAIN,
    callers: 1,
    identity: ADMIN,
    priority: Priority::Normal,
    batch: None,
    hold: seconds(2),
    pause: seconds(1),
    hasty: false,
    checks: 1.0,
    slanders: 0.0,
    abandons: 0.1,
    discards: 0.0,
    labels: false,
};

/// `hurried` callers of a shared pool pause for only `interval`. Those of real single-use pods pause for `rest`, or
/// starting their pods would take the whole machine.
pub fn one_at_a_time(hurried: usize, interval: Duration, rest: Duration) -> Vec<Habit> {
    let slow = Habit { callers: 2, pause: rest, slanders: 0.2, ..CAREFUL };
    let fast = Habit {
        pool: WIDE,
        callers: hurried,
        hold: Duration::ZERO,
        pause: interval,
        hasty: true,
        checks: 0.05,
        abandons: 0.002,
        ..CAREFUL
    };
    vec![
        slow,
        Habit { pool: HOOKED, callers: 1, hasty: true, ..slow },
        Habit { pool: WIDE, hold: seconds(8), pause: interval, slanders: 0.0, ..slow },
        fast,
        Habit { pool: TIGHT, callers: 4, hold: interval * 2, abandons: 0.0, ..fast },
    ]
}

/// Batches and priorities on real pods. An identity's callers together want more than `maxPerCaller`.
fn in_batches(rest: Duration) -> Vec<Habit> {
    let job = Habit {
        pool: RATIONED,
        callers: 2,
        identity: TRAINER,
        priority: Priority::Low,
        batch: Some(4),
        hold: seconds(1),
        pause: milliseconds(300),
        abandons: 0.03,
        ..CAREFUL
    };
    let normal =
        Habit { callers: 1, priority: Priority::Normal, hold: milliseconds(200), hasty: true, ..job };
    vec![
        job,
        Habit { identity: EVALUATOR, callers: 1, ..job },
        Habit { identity: EVALUATOR, batch: Some(3), ..normal },
        Habit { identity: PERSON, batch: None, ..normal },
        Habit { pool: HOOKED, identity: EVALUATOR, batch: Some(2), pause: rest * 3, ..normal },
    ]
}

/// Few of their leases end so as to cost a pod, or the pods would seldom serve a second.
pub fn on_recycled_pods(pause: Duration) -> Vec<Habit> {
    let plain = Habit {
        pool: RECYCLED,
        hold: milliseconds(100),
        pause,
        slanders: 0.01,
        abandons: 0.02,
        discards: 0.02,
        ..CAREFUL
    };
    vec![plain, Habit { hasty: true, ..plain }, Habit { labels: true, hold: milliseconds(400), ..plain }]
}

/// The low callers take all the pods that can be made, and the normal ones come now and then.
fn on_simulated_nodes() -> Vec<Habit> {
    let flood = Habit {
        pool: SIMULATED,
        callers: 3,
        identity: TRAINER,
        priority: Priority::Low,
        batch: Some(40),
        hold: milliseconds(800),
        pause: milliseconds(50),
        abandons: 0.03,
        ..CAREFUL
    };
    let normal = Habit { priority: Priority::Normal, pause: seconds(1), hasty: true, ..flood };
    vec![
        flood,
        Habit { identity: EVALUATOR, callers: 2, hasty: true, ..flood },
        Habit { identity: EVALUATOR, callers: 1, batch: Some(10), ..normal },
        Habit { identity: PERSON, callers: 4, batch: None, ..normal },
    ]
}

pub fn short_round() -> Vec<Habit> {
    let rest = seconds(3);
    [one_at_a_time(10, milliseconds(300), rest), in_batches(rest), on_recycled_pods(seconds(1))].concat()
}

/// Most of the machine is left to the simulated pool. So real pods are used up more slowly, and most of the shared
/// leases come in batches, which cost less.
pub fn long_round() -> Vec<Habit> {
    let rest = seconds(8);
    let shared = Habit {
        pool: WIDE,
        callers: 3,
        identity: TRAINER,
        batch: Some(48),
        hold: Duration::ZERO,
        pause: milliseconds(250),
        hasty: true,
        checks: 0.05,
        abandons: 0.002,
        ..CAREFUL
    };
    let on_real_pods =
        [one_at_a_time(20, milliseconds(200), rest), in_batches(rest), on_recycled_pods(seconds(1))];
    [on_real_pods.concat(), on_simulated_nodes(), vec![shared]].concat()
}
