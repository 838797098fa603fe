//! A claim that has a Sandbox shows what that one does, and passes its own edits on to it.

use std::time::Duration;

use serde_json::Value;
use warmpod_model::{Cause, Metadata};

use super::memory::Memory;
use super::{Claims, IDLE, RECONSIDER};
use crate::api::Fault;
use crate::object::{Kind, Object};
use crate::rules::order::{adoption, amendment, is_up_to_date};
use crate::rules::{PENDING, life, spare, status};
use crate::world::{Source, now};

impl Claims {
    pub(super) async fn follow(&self, claim: &Object, memory: &mut Memory) -> Result<Duration, Fault> {
        memory.waiting = None;
        if let Some(pause) = self.pause_if_in_step(claim).await? {
            return Ok(pause);
        }
        let Some(sandbox) = self.own_sandbox(claim).await? else {
            return self.lose_sandbox(claim, memory).await;
        };
        let (sandbox, refusal) = self.amend(claim, sandbox).await?;
        let pause = if refusal.is_none() { IDLE } else { RECONSIDER };
        self.show(claim, status::bound(claim, &sandbox, refusal, now()), Some(&sandbox), memory).await?;
        Ok(pause)
    }

    /// When to look again, if by the mirror there is nothing to write.
    async fn pause_if_in_step(&self, claim: &Object) -> Result<Option<Duration>, Fault> {
        let name = life::sandbox_of(claim).unwrap_or_default();
        let seen = self.world.mirror.get(Kind::Sandbox, claim.namespace(), name);
        let Some(seen) = seen.filter(|seen| seen.is_controlled_by(claim)) else { return Ok(None) };
        let (refusal, pause) = match self.amendment(Source::Mirror, claim, &seen).await? {
            Ok(Some(_)) => return Ok(None),
            Ok(None) => (None, IDLE),
            Err(cause) => (Some(cause), RECONSIDER),
        };
        Ok(status::is_shown(claim, &status::bound(claim, &seen, refusal, now())).then_some(pause))
    }

    /// The Sandbox that the claim names, read live, if it is the claim's or can become so.
    async fn own_sandbox(&self, claim: &Object) -> Result<Option<Object>, Fault> {
        let name = life::sandbox_of(claim).unwrap_or_default();
        match self.world.api.get(Kind::Sandbox, claim.namespace(), name).await? {
            Some(own) if own.is_controlled_by(claim) => Ok(Some(own)),
            Some(spare) if spare::is_pooled(&spare) && !spare.is_deleting() => {
                self.finish_adoption(claim, &spare).await
            }
            _ => Ok(None),
        }
    }

    /// Passes the claim's edits on. Returns the Sandbox as it then is, and why they are refused, if they are.
    async fn amend(&self, claim: &Object, sandbox: Object) -> Result<(Object, Option<Cause>), Fault> {
        let mut amendment = self.amendment(Source::Mirror, claim, &sandbox).await?;
        if !matches!(amendment, Ok(None)) {
            amendment = self.amendment(Source::Live, claim, &sandbox).await?;
        }
        let Ok(Some(patch)) = amendment else { return Ok((sandbox, amendment.err())) };
        // An old copy of the claim would take its latest edit back.
        let live = self.world.api.get(Kind::Claim, claim.namespace(), claim.name()).await?;
        live.filter(|live| live.generation() == claim.generation()).ok_or(Fault::Overtaken)?;
        Ok((self.world.api.patch(Kind::Sandbox, &sandbox, patch).await?, None))
    }

    /// Most claims are never edited, and for those the pool is not read.
    async fn amendment(
        &self,
        source: Source,
        claim: &Object,
        sandbox: &Object,
    ) -> Result<Result<Option<Value>, Cause>, Fault> {
        if is_up_to_date(claim, sandbox) {
            return Ok(Ok(None));
        }
        let stock = self.world.read_pool(source, claim.namespace(), life::pool_of(claim)).await?;
        Ok(amendment(claim, sandbox, stock, &self.world.settings))
    }

    /// The claim was shown as Ready, and the write that was to go with that has not come through.
    async fn finish_adoption(&self, claim: &Object, spare: &Object) -> Result<Option<Object>, Fault> {
        let Some(lease) = self.world.find_lease(claim.uid(), spare).await? else { return Ok(None) };
        let patch = adoption(claim, &Metadata::default(), Some(&lease));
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
