//! Trying a pool's newest revision with one pod, while the last proven one serves.

use std::time::Duration;

use super::{Need, Planner, SCHEDULING, Supply, is_on_last_lease, superseded};
use crate::{ConditionKind, Ending, Fact, Pod, PoolSpec, Time, backoff};

/// How long a pod that Kubernetes cannot start may keep a working one out.
const PATIENCE: Duration = Duration::from_secs(15);
/// After a failed trial, no working pod makes room for the next for this long.
const REST: Duration = Duration::from_secs(900);
/// A pod that finds no node, or no quota, is lent a free pod's room for this long, which covers the usual grace period.
const LOAN: Duration = Duration::from_secs(60);

impl<'a> Planner<'a> {
    /// Takes what the trial needs out of `need`.
    pub(super) fn try_out(&mut self, newest: &PoolSpec, supply: &mut Supply<'a>, need: &mut Need) {
        let favoured = self.state.refusal.is_none() && !self.failed_lately(newest);
        // Each refused pod is gone at once, so the loan is timed from the start of the rollout.
        let rollout = self.state.pool.status.condition(ConditionKind::UpToDate).filter(|it| !it.holds);
        if let Some(rollout) = rollout.filter(|_| {
            favoured && supply.trial.is_none_or(|pod| pod.seen.is_none()) && self.is_over_quota(newest)
        }) {
            self.lend(rollout.since, supply, need);
        }
        match supply.trial {
            Some(trial) => self.follow_trial(trial, newest, favoured, supply, need),
            None if self.allowance(newest) == 0 => {}
            None if favoured && need.room == 0 => {
                let returning = supply.returning.pop().filter(|_| self.state.count(is_on_last_lease) == 0);
                let spare = need
                    .undisturbed
                    .then(|| supply.old.pods.pop().or_else(|| supply.current.pods.pop()).or(returning));
                spare.flatten().into_iter().for_each(|pod| self.dismiss(pod, superseded()));
            }
            None => {
                self.plan.trial = favoured || (need.room > need.missing && need.unscheduled == 0);
                need.room -= usize::from(self.plan.trial);
            }
        }
    }

    /// A quota is no fault of the revision's. Nor is one rejection: a kubelet may reject a pod while it still counts another as running.
    fn failed_lately(&mut self, newest: &PoolSpec) -> bool {
        let state = self.state;
        let end = state.fallback.as_ref().and_then(|fallback| fallback.failed_trial.as_ref()?.end.as_ref());
        let end = end.filter(|end| !end.cause.is_over_quota());
        end.filter(|end| end.how != Ending::Rejected || backoff::streak(state, newest).is_some())
            .is_some_and(|end| !self.reached(end.at + REST))
    }

    fn follow_trial(
        &mut self,
        trial: &Pod,
        newest: &PoolSpec,
        favoured: bool,
        supply: &mut Supply<'a>,
        need: &mut Need,
    ) {
        let Some(problem) = trial.seen.as_ref().and_then(|seen| seen.problem.clone()) else { return };
        let (waiting, placed) = (self.state.waiting > 0, !trial.is_unschedulable());
        let at_max = need.missing > need.room;
        if at_max || (placed && need.unscheduled > 0) {
            // An autoscaler may be bringing a node, which is worth a wait while callers are served.
            let patience = if placed || (waiting && supply.current.is_empty()) {
                PATIENCE
            } else {
                newest.start_timeout
            };
            if self.reached(trial.scheduled_at.unwrap_or(trial.created_at) + patience) {
                self.plan.facts.push((trial.name.clone(), Fact::TrialFailed { cause: problem }));
            }
        } else if !placed && favoured {
            self.lend(trial.created_at, supply, need);
        }
    }

    /// Leaves one free pod's room to the trial for a while, and again after each rest.
    fn lend(&mut self, needed_since: Time, supply: &Supply<'a>, need: &mut Need) {
        let rounds = self.state.now.since(needed_since).as_secs() / REST.as_secs();
        let begins = needed_since + REST * rounds as u32 + SCHEDULING;
        if self.state.waiting == 0 && self.reached(begins) && !self.reached(begins + LOAN) {
            need.missing = need.missing.saturating_sub(1);
            let whole = need.undisturbed && supply.current.len() + supply.old.len() >= need.wanted;
            let spare = supply
                .old
                .pods
                .last()
                .or(supply.current.pods.last())
                .filter(|pod| whole && pod.holders.is_empty());
            spare.into_iter().for_each(|pod| self.dismiss(pod, superseded()));
        }
    }
}
