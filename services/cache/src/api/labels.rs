//! Holds an acquire's reply back until its pods carry the leases' labels.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use warmpod_api::{Error, Reason};
use warmpod_model::{Lease, mark};

use super::check;
use super::service::Api;
use crate::errors::{lease_ended, store_error};

impl Api {
    /// Returns the leases once Kubernetes has reported each one's label, which comes in one write with the rest. One that
    /// ends meanwhile is left out, as long as `min` remain.
    pub(super) async fn labelled(
        &self,
        mut leases: Vec<Lease>,
        min: usize,
        patience: Duration,
    ) -> Result<Vec<Lease>, Error> {
        let (began, min, mut labelled) = (Instant::now(), min.min(leases.len()), HashSet::new());
        self.state.outbox.flush();
        while began.elapsed() < patience && !self.closing.is_cancelled() {
            let pending = Vec::from_iter(leases.iter().filter(|lease| !labelled.contains(&lease.id)));
            let pods = self.state.store.pods_of_leases(&pending).await.map_err(store_error)?;
            let mut ended = HashSet::new();
            for lease in pending {
                match pods
                    .get(&lease.pod)
                    .filter(|pod| pod.holders.contains(&lease.id))
                    .map(|pod| (pod, &pod.metadata_refusal))
                {
                    None => _ = ended.insert(lease.id.clone()),
                    Some((_, Some(refusal))) if !mark::may_pass(refusal) => {
                        self.give_back(&leases).await?;
                        return Err(check::invalid(format!(
                            "Kubernetes refused the lease's labels or annotations, so it was given back: {refusal}"
                        )));
                    }
                    Some((pod, None)) if mark::is_shown(pod, &lease.id) => {
                        _ = labelled.insert(lease.id.clone())
                    }
                    Some(_) => {}
                }
            }
            // The caller cannot renew a lease that it has yet to be given.
            if began.elapsed() > leases[0].ttl / 4 {
                let renewed =
                    self.state.renewals.renew(&Vec::from_iter(&leases), None).await.map_err(store_error)?;
                for (lease, renewed) in leases.iter_mut().zip(renewed) {
                    match renewed {
                        Ok(renewed) => *lease = renewed,
                        Err(_) => _ = ended.insert(lease.id.clone()),
                    }
                }
            }
            if let Some(id) = ended.iter().next().filter(|_| leases.len() - ended.len() < min) {
                self.give_back(&leases).await?;
                return Err(lease_ended(&self.find(&leases[0].namespace, id).await?));
            }
            leases.retain(|lease| !ended.contains(&lease.id));
            if leases.iter().all(|lease| labelled.contains(&lease.id)) {
                return Ok(leases);
            }
            // A large batch is read less often.
            let longest = Duration::from_millis(200 + leases.len() as u64);
            tokio::time::sleep((began.elapsed() / 4).clamp(Duration::from_millis(5), longest)).await;
        }
        let late = leases.iter().find(|lease| !labelled.contains(&lease.id)).unwrap_or(&leases[0]);
        let next = if late.key.is_some() {
            "try again with the same key"
        } else {
            self.give_back(&leases).await?;
            "the lease had no key, so it was given back"
        };
        Err(Reason::MetadataPending.because(format!(
            "pod {} does not carry the lease's labels yet, so check the provisioner; {next}",
            late.pod
        )))
    }

    async fn give_back(&self, leases: &[Lease]) -> Result<(), Error> {
        self.state.release(leases.iter(), false).await.map_err(store_error)
    }
}
