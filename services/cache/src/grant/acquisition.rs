//! One acquire call, from its first candidate to its lease or its refusal.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tracing::Instrument;
use warmpod_api::{Error, Reason};
use warmpod_model::choice::{Standing, is_turn_of};
use warmpod_model::{Lease, Pool, PoolSpec};
use warmpod_runtime::telemetry;

use super::queue::Ticket;
use super::refusal::admit;
use super::shelf::{Claim, Reading, Shelf};
use super::{Granted, Granter, Wish, trial};
use crate::api::store_error;
use crate::signals::Listener;

/// A reading of this age may still lead to a grant, though never to a refusal.
const READING_HOLDS: Duration = Duration::from_secs(1);
/// When a probe takes longer than this, another pod is tried meanwhile. The pause doubles with each probe
/// in flight, so that a pool of slow pods is not all claimed by one call.
const HEDGE_AFTER: Duration = Duration::from_millis(20);
const MOST_PROBES_AT_ONCE: usize = 6;
const POLL: Duration = Duration::from_millis(250);
/// Beyond its wait, a call goes on for this long while there are free pods to try.
const OVERTIME: Duration = Duration::from_secs(3);

const KEY_LOOKUP_EVERY: Duration = Duration::from_secs(1);

pub struct Acquisition<'a> {
    granter: &'a Granter,
    shelf: Arc<Shelf>,
    wish: Wish<'a>,
    began: Instant,
    restocked: Listener<'a>,
    /// How recent the next reading must be.
    not_before: Instant,
    probes: FuturesUnordered<BoxFuture<'static, (String, Option<Claim>)>>,
    /// The nodes of the probes in flight.
    stalling: Vec<String>,
    ticket: Option<Ticket<'a>>,
    key_looked_up: Option<Instant>,
}

impl<'a> Acquisition<'a> {
    pub fn new(granter: &'a Granter, shelf: Arc<Shelf>, wish: Wish<'a>) -> Acquisition<'a> {
        let began = Instant::now();
        Acquisition {
            granter,
            shelf,
            began,
            restocked: granter.ledger.restocked.listen(wish.namespace, wish.pool),
            not_before: began.checked_sub(READING_HOLDS).unwrap_or(began),
            wish,
            probes: FuturesUnordered::new(),
            stalling: Vec::new(),
            ticket: None,
            key_looked_up: None,
        }
    }

    pub async fn run(mut self) -> Result<Granted, Error> {
        let mut too_narrow: Option<Arc<Reading>> = None;
        loop {
            let reading = self.read(too_narrow.take().as_deref()).await?;
            let admitted = admit(&reading.stock, &self.wish, self.granter.max_staleness);
            if let Some((_, spec)) = admitted.as_ref().ok().filter(|_| self.may_try(&reading)) {
                match self.shelf.claim(&reading, spec, self.standing(&reading)) {
                    Some(claim) => self.probe(claim),
                    None if reading.is_partial() => {
                        too_narrow = Some(reading);
                        continue;
                    }
                    None => {}
                }
            }
            let granted = if !self.probes.is_empty() {
                match (self.next_answer().await, admitted) {
                    (Some(claim), Ok((pool, spec))) => self.commit(claim, pool, spec, &reading).await?,
                    _ => None,
                }
            } else if reading.asked_at < self.began {
                self.not_before = self.began;
                None
            } else {
                self.go_without(&reading, admitted.map(|(pool, _)| pool)).await?
            };
            if let Some((lease, created)) = granted {
                return Ok(Granted { lease, created, waited: self.ticket.is_some() });
            }
        }
    }

    async fn read(&mut self, wider: Option<&Reading>) -> Result<Arc<Reading>, Error> {
        let (granter, wish) = (self.granter, &self.wish);
        let read = |limit| async move {
            granter.ledger.grants.stock(wish.namespace, wish.pool, &granter.slow_nodes.list(), limit).await
        };
        self.shelf.read(self.not_before, wider, read).await.map_err(store_error)
    }

    fn may_try(&self, reading: &Reading) -> bool {
        let ticket = self.ticket.as_ref().map(|ticket| ticket.number);
        self.probes.len() < MOST_PROBES_AT_ONCE
            && self.began.elapsed() < self.wish.wait + OVERTIME
            && is_turn_of(ticket, &reading.stock.queue, reading.stock.free)
    }

    fn standing(&self, reading: &Reading) -> impl Fn(&str) -> Standing + use<> {
        let stalling = self.stalling.clone();
        let mut doubted = self.granter.slow_nodes.list();
        doubted.extend_from_slice(&reading.stock.doubted_nodes);
        move |node| match (stalling.iter().any(|name| name == node), doubted.iter().any(|name| name == node))
        {
            (true, _) => Standing::Stalling,
            (_, true) => Standing::Doubted,
            _ => Standing::Sound,
        }
    }

    fn probe(&mut self, claim: Claim) {
        let node = claim.candidate.pod.node().unwrap_or_default().to_owned();
        self.stalling.push(node.clone());
        let trial = trial::start(claim, self.granter.ledger.clone(), self.granter.slow_nodes.clone());
        self.probes.push(trial.map(|answered| (node, answered)).boxed());
    }

    /// `None` when a probe has failed, or it is time to try another pod beside those in flight.
    async fn next_answer(&mut self) -> Option<Claim> {
        let pause = HEDGE_AFTER * (1 << (self.probes.len() - 1));
        let Ok(Some((node, answered))) = tokio::time::timeout(pause, self.probes.next()).await else {
            self.stalling.iter().for_each(|node| self.granter.slow_nodes.mark(node));
            // A new reading puts the other nodes' pods first.
            self.not_before = Instant::now() - HEDGE_AFTER / 2;
            return None;
        };
        if let Some(index) = self.stalling.iter().position(|name| *name == node) {
            self.stalling.swap_remove(index);
        }
        answered
    }

    async fn commit(
        &mut self,
        claim: Claim,
        pool: &Pool,
        spec: &PoolSpec,
        reading: &Reading,
    ) -> Result<Option<(Lease, bool)>, Error> {
        let ledger = &self.granter.ledger;
        let trace = telemetry::current();
        let wanted = warmpod_store::Claim {
            id: uuid::Uuid::now_v7().to_string(),
            pool,
            candidate: &claim.candidate,
            holder: self.wish.holder,
            key: self.wish.key,
            ttl: self.wish.ttl.unwrap_or(spec.ttl),
            max_duration: spec.max_duration,
            ticket: self.ticket.as_ref().map(|ticket| ticket.number),
            max_staleness: self.granter.max_staleness,
            now: reading.now(),
            trace: &trace,
        };
        // A newer reading may have brought a newer spec while the probe ran.
        if spec.offers(&claim.candidate.pod, reading.now())
            && let Some(lease) = ledger
                .grants
                .grant(wanted)
                .instrument(tracing::info_span!("commit lease"))
                .await
                .map_err(store_error)?
        {
            claim.spend();
            self.ticket.iter_mut().for_each(|ticket| ticket.served = true);
            ledger.outbox.flush_soon();
            return Ok(Some((lease, true)));
        }
        drop(claim);
        self.not_before = Instant::now();
        let repeat = self.look_up_key(pool).await?;
        if repeat.is_none() {
            self.shelf.note_lost_race();
        }
        Ok(repeat)
    }

    /// There is no pod for this call now. Finds the key's lease, or refuses, or waits for a change.
    async fn go_without(
        &mut self,
        reading: &Reading,
        admitted: Result<&Pool, Error>,
    ) -> Result<Option<(Lease, bool)>, Error> {
        let left = self.wish.wait.saturating_sub(self.began.elapsed());
        let lookup_is_due = self.key_looked_up.is_none_or(|at| at.elapsed() >= KEY_LOOKUP_EVERY);
        if let Some(pool) =
            reading.stock.pool.as_ref().filter(|_| lookup_is_due || left.is_zero() || admitted.is_err())
            && let Some(repeat) = self.look_up_key(pool).await?
        {
            return Ok(Some(repeat));
        }
        let pool = admitted?;
        // Another call may be trying a pod that it will not need.
        let borrowed = self.shelf.has_claims() && self.may_try(reading);
        if left.is_zero() && !borrowed {
            return Err(self.shelf.explanation.of(pool, &self.granter.ledger.store).await);
        }
        if self.ticket.is_none() && !left.is_zero() {
            self.ticket = Some(self.granter.queue.join(pool).await?);
        }
        let pause = if borrowed { HEDGE_AFTER } else { left.min(POLL) };
        self.not_before = tokio::select! {
            raised_at = self.restocked.raised() => raised_at,
            () = tokio::time::sleep(pause) => Instant::now() - pause / 2,
            () = self.granter.closing.cancelled() => return Err(Reason::ShuttingDown.because("this replica is stopping; try again")),
        };
        Ok(None)
    }

    async fn look_up_key(&mut self, pool: &Pool) -> Result<Option<(Lease, bool)>, Error> {
        let Some(key) = self.wish.key else { return Ok(None) };
        self.key_looked_up = Some(Instant::now());
        let lease = self
            .granter
            .ledger
            .store
            .lease_by_key(&pool.uid, self.wish.holder, key)
            .await
            .map_err(store_error)?;
        Ok(lease.map(|lease| (lease, false)))
    }
}
