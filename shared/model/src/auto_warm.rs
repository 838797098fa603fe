//! Ties [the policy](crate::sizing) to a pool: what it is told of the pool's rows, and what the pool makes of its aim.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::cause::pods;
use crate::plan::SCHEDULING;
use crate::sizing::{Aim, Arrivals, Goal, Seen, Sizer};
use crate::{Cause, Pod, PodState, PoolState, Time, WarmTarget, explain, time_of_lease};

/// The most starts, and the most reuses, that one plan tells the policy of.
const SAMPLE: usize = 32;
/// A limit bites in bursts, and the condition would flap with them.
const LIMIT_SHOWS_FOR: Duration = Duration::from_secs(30);
/// The figures move with every call, and each new message is a write to the API server.
const BETWEEN_MESSAGES: Duration = Duration::from_secs(10);

/// What a pool with `autoWarm` carries from one plan to the next. It is stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learned {
    sizer: Sizer,
    /// The ends of the latest start and of the latest reset that the policy has heard of.
    started: Time,
    reset: Time,
    /// What last kept the pool from its target, and when.
    limit: Option<(Time, Cause)>,
    told: Option<Told>,
}

/// What the condition says, since when, and of which target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Told {
    at: Time,
    generation: i64,
    warm: u32,
    cause: Cause,
}

impl Learned {
    /// Takes in the `arrivals` since the last plan. `None` if the pool does not size itself.
    pub fn advance(&mut self, state: &PoolState, arrivals: &[Arrivals]) -> Option<WarmTarget> {
        let spec = &state.serving().filter(|_| state.sizes_itself())?;
        let (hit_rate, now) = (spec.auto_warm?.hit_rate, state.now);
        // The reserve comes on top, so that a call of low priority finds the pods that the policy means for it.
        let reserve = spec.reserve.min(spec.max);
        let goal = Goal {
            hit_rate,
            warm: spec.warm.saturating_sub(reserve),
            max: spec.max - reserve,
            recycles: spec.recycle.is_some(),
        };
        let free = state.offered(spec);
        let trouble = explain::cannot_start(state, spec).map(|obstacle| obstacle.cause);
        let in_use = state.count(|pod| pod.is_held(now) || pod.state == PodState::Resetting);
        let seen = Seen {
            now,
            arrivals,
            starts: &sample(state, &mut self.started, start),
            cycles: &sample(state, &mut self.reset, last_use),
            in_use: (state.counted.held + in_use) as u32,
            held_back: trouble.is_some() && free < state.warm() + state.waiting,
        };
        let aim = self.sizer.step(&goal, &seen);
        let (warm, keep) = (aim.warm + reserve, aim.keep + reserve);

        // The policy does not see the places that retired pods and suspects take.
        let room = (spec.max as usize).saturating_sub(state.occupied());
        let is_cramped = free + state.count(Pod::is_starting) + room < warm as usize;
        if let Some(cause) = trouble.filter(|_| free < warm as usize) {
            self.limit = Some((now, Cause::new("LimitedByCluster", cause.to_string())));
        } else if (aim.capped || is_cramped) && aim.hit_rate.is_some() {
            // Before the first call, the aim is only a guess.
            let message = format!("its max of {} leaves too little room", spec.max);
            self.limit = Some((now, Cause::new("LimitedByMax", message)));
        }
        self.limit.take_if(|(at, _)| now.since(*at) >= LIMIT_SHOWS_FOR);
        let cause = self.tell(state, warm, describe(warm, hit_rate, &aim));
        Some(WarmTarget { warm, keep, due: aim.due, is_limited: self.limit.is_some(), cause })
    }

    /// The condition's cause. Its figures alone do not renew it, until it is [`BETWEEN_MESSAGES`] old.
    fn tell(&mut self, state: &PoolState, warm: u32, aim: String) -> Cause {
        let cause = match &self.limit {
            Some((_, limit)) => Cause::new(&limit.reason, format!("{}; {aim}", limit.message)),
            None => Cause::new("Following", aim),
        };
        let (now, generation) = (state.now, state.pool.generation);
        self.told.take_if(|told| {
            (told.generation, told.warm, &told.cause.reason) != (generation, warm, &cause.reason)
                || (told.cause != cause && now.since(told.at) >= BETWEEN_MESSAGES)
        });
        self.told.get_or_insert(Told { at: now, generation, warm, cause }).cause.clone()
    }
}

/// The lengths of the latest spans that have ended after `heard`, in order. `heard` then moves past them.
fn sample(state: &PoolState, heard: &mut Time, span: impl Fn(&Pod) -> Option<(Time, Time)>) -> Vec<Duration> {
    let mut spans = Vec::from_iter(state.pods.iter().filter_map(span).filter(|(_, end)| end > heard));
    spans.sort_by_key(|(_, end)| Reverse(*end));
    // A clock that was wrong must not hide every span until the time that it showed.
    *heard = spans.first().map_or(*heard, |(_, end)| *end).min(state.now);
    spans.iter().take(SAMPLE).rev().map(|(begin, end)| end.since(*begin)).collect()
}

/// A wait for a new node is left out. It would raise the aim, which would ask for more nodes.
fn start(pod: &Pod) -> Option<(Time, Time)> {
    let after_wait = pod.scheduled_at.filter(|at| at.since(pod.created_at) > SCHEDULING);
    Some((after_wait.unwrap_or(pod.created_at), pod.ready_at?))
}

/// From a recycled pod's last grant until it was free again.
fn last_use(pod: &Pod) -> Option<(Time, Time)> {
    let recycling = pod.recycling.as_ref().filter(|_| pod.state == PodState::Ready)?;
    Some((time_of_lease(pod.previous_lease()?)?, recycling.reset_at?))
}

fn describe(warm: u32, hit_rate: f64, aim: &Aim) -> String {
    let mut message =
        format!("it aims to keep {} free for a hit rate of {hit_rate}: {}", pods(warm as usize), aim.reason);
    if let Some(start) = aim.start {
        message += &format!("; a start takes {:.1} s", start.as_secs_f64());
    }
    if let Some(reached) = aim.hit_rate {
        message += &format!("; the recent hit rate is {reached:.3}");
    }
    message
}
