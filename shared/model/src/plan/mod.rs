//! What a pool should create and give up. It counts rows, not watched pods, so it cannot overshoot.

mod limits;
mod line;
mod set_aside;
mod surplus;
mod trial;

use std::cmp::Reverse;
use std::time::Duration;

pub use self::limits::Unplaced;
use self::line::Line;
use crate::{Cause, Fact, Pod, PodState, PoolSpec, PoolState, ServiceKind, Time, backoff, show_duration};

/// A suspect is not replaced before the evictor has had this long to clear it.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(2);
/// A pod that has found no node for this long is taken to need the room that others hold.
pub(crate) const SCHEDULING: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Plan {
    /// Pods by name, and what to tell them.
    pub facts: Vec<(String, Fact)>,
    /// Pods of the revision that serves.
    pub create: usize,
    /// One more, of the newest revision, which has yet to prove that it works.
    pub trial: bool,
    /// Services that pass to the first of the new pods.
    pub reuse: Vec<String>,
    /// Services to delete.
    pub collect: Vec<String>,
    /// When the plan changes by the clock alone.
    pub due: Option<Time>,
}

pub fn plan(state: &PoolState) -> Plan {
    let due = state.target.as_ref().map(|target| target.due);
    let mut planner = Planner { state, plan: Plan { due, ..Plan::default() } };
    match state.serving() {
        spec if state.pool.deleting => planner.wind_down(spec.as_ref()),
        Some(spec) => {
            planner.fill(&spec);
            planner.pass_on_services(&spec);
        }
        None => {}
    }
    state.pool.spec.iter().filter(|_| state.view_is_fresh).for_each(|spec| planner.time_drains(spec));
    planner.plan
}

/// Whether a pool that is being deleted has nothing left to wait for.
pub fn is_wound_down(state: &PoolState) -> bool {
    state.pool.deleting && state.confirmed && state.occupied() == 0
}

struct Planner<'a> {
    state: &'a PoolState,
    plan: Plan,
}

/// The pods that stay for now, and can take a lease: the free ones, and shared ones however full.
#[derive(Default)]
struct Supply<'a> {
    /// Up to date: ready, or expected to be.
    current: Line<'a>,
    /// Ready, and to be replaced.
    old: Line<'a>,
    /// It starts, and is of a revision that has not proved to work. The pool does not count on it.
    trial: Option<&'a Pod>,
    /// Recycled pods under a lease, and with `autoWarm` those being reset. The pool does not count on them, but a busy
    /// one has no others to give up.
    returning: Vec<&'a Pod>,
    /// Counted pods that do not stay. A later plan reads and dismisses them.
    unwanted: usize,
}

/// How the supply compares with what the pool should have.
struct Need {
    wanted: usize,
    missing: usize,
    /// Places left under `max`.
    room: usize,
    /// Pods of the supply for which the cluster has no room, and one more if a quota has none.
    unscheduled: usize,
    /// No pod is on its way out.
    undisturbed: bool,
}

impl Supply<'_> {
    /// How many pods seat every holder and every waiter, and leave `warm` pods with a free slot.
    fn wanted(&self, spec: &PoolSpec, warm: usize, waiting: usize) -> usize {
        let slots = spec.sharing.map_or(1, |sharing| sharing.slots as usize);
        let held: usize = self.current.pods.iter().chain(&self.old.pods).map(|pod| pod.holders.len()).sum();
        let full = self.current.pods.iter().filter(|pod| pod.holders.len() >= slots).count();
        (held + waiting + warm).div_ceil(slots).max(full + warm)
    }
}

impl<'a> Planner<'a> {
    fn wind_down(&mut self, spec: Option<&PoolSpec>) {
        spec.into_iter().for_each(|spec| self.give_up_set_aside(spec, 0));
        for pod in self.state.pods.iter().filter(|pod| pod.is_live()) {
            if pod.draining.is_none() || !pod.is_held(self.state.now) {
                let cause = Cause::new("PoolDeleted", "the pool is being deleted");
                self.plan.facts.push((pod.name.clone(), Fact::Drained { cause }));
            }
        }
    }

    fn time_drains(&mut self, spec: &PoolSpec) {
        let limit = spec.drain_timeout;
        for pod in self.state.pods.iter().filter(|pod| pod.is_held(self.state.now)) {
            if pod.drain_deadline(limit).is_some_and(|end| self.reached(end)) {
                self.plan.facts.push((pod.name.clone(), Fact::DrainTimedOut { limit }));
            }
        }
    }

    fn fill(&mut self, spec: &PoolSpec) {
        let (state, now) = (self.state, self.state.now);
        let mut supply = self.sort_out(spec);
        let wanted = supply.wanted(spec, state.warm(), state.waiting);
        let Supply { current, old, trial, returning, unwanted } = &mut supply;

        // The last in each list go first: those not ready, then the least used, then the newest.
        let usage = |pod: &Pod| Reverse((pod.holders.len(), pod.freed_at()));
        current.pods.sort_by_key(|pod| (!pod.is_up(), usage(pod), pod.ready_at, pod.created_at));
        old.pods.sort_by_key(|pod| (usage(pod), Reverse(pod.ready_at)));
        let ready = current.counted + current.pods.iter().filter(|pod| pod.is_up()).count();
        let needed = wanted.saturating_sub(ready);
        *unwanted += old.counted.saturating_sub(needed);
        for pod in old.cut_to(needed) {
            self.dismiss(pod, outdated(pod, spec));
        }

        let is_dismissal = |fact: &Fact| matches!(fact, Fact::Dismissed { .. } | Fact::Drained { .. });
        let dismissed = *unwanted + self.plan.facts.iter().filter(|(_, fact)| is_dismissal(fact)).count();
        let draining = state.count(|pod| pod.is_live() && pod.is_shared() && is_leaving(pod, now));
        let live = state.counted.pods() + state.count(Pod::is_live);
        let staying = live - dismissed - draining;
        let mut excess = staying.saturating_sub(spec.max as usize);
        let mut over_max = Vec::from_iter(trial.take_if(|_| excess > 0));
        excess -= over_max.len();
        for line in [&mut *old, &mut *current] {
            let going = excess.min(line.len());
            over_max.extend(line.cut_to(line.len() - going).into_iter().rev());
            excess -= going;
        }
        returning.sort_by_key(|pod| pod.freed_at());
        let on_last_lease = state.count(is_on_last_lease);
        over_max
            .extend(returning.drain(returning.len().saturating_sub(excess.saturating_sub(on_last_lease))..));
        for pod in over_max {
            self.dismiss(
                pod,
                Cause::new("OverMax", format!("the pool has more than its max of {}", spec.max)),
            );
        }
        self.shed_surplus(current, wanted, spec);
        if !state.confirmed {
            return;
        }

        let occupied = state.occupied();
        let mut need = Need {
            wanted,
            missing: wanted.saturating_sub(current.len()),
            room: (spec.max as usize).saturating_sub(occupied),
            unscheduled: current.pods.iter().filter(|pod| self.finds_no_node(pod)).count()
                + usize::from(wanted > current.len() && self.is_over_quota(spec)),
            undisturbed: occupied == staying && staying <= spec.max as usize,
        };
        let stopping = occupied - live;
        let short_of = need.missing.saturating_sub(need.room) + need.unscheduled;
        self.give_up_set_aside(spec, short_of.saturating_sub(stopping));
        let on_trial = state.pool.spec.as_ref().filter(|newest| newest.revision != spec.revision);
        on_trial.into_iter().for_each(|newest| self.try_out(newest, &mut supply, &mut need));

        let allowed = limits::creates_allowed(state).min(self.allowance(spec));
        self.plan.create = need.missing.min(need.room).min(allowed);

        // With no room in the pool or the cluster, one old pod goes, and the next only once the new one works.
        let full = need.missing > 0 && need.room == 0 && allowed > 0 && ready == supply.current.len();
        let cramped = need.unscheduled > 0 && ready + supply.old.len() >= wanted;
        let may_replace = need.undisturbed && on_trial.is_none() && state.refusal.is_none();
        if let Some(pod) = supply.old.pods.pop().filter(|_| (full || cramped) && may_replace) {
            self.dismiss(pod, outdated(pod, spec));
        }
    }

    /// How many pods of this revision its back-off lets be made now.
    fn allowance(&mut self, spec: &PoolSpec) -> usize {
        let Some(streak) = backoff::streak(self.state, spec) else { return usize::MAX };
        self.reached(streak.next_try());
        streak.allowance(self.state)
    }

    fn is_over_quota(&self, spec: &PoolSpec) -> bool {
        backoff::streak(self.state, spec).is_some_and(|streak| streak.is_over_quota())
    }

    fn finds_no_node(&mut self, pod: &Pod) -> bool {
        pod.is_unschedulable() && self.reached(pod.created_at + SCHEDULING)
    }

    /// Deals with each pod that needs no regard to the others, and returns the rest.
    fn sort_out(&mut self, spec: &PoolSpec) -> Supply<'a> {
        let state = self.state;
        let newest = state.pool.spec.as_ref().unwrap_or(spec);
        // A template that the API server would refuse costs no pod, even where none may be granted.
        let strict = spec.strict && state.confirmed && state.refusal.is_none();
        let mut supply = Supply::default();
        for (group, count) in &state.counted.free {
            match group.revision == spec.revision {
                true if !group.aging => supply.current.counted += count,
                false if strict => supply.unwanted += count,
                _ => supply.old.counted += count,
            }
        }
        for pod in &state.pods {
            if let Some(end) = pod.seen.as_ref().and_then(|seen| seen.deleting) {
                self.reached(end);
            }
            if pod.comes_back() && [&spec.revision, &newest.revision].contains(&&pod.revision) {
                supply.returning.push(pod);
            } else if pod.comes_back() {
                self.dismiss(pod, superseded());
            }
            if !pod.is_live() || is_leaving(pod, state.now) || (pod.is_held(state.now) && !pod.is_shared()) {
                continue;
            }
            self.time_reset(pod, spec);
            let old_template = pod.revision != spec.revision;
            let is_trial = old_template && pod.revision == newest.revision;
            if let Some(cause) = &pod.draining {
                self.dismiss(pod, cause.clone());
            } else if !pod.is_reused() && pod.lease_label().is_some() {
                self.plan.facts.push((pod.name.clone(), Fact::Restored { max_duration: spec.max_duration }));
            } else if is_trial && pod.state == PodState::Suspect {
                // The evictor's verdict records why it failed.
            } else if is_trial && supply.trial.is_none() {
                self.time_start(pod, spec);
                supply.trial = Some(pod);
            } else if (old_template && (strict || pod.ready_at.is_none()))
                || spec.offered_until(pod).is_some_and(|end| self.reached(end))
            {
                self.dismiss(pod, outdated(pod, spec));
            } else if let Some(suspicion) = pod.suspicion.as_ref().filter(|_| pod.ready_at.is_some()) {
                let doubted = suspicion.confirmed_at.is_some() || state.waiting > 0;
                if !old_template && !doubted && !self.reached(suspicion.since + BENEFIT_OF_DOUBT) {
                    supply.current.pods.push(pod);
                }
            } else if old_template || spec.aging_from(pod).is_some_and(|from| self.reached(from)) {
                supply.old.pods.push(pod);
            } else if pod.state == PodState::Resetting && state.target.is_some() {
                // The target allows for the pods that will come back.
                supply.returning.push(pod);
            } else if pod.node_health.is_none_or(|node| node.ready) {
                self.time_start(pod, spec);
                supply.current.pods.push(pod);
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

    fn time_reset(&mut self, pod: &Pod, spec: &PoolSpec) {
        if let Some((lease, began)) = pod.resetting_after().zip(pod.freed_at())
            && self.reached(began + spec.start_timeout)
        {
            let limit = show_duration(spec.start_timeout);
            let cause =
                Cause::new("ResetTimeout", format!("not free again within the startTimeout of {limit}"));
            self.plan.facts.push((pod.name.clone(), Fact::ResetFailed { lease: lease.into(), cause }));
        }
    }

    /// A single-use pod that is granted meanwhile is left to its lease. A shared one would never be found free.
    fn dismiss(&mut self, pod: &Pod, cause: Cause) {
        let fact = if pod.is_shared() { Fact::Drained { cause } } else { Fact::Dismissed { cause } };
        self.plan.facts.push((pod.name.clone(), fact));
    }

    fn pass_on_services(&mut self, spec: &PoolSpec) {
        for spare in &self.state.spare_services {
            let kind = if spare.headless { ServiceKind::Headless } else { ServiceKind::ClusterIp };
            if !spare.doomed && spec.service == Some(kind) && self.plan.reuse.len() < self.plan.create {
                self.plan.reuse.push(spare.name.clone());
            } else if spare.doomed || self.reached(spare.since + spec.idle_timeout) {
                self.plan.collect.push(spare.name.clone());
            }
        }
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

/// It retires by itself when its last lease ends.
fn is_leaving(pod: &Pod, now: Time) -> bool {
    pod.draining.is_some() && pod.is_held(now)
}

fn is_on_last_lease(pod: &Pod) -> bool {
    pod.is_recycled() && !pod.holders.is_empty() && !pod.comes_back()
}

fn outdated(pod: &Pod, spec: &PoolSpec) -> Cause {
    let at_max_age = |limit: &Duration| pod.ready_at.map(|ready| ready + *limit) == spec.offered_until(pod);
    if pod.revision != spec.revision {
        superseded()
    } else if let Some(limit) = spec.max_age.filter(at_max_age) {
        Cause::new("MaxAge", format!("replaced for the pool's maxAge of {}", show_duration(limit)))
    } else {
        Cause::new("NearDeadline", "its activeDeadlineSeconds leave too little time for a lease")
    }
}

fn superseded() -> Cause {
    Cause::new("Outdated", "the pool's template, probe, slots, hook, agent, recycling or Service has changed")
}
