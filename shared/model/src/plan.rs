//! What a pool should create and give up. It counts rows, not watched pods, so it cannot overshoot.

use std::time::Duration;

use crate::{Cause, Fact, Pod, PodState, PoolSpec, PoolState, Time, backoff, show_duration};

/// At most this many creates are outstanding, so that a quota's refusal is heard before the next lot.
const CREATE_WINDOW: usize = 32;
/// A suspect is not replaced before the evictor has had this long to clear it.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct Plan {
    /// Pods by name, and what to tell them.
    pub facts: Vec<(String, Fact)>,
    pub create: usize,
    /// When the plan changes by the clock alone.
    pub due: Option<Time>,
}

pub fn plan(state: &PoolState) -> Plan {
    let mut planner = Planner { state, plan: Plan::default() };
    match &state.pool.spec {
        _ if state.pool.deleting => planner.wind_down(),
        Some(spec) => planner.fill(spec),
        None => {}
    }
    planner.plan
}

/// Whether a pool that is being deleted has nothing left to wait for.
pub fn is_wound_down(state: &PoolState) -> bool {
    state.pool.deleting && state.count(|pod| pod.holds_capacity(state.now)) == 0
}

struct Planner<'a> {
    state: &'a PoolState,
    plan: Plan,
}

/// The free pods that stay for now.
#[derive(Default)]
struct Supply<'a> {
    /// Up to date: ready, or expected to be.
    current: Vec<&'a Pod>,
    /// Ready, and to be replaced.
    old: Vec<&'a Pod>,
}

impl<'a> Planner<'a> {
    fn wind_down(&mut self) {
        for pod in self.state.pods.iter().filter(|pod| pod.is_live()) {
            if pod.draining.is_none() || !pod.is_held(self.state.now) {
                let cause = Cause::new("PoolDeleted", "the pool is being deleted");
                self.plan.facts.push((pod.name.clone(), Fact::Drained { cause }));
            }
        }
    }

    fn fill(&mut self, spec: &PoolSpec) {
        let (state, now) = (self.state, self.state.now);
        let wanted = spec.warm as usize + state.waiting;
        let Supply { mut current, mut old } = self.sort_out(spec);

        // The last in each list go first: those not ready, then the newest.
        current.sort_by_key(|pod| (pod.state != PodState::Ready, pod.ready_at, pod.created_at));
        old.sort_by_key(|pod| std::cmp::Reverse(pod.ready_at));
        let ready = current.iter().filter(|pod| pod.state == PodState::Ready).count();
        for pod in old.split_off(wanted.saturating_sub(ready).min(old.len())) {
            self.dismiss(pod, outdated(pod, spec));
        }

        let dismissed =
            self.plan.facts.iter().filter(|(_, fact)| matches!(fact, Fact::Dismissed { .. })).count();
        let staying = state.count(Pod::is_live) - dismissed;
        for _ in spec.max as usize..staying {
            let Some(pod) = old.pop().or_else(|| current.pop()) else { break };
            self.dismiss(
                pod,
                Cause::new("OverMax", format!("the pool has more than its max of {}", spec.max)),
            );
        }
        self.shed_idle(&current, wanted, spec);

        let missing = wanted.saturating_sub(current.len());
        let occupied = state.count(|pod| pod.holds_capacity(now));
        let room = (spec.max as usize).saturating_sub(occupied);
        let mut allowed = CREATE_WINDOW.saturating_sub(state.count(|pod| pod.state == PodState::Requested));
        if let Some(streak) = backoff::streak(state, spec) {
            self.reached(streak.next_try());
            allowed = allowed.min(streak.allowance(state));
        }
        self.plan.create = missing.min(room).min(allowed);

        // A full pool gives up one old pod, and the next only once the new one has proved to work.
        let undisturbed = occupied == staying && staying <= spec.max as usize && ready == current.len();
        if let Some(pod) = old.pop().filter(|_| missing > 0 && room == 0 && allowed > 0 && undisturbed) {
            self.dismiss(pod, outdated(pod, spec));
        }
    }

    /// Deals with each pod that needs no regard to the others, and returns the rest of the free ones.
    fn sort_out(&mut self, spec: &PoolSpec) -> Supply<'a> {
        let state = self.state;
        let mut supply = Supply::default();
        for pod in &state.pods {
            if let Some(end) = pod.seen.as_ref().and_then(|seen| seen.deleting) {
                self.reached(end);
            }
            if !pod.is_live() || pod.is_held(state.now) {
                continue;
            }
            let age_limit = spec.max_age.zip(pod.ready_at);
            let old_template = pod.revision != spec.revision;
            if let Some(cause) = &pod.draining {
                self.dismiss(pod, cause.clone());
            } else if (old_template && (spec.strict || pod.ready_at.is_none()))
                || age_limit.is_some_and(|(limit, ready)| self.reached(ready + limit))
            {
                self.dismiss(pod, outdated(pod, spec));
            } else if let Some(suspicion) = pod.suspicion.as_ref().filter(|_| pod.ready_at.is_some()) {
                let doubted = suspicion.confirmed_at.is_some() || state.waiting > 0;
                if !old_template && !doubted && !self.reached(suspicion.since + BENEFIT_OF_DOUBT) {
                    supply.current.push(pod);
                }
            // Replacements start ahead of maxAge, or pods made together would all go together.
            } else if old_template
                || age_limit.is_some_and(|(limit, ready)| self.reached(ready + limit.mul_f64(0.9)))
            {
                supply.old.push(pod);
            } else if pod.node_health.is_none_or(|node| node.ready) {
                self.time_start(pod, spec);
                supply.current.push(pod);
            }
        }
        supply
    }

    /// A pod that waits for a node is the cluster autoscaler's business, and has no time limit.
    fn time_start(&mut self, pod: &Pod, spec: &PoolSpec) {
        let began = if pod.seen.is_some() { pod.scheduled_at } else { Some(pod.created_at) };
        if pod.is_starting() && began.is_some_and(|began| self.reached(began + spec.start_timeout)) {
            self.plan.facts.push((pod.name.clone(), Fact::Overdue { limit: spec.start_timeout }));
        }
    }

    fn shed_idle(&mut self, current: &[&Pod], wanted: usize, spec: &PoolSpec) {
        // Suspects are for the evictor to judge, and must not push out a pod that works.
        let sound = current.iter().filter(|pod| pod.state != PodState::Suspect);
        // One that is starting on a node is let finish, or a caller who retries would never find it ready.
        for pod in sound.skip(wanted).filter(|pod| pod.ready_at.is_some() || pod.scheduled_at.is_none()) {
            if self.reached(pod.ready_at.unwrap_or(pod.created_at) + spec.idle_timeout) {
                let message =
                    format!("beyond warm ({}), and idle for {}", spec.warm, show_duration(spec.idle_timeout));
                self.dismiss(pod, Cause::new("Surplus", message));
            }
        }
    }

    fn dismiss(&mut self, pod: &Pod, cause: Cause) {
        self.plan.facts.push((pod.name.clone(), Fact::Dismissed { cause }));
    }

    /// Whether `time` has come. If not, the plan is due again by then.
    fn reached(&mut self, time: Time) -> bool {
        let reached = time <= self.state.now;
        if !reached {
            self.plan.due = Some(self.plan.due.map_or(time, |due| due.min(time)));
        }
        reached
    }
}

fn outdated(pod: &Pod, spec: &PoolSpec) -> Cause {
    match spec.max_age.filter(|_| pod.revision == spec.revision) {
        Some(limit) => {
            Cause::new("MaxAge", format!("replaced for the pool's maxAge of {}", show_duration(limit)))
        }
        None => Cause::new("Outdated", "the pool's template or probe has changed"),
    }
}
