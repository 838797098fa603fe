//! The two statements that a pool's calls share.

use std::sync::Arc;
use std::time::Duration;

use warmpod_model::{Lease, Time};
use warmpod_store::{Claim, Granted, Result, Witness};

use crate::batch::Work;
use crate::ledger::Ledger;

pub struct Grants {
    pub ledger: Arc<Ledger>,
    pub max_staleness: Duration,
}

pub struct Releases(pub Arc<Ledger>);

impl Work for Grants {
    type Item = Claim;
    type Outcome = Option<Time>;

    async fn run(&self, claims: &[&Claim]) -> Result<Vec<Option<Time>>> {
        let Granted { times: outcomes, run } = self.ledger.grants.grant(claims, self.max_staleness).await?;
        if let Some((lease, granted_at)) =
            claims.iter().zip(&outcomes).find_map(|(claim, at)| Some((&claim.lease, (*at)?)))
        {
            self.ledger.witnesses.note(
                &lease.pool_uid,
                run,
                Witness { lease: lease.id.clone(), granted_at, active: false },
            );
        }
        if claims.iter().any(|claim| !claim.lease.shared) {
            self.ledger.outbox.flush_soon(claims.len());
        } else if let Some(claim) = claims.iter().find(|claim| claim.ticket.is_some()) {
            // No event tells the provisioner that a caller has left the queue.
            self.ledger.outbox.demand(&claim.lease.pool_uid);
        }
        Ok(outcomes)
    }
}

impl Work for Releases {
    type Item = Arc<Lease>;
    type Outcome = Option<Lease>;

    async fn run(&self, leases: &[&Arc<Lease>]) -> Result<Vec<Option<Lease>>> {
        let released =
            self.0.grants.release_shared(&Vec::from_iter(leases.iter().map(|lease| &***lease))).await?;
        self.0.count_releases(released.leases.iter().flatten().count());
        if released.awaited {
            self.0.outbox.demand(&leases[0].pool_uid);
        }
        Ok(released.leases)
    }
}
