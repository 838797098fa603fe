//! Trying a pool's newest revision with one pod, while the last proven one serves.

use std::time::Duration;

use super::{Need, Planner, SCHEDULING, Supply, superseded};
use crate::{Ending, Fact, Pod, PoolSpec, backoff};

/// How long a pod that Kubernetes cannot start may keep a working one out.
const PATIENCE: Duration = Duration::from_secs(15);
/// After a failed trial, no working pod makes room for the next for this long.
const REST: Duration = Duration::from_secs(900);
/// A pod that finds no node is lent a free pod's room for this long, which covers the usual grace period.
const LOAN: Duration = Duration::from_secs(60);

impl<'a> Planner<'a> {
    /// Takes what the trial needs out of `need`.
    pub(super) fn try_out(&mut self, newest: &PoolSpec, supply: &mut Supply<'a>, need: &mut Need) {
        let favoured = self.state.refusal.is_none() && !self.failed_lately(newest);
        match supply.trial {
            Some(trial) => self.follow_trial(trial, newest, favoured, supply, need),
            None if self.allowance(newest) == 0 => {}
            None if favoured && need.room == 0 => {
                let spare = need.undisturbed.then(|| supply.old.pop().or_else(|| supply.current.pop()));
                spare.flatten().into_iter().for_each(|pod| self.dismiss(pod, superseded()));
            }
            None => {
                self.plan.trial = favoured || (need.room > need.missing && need.unscheduled == 0);
                need.room -= usize::from(self.plan.trial);
            }
        }
    }

    /// One rejection does not count: a kubelet may reject a pod while it still counts another as running.
    fn failed_lately(&mut self, newest: &PoolSpec) -> bool {
        let state = self.state;
        let end = state.fallback.as_ref().and_then(|fallback| fallback.failed_trial.as_ref()?.end.as_ref());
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
        } else if !placed && favoured && !waiting && self.is_on_loan(trial) {
            need.missing = need.missing.saturating_sub(1);
            let whole = need.undisturbed && supply.current.len() + supply.old.len() >= need.wanted;
            let spare =
                supply.old.last().or(supply.current.last()).filter(|pod| whole && pod.holders.is_empty());
            spare.into_iter().for_each(|pod| self.dismiss(pod, superseded()));
        }
    }

    /// The loan is made again after each rest, for as long as the pod finds no node.
    fn is_on_loan(&mut self, trial: &Pod) -> bool {
        let rounds = self.state.now.since(trial.created_at).as_secs() / REST.as_secs();
        let begins = trial.created_at + REST * rounds as u32 + SCHEDULING;
        self.reached(begins) && !self.reached(begins + LOAN)
    }
}
