//! A claim that has a Sandbox shows what that one does, and passes its own edits on to it.

use std::time::Duration;

use warmpod_client::LeaseFilter;
use warmpod_model::{Cause, Metadata};

use super::memory::Memory;
use super::{Claims, IDLE, RECONSIDER};
use crate::api::Fault;
use crate::object::{Kind, Object};
use crate::rules::order::{adoption, amendment};
use crate::rules::{PENDING, life, spare, status};
use crate::world::{Source, now};

impl Claims {
    pub(super) async fn follow(&self, claim: &Object, memory: &mut Memory) -> Result<Duration, Fault> {
        let (world, namespace, name) =
            (&self.world, claim.namespace(), life::sandbox_of(claim).unwrap_or_default());
        memory.waiting = None;
        let amend = async |source, sandbox: &Object| {
            let stock = world.read_pool(source, namespace, life::pool_of(claim)).await?;
            Ok::<_, Fault>(amendment(claim, sandbox, stock, &world.settings))
        };
        if let Some(seen) =
            world.mirror.get(Kind::Sandbox, namespace, name).filter(|it| it.is_controlled_by(claim))
            && let amendment @ (Ok(None) | Err(_)) = amend(Source::Mirror, &seen).await?
            && status::is_shown(claim, &status::bound(claim, &seen, amendment.clone().err(), now()))
        {
            return Ok(amendment.map_or(RECONSIDER, |_| IDLE));
        }
        let mut sandbox = match world.api.get(Kind::Sandbox, namespace, name).await? {
            Some(own) if own.is_controlled_by(claim) => own,
            Some(spare) if spare::is_pooled(&spare) && !spare.is_deleting() => {
                match self.finish_adoption(claim, &spare).await? {
                    Some(own) => own,
                    None => return self.lose_sandbox(claim, memory).await,
                }
            }
            _ => return self.lose_sandbox(claim, memory).await,
        };
        let mut amendment = amend(Source::Mirror, &sandbox).await?;
        if !matches!(amendment, Ok(None)) {
            amendment = amend(Source::Live, &sandbox).await?;
        }
        if let Ok(Some(patch)) = &amendment {
            // An old copy of the claim would take its latest edit back.
            let live = world.api.get(Kind::Claim, namespace, claim.name()).await?;
            live.filter(|live| live.generation() == claim.generation()).ok_or(Fault::Overtaken)?;
            sandbox = world.api.patch(Kind::Sandbox, &sandbox, patch.clone()).await?;
        }
        let pause = if amendment.is_ok() { IDLE } else { RECONSIDER };
        self.show(claim, status::bound(claim, &sandbox, amendment.err(), now()), Some(&sandbox), memory)
            .await?;
        Ok(pause)
    }

    /// The claim was shown as Ready, and the write that was to go with that has not come through.
    async fn finish_adoption(&self, claim: &Object, spare: &Object) -> Result<Option<Object>, Fault> {
        let filter = LeaseFilter::default().key(life::lease_key(claim));
        let leases = self.world.leases.in_namespace(claim.namespace()).find_leases(filter).await?;
        let lease =
            leases.iter().find(|lease| life::pod_of(lease) == spare.name()).map(|lease| lease.id.as_str());
        let Some(lease) = lease else { return Ok(None) };
        let patch = adoption(claim, &Metadata::default(), Some(lease));
        self.world.api.patch(Kind::Sandbox, spare, patch).await.map(Some)
    }

    /// Unless that Sandbox had come to its end, the claim gets another.
    async fn lose_sandbox(&self, claim: &Object, memory: &mut Memory) -> Result<Duration, Fault> {
        let cause = Cause::new(PENDING, "its Sandbox was deleted, so it gets a new one");
        let status = if life::has_ended(claim) {
            status::restated(claim)
        } else {
            status::unbound(claim, &cause, now())
        };
        self.show(claim, status, None, memory).await.map(|()| IDLE)
    }
}
