//! Showing what has become of a claim's pod.

use std::time::Duration;

use warmpod_client::{Lease, Reason};

use super::memory::Memory;
use super::{Claims, IDLE};
use crate::api::Fault;
use crate::object::{Kind, Object};
use crate::rules::status::{self, Standing, Whereabouts};
use crate::rules::{life, sandbox};
use crate::world::{Source, now};

impl Claims {
    pub(super) async fn follow(&self, claim: &Object, memory: &mut Memory) -> Result<Duration, Fault> {
        let (namespace, name) = (claim.namespace(), life::sandbox_of(claim).unwrap_or_default());
        memory.waiting = None;
        if memory.held.as_ref().is_some_and(|(_, pod)| pod != name) {
            self.let_go(namespace, memory).await;
        }
        let sandbox = match self.world.read(Source::Mirror, Kind::Sandbox, namespace, name).await? {
            None => self.world.read(Source::Live, Kind::Sandbox, namespace, name).await?,
            seen => seen,
        };
        let Some(sandbox) = sandbox.filter(|sandbox| sandbox::belongs_to(sandbox, claim)) else {
            return self
                .publish(claim, name, None, None, &Standing::sandbox_deleted(), memory)
                .await
                .map(|()| IDLE);
        };
        let id =
            memory.held.as_ref().map_or(sandbox.annotation(warmpod_crd::LEASE_LABEL), |(id, _)| id.as_str());
        // agent-sandbox's own controller bound it. It keeps its pod until it expires or is deleted.
        if id.is_empty() {
            return Ok(IDLE);
        }
        let lease = self.lease(claim, id).await?;
        memory.held = lease.as_ref().map(life::held);
        let left = life::time(&sandbox["spec"]["shutdownTime"]).map(|time| time.since(now()));
        let is_due = left.is_some_and(|left| left.is_zero());
        let standing = if is_due { Standing::sandbox_expired() } else { Standing::of(lease.as_ref()) };
        self.publish(claim, name, Some(&sandbox), lease.as_ref(), &standing, memory).await?;
        Ok(left.filter(|_| !is_due).map_or(IDLE, |left| left.min(IDLE)))
    }

    /// `None` if warmpod does not know it as this claim's.
    pub(super) async fn lease(&self, claim: &Object, id: &str) -> Result<Option<Lease>, Fault> {
        match self.world.leases.in_namespace(claim.namespace()).get(id).await {
            Ok(lease) => Ok(Some(lease).filter(|lease| life::claim_of(lease) == Some(claim.uid()))),
            Err(error) if error.reason == Reason::LeaseNotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Writes the Sandbox's status, and then the claim's.
    pub(super) async fn publish(
        &self,
        claim: &Object,
        name: &str,
        sandbox: Option<&Object>,
        lease: Option<&Lease>,
        standing: &Standing,
        memory: &mut Memory,
    ) -> Result<(), Fault> {
        let running = lease.filter(|_| !standing.is_finished);
        let place = running.map(|lease| Whereabouts::of(lease, &self.world.settings)).unwrap_or_default();
        if let Some(sandbox) = sandbox {
            let status = sandbox::status(sandbox, standing, &place, now());
            self.world.api.set_status(Kind::Sandbox, sandbox, status).await?;
        }
        let is_edited = sandbox.is_some_and(|sandbox| sandbox::has_other_metadata(sandbox, claim));
        self.show(claim, status::bound(claim, name, standing, &place, is_edited, now()), memory).await
    }
}
