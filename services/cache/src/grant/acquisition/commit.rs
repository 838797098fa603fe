//! From a pod that has answered to a durable lease.

use std::time::{Duration, Instant};

use tracing::Instrument;
use warmpod_api::{Error, Reason};
use warmpod_model::address::{self, Verdict};
use warmpod_model::{Cause, Lease, LeaseState, Place, Pool, PoolSpec, Time};
use warmpod_runtime::telemetry;

use super::{Acquisition, Found, SHORT_POLL};
use crate::api::store_error;
use crate::grant::delivery::{Delivery, reservation};
use crate::grant::shelf::{Claim, Reading};
use crate::grant::trial;

/// A payload that every pod refuses must not use up the pool.
const MOST_FAILED_HOOKS: usize = 3;

impl Acquisition<'_> {
    pub(super) async fn commit(
        &mut self,
        claim: Claim,
        pool: &Pool,
        spec: &PoolSpec,
        reading: &Reading,
    ) -> Result<Found, Error> {
        let candidate = claim.candidate.clone();
        let has_payload = !self.wish.payload.is_empty();
        if !claim.named && address::needs_look_up(reading.view_age(), has_payload) {
            let key = candidate.pod.key();
            let found = Box::pin(self.granter.ledger.lookup.pod(&key))
                .instrument(tracing::info_span!("confirm address"));
            match address::judge(&candidate.pod, &found.await, reading.view_age(), has_payload) {
                Verdict::Grant => {}
                Verdict::PassOver => {
                    let why = "its address answered, but the API server no longer has the pod there";
                    trial::pass_over(claim, self.granter.ledger.clone(), why.into());
                    return Ok(None);
                }
                Verdict::Withhold => {
                    return Err(Reason::ViewStale.because(
                        "the payload was not sent: neither the watcher nor the API server can say whose the pod's \
                         address is now, and the pod does not name itself in warmpod-pod-uid",
                    ));
                }
            }
        }
        let longest = candidate.pod.longest_lease(spec.max_duration, reading.now());
        let life = candidate.pod.hook.as_ref().map_or(longest, reservation);
        // A newer reading may have brought a newer spec while the probe ran.
        let offered = candidate.pod.pool_uid == pool.uid && spec.offers(&candidate.pod, reading.now());
        let Some(lease) = self.draft(&claim, spec).filter(|_| offered) else {
            return Box::pin(self.lose(claim, pool)).await;
        };
        let wanted = warmpod_store::Claim {
            lease: lease.begun(Time(0), life),
            version: candidate.version,
            generation: pool.generation,
            ticket: self.ticket.as_ref().map(|ticket| ticket.number),
            trace: telemetry::current(),
        };
        let committed = self.shelf.grants.submit(wanted).instrument(tracing::info_span!("commit lease"));
        let (wanted, Some(now)) = committed.await.map_err(store_error)? else {
            return Box::pin(self.lose(claim, pool)).await;
        };
        claim.spend();
        self.ticket.iter_mut().for_each(|ticket| ticket.served = true);
        let lease = wanted.lease.begun(now, life).within(&candidate.pod);
        // A shared pod's leases write no events, and it is to be labelled before a drain finds it.
        if lease.shared && candidate.pod.lease_label().is_none() {
            self.granter.ledger.outbox.demand_soon(&pool.uid);
        }
        let Some(hook) = candidate.pod.hook.clone() else { return Ok(Some((lease, true))) };
        let (ledger, payload) = (self.granter.ledger.clone(), self.wish.payload.clone());
        let delivery = Delivery { ledger, candidate, hook, reserved: lease, payload, max_duration: longest };
        Box::pin(self.deliver(delivery)).await
    }

    fn draft(&self, claim: &Claim, spec: &PoolSpec) -> Option<Lease> {
        let (pod, wish) = (&claim.candidate.pod, &self.wish);
        Some(Lease {
            id: uuid::Uuid::now_v7().to_string(),
            namespace: pod.namespace.clone(),
            pool: pod.pool.clone(),
            pool_uid: pod.pool_uid.clone(),
            pod: pod.name.clone(),
            shared: pod.is_shared(),
            slot: Some(claim.slot),
            holder: wish.holder.into(),
            key: wish.key.map(String::from),
            batch: false,
            place: Place::of(pod, spec)?,
            metadata: wish.metadata.clone(),
            state: if pod.hook.is_some() { LeaseState::Reserved } else { LeaseState::Active },
            cause: Cause::default(),
            ttl: wish.ttl.unwrap_or(spec.ttl).min(spec.max_duration),
            created_at: Time(0),
            expires_at: Time(0),
            max_expires_at: Time(0),
            ended_at: None,
            notices: Default::default(),
        })
    }

    async fn lose(&mut self, claim: Claim, pool: &Pool) -> Result<Found, Error> {
        drop(claim);
        self.not_before = Instant::now();
        let repeat = self.look_up_key(pool).await?;
        if repeat.is_none() {
            self.shelf.note_lost_race();
            self.lost_races += 1;
            // The pod's row may be locked by a process that is paused.
            if self.lost_races > 3 {
                tokio::time::sleep(Duration::from_millis(self.lost_races.into()).min(SHORT_POLL)).await;
            }
        }
        Ok(repeat)
    }

    async fn deliver(&mut self, delivery: Delivery) -> Result<Found, Error> {
        let began = Instant::now();
        let failure = match delivery.run().await? {
            Ok(lease) => return Ok(Some((lease, true))),
            Err(failure) => failure,
        };
        // Their answers would be as old as the hook was slow.
        self.probes.clear();
        self.stalling.clear();
        self.failed_hooks += 1;
        (self.excused, self.not_before) = (self.excused + began.elapsed(), Instant::now());
        if self.failed_hooks < MOST_FAILED_HOOKS {
            return Ok(None);
        }
        Err(Reason::HookFailed.because(format!(
            "the onLease hook failed on {MOST_FAILED_HOOKS} pods of pool {}; the last: {failure}",
            self.wish.pool
        )))
    }
}
