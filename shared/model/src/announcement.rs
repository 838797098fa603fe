//! Which changes of a pool's status are worth a Kubernetes Event.

use std::time::Duration;

use crate::{Cause, CauseKind, PoolStatus};

/// A pool gets one Event of a kind in this time, so that a failing pool does not flood etcd.
pub const BETWEEN_REPEATS: Duration = Duration::from_secs(10);
/// A busy pool may reach its `max` with every lease, and that is no fault.
const BETWEEN_REPEATS_AT_MAX: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Announcement {
    pub cause: Cause,
    pub is_warning: bool,
    /// No other of this reason and type is written for so long.
    pub rest: Duration,
}

impl Announcement {
    pub fn new(cause: Cause, is_warning: bool) -> Announcement {
        Announcement { cause, is_warning, rest: BETWEEN_REPEATS }
    }
}

/// The conditions that have become alarming or have ceased to be, and a pool's reaching its `max`.
pub fn between(previous: &PoolStatus, current: &PoolStatus) -> Vec<Announcement> {
    let mut news = Vec::new();
    for condition in &current.conditions {
        let before = previous.conditions.iter().find(|old| old.kind == condition.kind);
        let alarm = before.filter(|old| old.is_alarming()).map(|old| &old.cause.reason);
        match (alarm, condition.is_alarming()) {
            (_, true) if alarm != Some(&condition.cause.reason) => {
                news.push(Announcement::new(condition.cause.clone(), true))
            }
            (Some(reason), false) => news.push(Announcement::new(
                Cause::new("Recovered", format!("{reason} no longer applies")),
                false,
            )),
            _ => {}
        }
        // It is a warning once callers wait.
        let was_at_max = before.is_some_and(|old| old.cause.is(CauseKind::AtMax));
        if condition.cause.is(CauseKind::AtMax)
            && (!was_at_max || current.is_wanted() && !previous.is_wanted())
        {
            let (cause, is_warning) = (condition.cause.clone(), current.is_wanted());
            news.push(Announcement { cause, is_warning, rest: BETWEEN_REPEATS_AT_MAX });
        }
    }
    news
}
