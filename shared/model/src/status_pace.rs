//! How often a pool's status is written to its resource. Postgres, and so the lease API, always has the latest.

use std::time::Duration;

use crate::{CauseKind, Condition, ConditionKind, Pool, PoolStatus, Time};

const LEAST: Duration = Duration::from_millis(250);
const MOST: Duration = Duration::from_secs(5);

/// The last write, and how long a routine change must wait after it.
#[derive(Clone, Debug, Default)]
pub struct StatusPace {
    written: Option<(Time, PoolStatus)>,
    routine_pause: Duration,
}

impl StatusPace {
    /// How long the pool's status has yet to wait.
    pub fn wait(&self, pool: &Pool, now: Time) -> Duration {
        let Some((at, written)) = self.written.as_ref().filter(|(at, _)| *at <= now) else {
            return Duration::ZERO;
        };
        let is_routine = essence(written, pool) == essence(&pool.status, pool);
        (*at + if is_routine { self.routine_pause } else { LEAST }).since(now)
    }

    /// The pause doubles while changes keep coming, so a busy pool writes seldom and a quiet one at once.
    pub fn note_write(&mut self, pool: &Pool, now: Time) {
        let doubled = 2 * self.routine_pause;
        let is_busy = self.written.as_ref().is_some_and(|(at, _)| now.since(*at) < doubled);
        self.routine_pause = if is_busy { doubled.min(MOST) } else { LEAST };
        self.written = Some((now, pool.status.clone()));
    }
}

/// A status without what changes in the course of business: the target, and all that a recycled lease moves, since
/// nothing else about such a lease costs a write to the API server.
fn essence(status: &PoolStatus, pool: &Pool) -> PoolStatus {
    let recycles = pool.spec.as_ref().is_some_and(|spec| spec.recycle.is_some());
    let mut essence = match recycles {
        true => PoolStatus { generation: status.generation, ..PoolStatus::default() },
        false => PoolStatus { warm_target: 0, ..status.clone() },
    };
    let is_busy = |condition: &&Condition| {
        recycles
            && condition.is(ConditionKind::Ready)
            && [CauseKind::Warm, CauseKind::Filling, CauseKind::AtMax]
                .into_iter()
                .any(|kind| condition.cause.is(kind))
    };
    essence.conditions = status.conditions.iter().filter(|condition| !is_busy(condition)).cloned().collect();
    for condition in essence.conditions.iter_mut().filter(|condition| condition.is(ConditionKind::AutoWarm)) {
        condition.cause.message.clear();
    }
    essence
}
