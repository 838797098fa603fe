//! The steps between reserved leases and active ones.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use tracing::Instrument;
use warmpod_api::{Error, Reason};
use warmpod_model::request::Request;
use warmpod_model::stock::Candidate;
use warmpod_model::{Fact, Lease, LeaseChange};
use warmpod_probe::HookFailure;
use warmpod_runtime::telemetry;
use warmpod_store::{PodFact, StillReserved};

use crate::errors::store_error;
use crate::state::State;

pub type Reservation = (Lease, Arc<Candidate>);

/// Reservations whose pods have taken the hook. They are given back when this is dropped, and their pods retire.
pub struct Prepared {
    state: Arc<State>,
    reservations: Vec<Reservation>,
}

/// Too few pods are prepared.
pub struct Shortfall {
    pub prepared: Prepared,
    pub failed: usize,
    /// How the last one failed, in its pod's words too. Only the caller may see it.
    pub message: String,
}

impl Prepared {
    pub fn none(state: Arc<State>) -> Prepared {
        Prepared { state, reservations: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.reservations.len()
    }

    /// Calls the hooks of `new`, and activates all if the call then has enough. It runs to its end even if the caller
    /// hangs up, so that a retry with the key finds the leases.
    pub async fn add(
        self,
        new: Vec<Reservation>,
        request: Arc<Request>,
        max_duration: Duration,
    ) -> Result<Result<Vec<Lease>, Shortfall>, Error> {
        let task = tokio::spawn(self.prepare(new, request, max_duration).in_current_span());
        task.await
            .map_err(|_| Reason::ShuttingDown.because("this replica is stopping; try again"))?
            .map_err(store_error)
    }

    async fn prepare(
        mut self,
        new: Vec<Reservation>,
        request: Arc<Request>,
        max_duration: Duration,
    ) -> warmpod_store::Result<Result<Vec<Lease>, Shortfall>> {
        let payload = Bytes::from_owner(request.payload.clone());
        let outcomes = join_all(new.iter().map(|reservation| call_hook(reservation, payload.clone()))).await;
        let (mut failures, mut message) = (Vec::new(), String::new());
        for ((lease, candidate), outcome) in new.into_iter().zip(outcomes) {
            match outcome {
                Ok(()) => self.reservations.push((lease, candidate)),
                Err(failure) => {
                    message = failure.for_caller();
                    let pod = lease.pod_key();
                    let fact = Fact::HookFailed { lease: lease.id, message: failure.message };
                    failures.push(PodFact { pod, fact, trace: telemetry::current() });
                }
            }
        }
        self.state.apply_news(&failures).await?;
        let mut failed = failures.len();
        if self.count() >= request.size.min {
            let before = self.count();
            if let Some(leases) = self.activate(request.size.min, max_duration).await? {
                return Ok(Ok(leases));
            }
            failed += before - self.count();
            message = "a pod was lost before its lease became active".into();
        }
        Ok(Err(Shortfall { prepared: self, failed, message }))
    }

    /// `None` if fewer than `min` are left, and only those stay prepared.
    async fn activate(
        &mut self,
        min: usize,
        max_duration: Duration,
    ) -> warmpod_store::Result<Option<Vec<Lease>>> {
        // An activation that fails may yet have committed, so from here on they are not given back.
        let mut reservations = std::mem::take(&mut self.reservations);
        let with_life = |(lease, candidate): &Reservation| {
            let active = lease.after(&LeaseChange::Activated { life: max_duration }, lease.created_at);
            (lease.clone(), active.map_or(max_duration, |active| active.within(&candidate.pod).life()))
        };
        match self.state.grants.activate(&Vec::from_iter(reservations.iter().map(with_life)), min).await? {
            Ok(leases) => {
                let mut pods = reservations.iter();
                let leases = Vec::from_iter(leases.into_iter().map(|lease| {
                    let (_, candidate) =
                        pods.find(|(it, _)| it.id == lease.id).expect("they keep their order");
                    lease.within(&candidate.pod)
                }));
                self.state.witnesses.note_active(&leases[0]);
                // The provisioner may have passed over the reservations.
                self.state.outbox.demand(&leases[0].pool_uid);
                Ok(Some(leases))
            }
            Err(StillReserved(ids)) => {
                reservations.retain(|(lease, _)| ids.contains(&lease.id));
                self.reservations = reservations;
                Ok(None)
            }
        }
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        if !self.reservations.is_empty() {
            let (state, reservations) = (self.state.clone(), std::mem::take(&mut self.reservations));
            tokio::spawn(async move {
                if let Err(error) = state.release(reservations.iter().map(|(lease, _)| lease), false).await {
                    tracing::warn!(%error, "cannot give reservations back; they will expire");
                }
            });
        }
    }
}

async fn call_hook((lease, candidate): &Reservation, payload: Bytes) -> Result<(), HookFailure> {
    let Some(hook) = &candidate.pod.hook else { return Ok(()) };
    let delivered = async {
        warmpod_probe::deliver(&candidate.pod, hook, &lease.id, payload)
            .await
            .inspect_err(|failure| telemetry::fail(&failure.message))
    };
    delivered.instrument(tracing::info_span!("lease hook", pod = lease.pod)).await
}
