//! The writes that a pool's calls share.

use std::sync::Arc;

use warmpod_model::Lease;
use warmpod_model::grant::Proposal;
use warmpod_store::{Changed, Granted, Result, Verdict, Witness};

use crate::batch::Work;
use crate::continuity::Lane;
use crate::state::State;

pub struct GrantsAtOnce(pub Arc<State>);
pub struct GrantsInTurn(pub Arc<State>);
pub struct Releases(pub Arc<State>);

impl Work for GrantsAtOnce {
    type Item = Proposal;
    type Outcome = Option<Granted>;

    async fn run(&self, proposals: &[&Proposal]) -> Result<Vec<Option<Granted>>> {
        let outcomes = self.0.grants.grant_at_once(proposals).await?;
        announce(&self.0, Lane::AtOnce, proposals, outcomes.iter().map(Option::as_ref));
        Ok(outcomes)
    }
}

impl Work for GrantsInTurn {
    type Item = Proposal;
    type Outcome = Verdict;

    fn go_together(one: &Proposal, other: &Proposal) -> bool {
        one.may_commit_with(other)
    }

    async fn run(&self, proposals: &[&Proposal]) -> Result<Vec<Verdict>> {
        let verdicts = self.0.grants.grant_in_turn(proposals).await?;
        announce(&self.0, Lane::InTurn, proposals, verdicts.iter().map(|verdict| verdict.as_ref().ok()));
        Ok(verdicts)
    }
}

fn announce<'a>(
    state: &State,
    lane: Lane,
    proposals: &[&Proposal],
    outcomes: impl Iterator<Item = Option<&'a Granted>>,
) {
    let served =
        Vec::from_iter(proposals.iter().zip(outcomes).filter_map(|(it, granted)| Some((it, granted?))));
    let Some((latest, granted)) = served.last() else { return };
    let lease = &latest.drafts[granted.drafts[0]].lease;
    let witness = Witness { lease: lease.id.clone(), granted_at: granted.at, active: false };
    state.witnesses.note(&lease.pool_uid, lane, granted.run.clone(), witness);
    if !lease.shared {
        state.outbox.flush_soon(served.iter().map(|(_, granted)| granted.drafts.len()).sum());
    } else if served.iter().any(|(proposal, _)| proposal.ticket.is_some()) {
        // No event tells the provisioner that a caller has left the queue.
        state.outbox.demand(&lease.pool_uid);
    }
}

impl Work for Releases {
    type Item = Arc<Lease>;
    type Outcome = Changed;

    async fn run(&self, leases: &[&Arc<Lease>]) -> Result<Vec<Changed>> {
        let released =
            self.0.grants.release_shared(&Vec::from_iter(leases.iter().map(|lease| &***lease))).await?;
        self.0.count_releases(released.leases.iter().flatten().count());
        if released.awaited {
            self.0.outbox.demand(&leases[0].pool_uid);
        }
        Ok(released.leases)
    }
}
