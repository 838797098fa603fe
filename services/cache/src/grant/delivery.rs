//! The steps between a reserved lease and an active one.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tracing::Instrument;
use warmpod_api::Error;
use warmpod_model::{Fact, Hook, Lease};
use warmpod_runtime::telemetry;
use warmpod_store::{Candidate, PodFact};

use crate::api::store_error;
use crate::ledger::Ledger;

/// How long a reservation lasts. One whose replica has died then expires, and so retires its pod.
pub fn reservation(hook: &Hook) -> Duration {
    hook.timeout + Duration::from_secs(5)
}

pub struct Delivery {
    pub ledger: Arc<Ledger>,
    pub candidate: Arc<Candidate>,
    pub hook: Hook,
    pub reserved: Lease,
    pub payload: Bytes,
    pub max_duration: Duration,
}

impl Delivery {
    /// The active lease, or how the hook failed. It runs to its end even if the caller hangs up, so that a
    /// retry with the key finds the lease.
    pub async fn run(self) -> Result<Result<Lease, String>, Error> {
        let span = tracing::info_span!("lease hook", pod = self.reserved.pod);
        let task = tokio::spawn(self.deliver().instrument(span));
        task.await.unwrap_or_else(|error| Ok(Err(error.to_string())))
    }

    async fn deliver(self) -> Result<Result<Lease, String>, Error> {
        let Delivery { ledger, candidate, hook, reserved, payload, max_duration } = self;
        if let Err(message) = warmpod_probe::deliver(&candidate.pod, &hook, &reserved.id, payload).await {
            telemetry::fail(&message);
            let fact = Fact::HookFailed { lease: reserved.id, message: message.clone() };
            let pod_fact = PodFact { pod: candidate.pod.key(), fact, trace: telemetry::current() };
            return ledger.apply_news(&pod_fact).await.map(|()| Err(message)).map_err(store_error);
        }
        let lease = ledger.grants.activate(&reserved, max_duration).await.map_err(store_error)?;
        // The provisioner may have passed over the reservation.
        ledger.outbox.demand(&reserved.pool_uid);
        let lease = lease.map(|lease| {
            let lease = lease.within(&candidate.pod);
            ledger.witnesses.note_active(&lease);
            lease
        });
        Ok(lease.ok_or_else(|| format!("pod {} was lost before its lease became active", reserved.pod)))
    }
}
