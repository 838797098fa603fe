//! Commits leases. An ordinary grant is one statement. Any other takes the pool's queue in turn, in a transaction.

mod insert;
mod inspect;

use sqlx::{Connection, PgConnection};
use warmpod_model::Time;
use warmpod_model::grant::{Award, Decision, Loss, Proposal, decide};

use self::insert::{Inserted, QueueIs, by_slot, insert};
use self::inspect::{Inspection, inspect};
use crate::error::has_code;
use crate::{Result, Store, queue};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Granted {
    /// Which of the proposal's drafts are now leases.
    pub drafts: Vec<usize>,
    /// When they began.
    pub at: Time,
    /// The run of Postgres that committed them.
    pub run: String,
}

/// What became of one proposal.
pub type Verdict = std::result::Result<Granted, Loss>;

impl Inserted {
    /// Which of these drafts went in, and which did not.
    fn split(&self, proposal: &Proposal, drafts: impl IntoIterator<Item = usize>) -> (Granted, Vec<usize>) {
        let (drafts, lost) =
            drafts.into_iter().partition(|at| self.ids.contains(&proposal.drafts[*at].lease.id));
        (Granted { drafts, at: self.at, run: self.run.clone() }, lost)
    }
}

/// Two replicas' statements can each wait for a key or a slot that the other has inserted.
fn is_deadlock(error: &sqlx::Error) -> bool {
    has_code(error, &["40P01"])
}

impl Store {
    /// Grants the first draft of each ordinary proposal for a pool, if nothing is in its way. One that gets `None`
    /// goes on to [`Store::grant_in_turn`], which may yet grant it, and else says why not.
    pub async fn grant_at_once(&self, proposals: &[&Proposal]) -> Result<Vec<Option<Granted>>> {
        let Some(newest) = proposals.last() else { return Ok(Vec::new()) };
        let alike = proposals.iter().filter(|proposal| proposal.may_commit_with(newest));
        let drafts = by_slot(alike.map(|proposal| (*proposal, &proposal.drafts[0])));
        let inserted = call!(self, |db| match insert(db, &drafts, QueueIs::Skipped).await {
            Err(error) if is_deadlock(&error) => Ok(Inserted::default()),
            other => other,
        })?;
        let granted = proposals.iter().map(|proposal| inserted.split(proposal, [0]).0);
        Ok(granted.map(|granted| Some(granted).filter(|granted| !granted.drafts.is_empty())).collect())
    }

    /// Grants what the queue's order, the reserve and the callers' limits allow. Neighbours that may share a commit do.
    pub async fn grant_in_turn(&self, proposals: &[&Proposal]) -> Result<Vec<Verdict>> {
        let mut verdicts = Vec::new();
        for group in proposals.chunk_by(|a, b| a.may_commit_with(b)) {
            verdicts.extend(call!(self, |db| match grant_group(db, group).await {
                Err(error) if is_deadlock(&error) => Ok(vec![Err(Loss::Deadlock); group.len()]),
                other => other,
            })?);
        }
        Ok(verdicts)
    }
}

async fn grant_group(db: &mut PgConnection, proposals: &[&Proposal]) -> sqlx::Result<Vec<Verdict>> {
    let (pool_uid, mut tx) = (&proposals[0].pool_uid, db.begin().await?);
    queue::lock(&mut tx, pool_uid).await?;
    let Inspection { spec, free, queue, findings } = match inspect(&mut tx, proposals).await? {
        Ok(inspection) => inspection,
        Err(loss) => return tx.rollback().await.map(|()| vec![Err(loss); proposals.len()]),
    };
    let is_contested = !queue.is_empty();
    let calls = Vec::from_iter(proposals.iter().copied().zip(findings));
    let Decision { outcomes, passed_over } = decide(&spec, free, queue, &calls);

    let awarded = proposals.iter().zip(&outcomes).flat_map(|(proposal, outcome)| {
        outcome.iter().flat_map(|award| &award.drafts).map(|at| (*proposal, &proposal.drafts[*at]))
    });
    let mut inserted = insert(&mut tx, &by_slot(awarded), QueueIs::Consulted).await?;
    let mut verdicts = Vec::new();
    for (proposal, outcome) in proposals.iter().zip(outcomes) {
        verdicts.push(match outcome {
            Ok(award) => make_up(&mut tx, proposal, award, &mut inserted).await?,
            Err(loss) => Err(loss),
        });
    }
    let served = proposals.iter().zip(&verdicts).filter(|(_, verdict)| verdict.is_ok());
    let served = Vec::from_iter(served.map(|(proposal, _)| *proposal));
    if served.is_empty() {
        return tx.rollback().await.map(|()| verdicts);
    }
    if is_contested || served.iter().any(|proposal| proposal.ticket.is_some()) {
        queue::note_served(&mut tx, pool_uid, &served, &passed_over).await?;
    }
    tx.commit().await.map(|()| verdicts)
}

/// An ordinary grant takes no lock, so it may have had a pod since the inspection. The spares make up for those.
async fn make_up(
    db: &mut PgConnection,
    proposal: &Proposal,
    award: Award,
    inserted: &mut Inserted,
) -> sqlx::Result<Verdict> {
    let (wanted, mut tried, mut spares) = (award.drafts.len(), award.drafts, award.spares.into_iter());
    loop {
        let (granted, lost) = inserted.split(proposal, tried.iter().copied());
        let more = Vec::from_iter(spares.by_ref().take(wanted - granted.drafts.len()));
        if more.is_empty() {
            let is_enough = granted.drafts.len() >= proposal.size().min;
            return Ok(if is_enough { Ok(granted) } else { Err(Loss::PodsTaken(lost)) });
        }
        let drafts = by_slot(more.iter().map(|at| (proposal, &proposal.drafts[*at])));
        inserted.ids.extend(insert(db, &drafts, QueueIs::Consulted).await?.ids);
        tried.extend(more);
    }
}
