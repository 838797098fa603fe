//! From pods that have answered to durable leases.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tracing::Instrument;
use warmpod_api::{Error, Reason};
use warmpod_model::acquire::{Outcome, Setback, reservation};
use warmpod_model::address::{self, Verdict};
use warmpod_model::grant::{Draft, Loss, Progress, Proposal};
use warmpod_model::queue::Ticket;
use warmpod_model::request::{Priority, Request};
use warmpod_model::stock::Candidate;
use warmpod_model::{Lease, Pool, PoolSpec};
use warmpod_runtime::telemetry;

use super::claims::Claim;
use super::context::Context;
use super::pool_cache::PoolCache;
use super::probes::pass_over;
use super::readings::Reading;
use crate::errors::store_error;

const LOOK_UPS_AT_ONCE: usize = 32;

pub struct Commit<'a> {
    pub context: &'a Context,
    pub cache: &'a PoolCache,
    pub request: &'a Arc<Request>,
    pub reading: &'a Reading,
    pub pool: &'a Pool,
    pub spec: &'a PoolSpec,
    pub ticket: Option<Ticket>,
    pub progress: Progress,
}

/// Each lease with its pod, or how the commit lost.
pub type Committed = Result<Vec<(Lease, Arc<Candidate>)>, Outcome>;

impl Commit<'_> {
    /// If pods are lost, the others stay in `answered`.
    pub async fn run(&self, answered: &mut Vec<Claim>) -> Result<Committed, Error> {
        let claimed = answered.len();
        if address::needs_look_up(self.reading.view_age(), !self.request.payload.is_empty()) {
            Box::pin(self.confirm_addresses(answered)).await?;
        }
        let drafts = self.draft(answered);
        if answered.len() < claimed {
            return Ok(Err(Outcome::LostPods(claimed - answered.len())));
        }
        let proposal = Proposal {
            request: self.request.clone(),
            pool_uid: self.pool.uid.clone(),
            generation: self.pool.generation,
            drafts,
            progress: self.progress,
            ticket: self.ticket,
            max_staleness: self.context.max_staleness,
            trace: telemetry::current(),
        };
        let submitted = self.submit(proposal).instrument(tracing::info_span!("commit lease"));
        let (proposal, verdict) = submitted.await.map_err(store_error)?;
        let granted = match verdict {
            Ok(granted) => granted,
            Err(loss) => return Ok(Err(self.lose(loss, answered))),
        };
        let won = answered.drain(..).zip(proposal.drafts).enumerate();
        let won = won.filter(|(at, _)| granted.drafts.binary_search(at).is_ok());
        let leases = won.map(|(_, (claim, Draft { lease, .. }))| {
            let (candidate, life) = (claim.candidate.clone(), lease.life());
            claim.note_grant();
            // A shared pod's leases write no events, and it is to be labelled before a drain finds it.
            if lease.shared && candidate.pod.lease_label().is_none() {
                self.context.state.outbox.demand_soon(&self.pool.uid);
            }
            (lease.begun(granted.at, life).within(&candidate.pod), candidate)
        });
        Ok(Ok(leases.collect()))
    }

    /// Lets go of the pods that the API server no longer has at the address that answered, or no longer calls Ready
    /// if that is all their probe.
    async fn confirm_addresses(&self, answered: &mut Vec<Claim>) -> Result<(), Error> {
        let (state, view_age) = (&self.context.state, self.reading.view_age());
        let has_payload = !self.request.payload.is_empty();
        let judge = move |claim: Claim| async move {
            if claim.confirmed {
                return (claim, Verdict::Grant);
            }
            let (pod, span) = (&claim.candidate.pod, tracing::info_span!("confirm address"));
            let verdict = address::judge(
                pod,
                &state.lookup.pod(&pod.key()).instrument(span).await,
                view_age,
                has_payload,
            );
            (claim, verdict)
        };
        let mut verdicts = stream::iter(std::mem::take(answered)).map(judge).buffered(LOOK_UPS_AT_ONCE);
        while let Some((mut claim, verdict)) = verdicts.next().await {
            match verdict {
                Verdict::Grant => {
                    claim.confirmed = true;
                    answered.push(claim);
                }
                Verdict::PassOver => {
                    let why = match claim.candidate.pod.probe.dials() {
                        true => "its address answered, but the API server no longer has the pod there",
                        false => "the API server no longer has the pod Ready at its address",
                    };
                    pass_over(claim, state.clone(), why.into());
                }
                Verdict::Unverified => {
                    return Err(Reason::ViewStale.because(
                        "no pod was granted: this pool's probe is the kubelet's word, and neither the watcher nor \
                         the API server can give that now",
                    ));
                }
                Verdict::Withhold => {
                    return Err(Reason::ViewStale.because(
                        "the payload was not sent: neither the watcher nor the API server can say whose the pod's \
                         address is now, and the pod does not name itself in warmpod-pod-uid",
                    ));
                }
            }
        }
        Ok(())
    }

    /// Lets go of the pods that are no longer on offer, as a newer reading may have brought a newer spec.
    fn draft(&self, answered: &mut Vec<Claim>) -> Vec<Draft> {
        // A batch becomes active at one instant, so if any of its pods has a hook, all are reserved.
        let timeouts = answered.iter().filter_map(|claim| Some(claim.candidate.pod.hook.as_ref()?.timeout));
        let timeout = timeouts.max().or((self.progress.prepared > 0).then_some(Duration::ZERO));
        let reserved_for = timeout.map(|timeout| reservation(timeout, self.request.batch));
        let (mut drafts, now) = (Vec::new(), self.reading.now());
        answered.retain(|Claim { candidate, slot, .. }| {
            let id = uuid::Uuid::now_v7().to_string();
            let lease = self.request.draft(id, (&candidate.pod, *slot), self.spec, reserved_for, now);
            let lease = lease.filter(|lease| lease.pool_uid == self.pool.uid);
            lease.map(|lease| drafts.push(Draft { lease, version: candidate.version })).is_some()
        });
        drafts
    }

    async fn submit(
        &self,
        mut proposal: Proposal,
    ) -> warmpod_store::Result<(Proposal, warmpod_store::Verdict)> {
        if proposal.is_ordinary(self.spec) && !self.reading.stock.queue.has_waiter_of(Priority::Normal) {
            match self.cache.grants_at_once.submit(proposal).await? {
                (proposal, Some(granted)) => return Ok((proposal, Ok(granted))),
                (hindered, None) => proposal = hindered,
            }
        }
        self.cache.grants_in_turn.submit(proposal).await
    }

    fn lose(&self, loss: Loss, answered: &mut Vec<Claim>) -> Outcome {
        Outcome::Lost(match loss {
            Loss::PodsTaken(taken) => {
                self.cache.claims.note_lost_race();
                let (taken, mut places) = (HashSet::<usize>::from_iter(taken), 0..);
                answered.retain(|_| places.next().is_some_and(|at| !taken.contains(&at)));
                return Outcome::LostPods(taken.len());
            }
            Loss::Untrusted | Loss::ViewStale | Loss::PoolChanged | Loss::Deadlock => Setback::Outdated,
            Loss::KeyTaken => Setback::KeyTaken,
            Loss::NotItsTurn => Setback::NotItsTurn,
            Loss::OverLimit => Setback::OverLimit,
        })
    }
}
