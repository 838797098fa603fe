//! One acquire call, from its first candidate to its lease or its refusal.

mod commit;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use warmpod_api::{Error, Reason};
use warmpod_model::choice::{Standing, is_turn_of};
use warmpod_model::{Lease, LeaseState, Pod, Pool, PoolSpec};

use super::queue::Ticket;
use super::refusal::admit;
use super::shelf::{Claim, Reading, Shelf};
use super::{Granted, Granter, Wish, trial};
use crate::api::store_error;
use crate::signals::Listener;

/// A reading of this age may still lead to a grant, though never to a refusal.
const READING_HOLDS: Duration = Duration::from_secs(1);
const MOST_PROBES_AT_ONCE: usize = 6;
const POLL: Duration = Duration::from_millis(250);
/// For what another call is in the middle of.
const SHORT_POLL: Duration = Duration::from_millis(20);
/// Beyond its wait, a call goes on for this long while there are free pods to try.
const OVERTIME: Duration = Duration::from_secs(3);
const KEY_LOOKUP_EVERY: Duration = Duration::from_secs(1);
/// Longer than any reservation.
const RESERVATION_PATIENCE: Duration = Duration::from_secs(40);

/// A lease, and whether this call made it.
type Found = Option<(Lease, bool)>;

pub struct Acquisition<'a> {
    granter: &'a Granter,
    shelf: &'a Arc<Shelf>,
    wish: Wish<'a>,
    began: Instant,
    restocked: Option<Listener<'a>>,
    /// How recent the next reading must be.
    not_before: Instant,
    probes: FuturesUnordered<BoxFuture<'static, (String, Option<Claim>)>>,
    /// The nodes of the probes in flight.
    stalling: Vec<String>,
    ticket: Option<Ticket<'a>>,
    key_looked_up: Option<Instant>,
    lost_races: u32,
    failed_hooks: usize,
    /// Spent on hooks that failed, which does not count against the wait.
    excused: Duration,
}

impl<'a> Acquisition<'a> {
    pub fn new(granter: &'a Granter, shelf: &'a Arc<Shelf>, wish: Wish<'a>) -> Acquisition<'a> {
        let began = Instant::now();
        Acquisition {
            granter,
            shelf,
            began,
            restocked: None,
            not_before: began.checked_sub(READING_HOLDS).unwrap_or(began),
            wish,
            probes: FuturesUnordered::new(),
            stalling: Vec::new(),
            ticket: None,
            key_looked_up: None,
            lost_races: 0,
            failed_hooks: 0,
            excused: Duration::ZERO,
        }
    }

    pub async fn run(mut self) -> Result<Granted, Error> {
        let mut used_up: Option<Arc<Reading>> = None;
        loop {
            let reading = self.read(used_up.take().as_deref()).await?;
            let admitted = admit(&reading.stock, &self.wish, self.granter.max_staleness);
            if let Some((_, spec)) = admitted.as_ref().ok().filter(|_| self.may_try(&reading)) {
                match self.claim(&reading, spec) {
                    Some(claim) => self.probe(claim),
                    None if reading.is_partial => {
                        used_up = Some(reading);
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
                Box::pin(self.go_without(&reading, admitted.map(|(pool, _)| pool))).await?
            };
            if let Some((lease, created)) = granted {
                return Ok(Granted { lease, created, waited: self.ticket.is_some() });
            }
        }
    }

    async fn read(&mut self, used_up: Option<&Reading>) -> Result<Arc<Reading>, Error> {
        let (granter, namespace, pool) = (self.granter, self.wish.namespace, self.wish.pool);
        let read = |limit| async move {
            granter.ledger.grants.stock(namespace, pool, &granter.pace.slow_nodes(), limit).await
        };
        self.shelf.read(self.not_before, used_up, read).await.map_err(store_error)
    }

    fn may_try(&self, reading: &Reading) -> bool {
        let ticket = self.ticket.as_ref().map(|ticket| ticket.number);
        self.probes.len() < MOST_PROBES_AT_ONCE
            && self.began.elapsed() < self.wish.wait + OVERTIME + self.excused
            && is_turn_of(ticket, &reading.stock.queue, reading.stock.free)
    }

    fn claim(&self, reading: &Reading, spec: &PoolSpec) -> Option<Claim> {
        let slow = self.granter.pace.slow_nodes();
        let standing = |node: &str| {
            let is_it = |name: &String| name == node;
            match (
                self.stalling.iter().any(is_it),
                slow.iter().chain(&reading.stock.doubted_nodes).any(is_it),
            ) {
                (true, _) => Standing::Stalling,
                (_, true) => Standing::Doubted,
                _ => Standing::Sound,
            }
        };
        // In a rollout, an old pod may have no hook.
        let suits = |pod: &Pod| self.wish.payload.is_empty() || pod.hook.is_some();
        self.shelf.claim(spec, suits, standing, reading.now())
    }

    fn probe(&mut self, claim: Claim) {
        let node = claim.candidate.pod.node().unwrap_or_default().to_owned();
        self.stalling.push(node.clone());
        let trial = trial::start(claim, self.granter.ledger.clone(), self.granter.pace.clone());
        self.probes.push(trial.map(|answered| (node, answered)).boxed());
    }

    /// `None` when a probe has failed, or it is time to try another pod beside those in flight. The pause
    /// doubles with each of those, so that a pool of slow pods is not all claimed by one call.
    async fn next_answer(&mut self) -> Option<Claim> {
        let pause = self.granter.pace.patience(self.shelf.claims()) * (1 << (self.probes.len() - 1));
        let Ok(Some((node, answered))) = tokio::time::timeout(pause, self.probes.next()).await else {
            self.stalling.iter().for_each(|node| self.granter.pace.mark_slow(node));
            // A new reading puts the other nodes' pods first.
            if !self.shelf.has_pod_beyond(&self.granter.pace.slow_nodes()) {
                self.not_before = Instant::now() - pause / 2;
            }
            return None;
        };
        if let Some(index) = self.stalling.iter().position(|name| *name == node) {
            self.stalling.swap_remove(index);
        }
        answered
    }

    /// There is no pod for this call now. Finds the key's lease, or refuses, or waits for a change.
    async fn go_without(
        &mut self,
        reading: &Reading,
        admitted: Result<&Pool, Error>,
    ) -> Result<Found, Error> {
        let left = self.wish.wait.saturating_sub(self.began.elapsed());
        let lookup_is_due = self.key_looked_up.is_none_or(|at| at.elapsed() >= KEY_LOOKUP_EVERY);
        if let Some(pool) =
            reading.stock.pool.as_ref().filter(|_| lookup_is_due || left.is_zero() || admitted.is_err())
            && let Some(repeat) = self.look_up_key(pool).await?
        {
            return Ok(Some(repeat));
        }
        let (pool, granter) = (admitted?, self.granter);
        // Another call may be trying a pod that it will not need.
        let borrowed = self.shelf.claims() > 0 && self.may_try(reading);
        if left.is_zero() && !borrowed {
            return Err(self.shelf.explanation.of(pool, &granter.ledger.store).await);
        }
        match &mut self.ticket {
            _ if left.is_zero() => {}
            None => self.ticket = Some(granter.queue.join(pool).await?),
            Some(ticket) if ticket.served => granter.queue.rejoin(ticket).await?,
            Some(_) => {}
        }
        let Some(restocked) = &mut self.restocked else {
            // What changed before the call began to listen shows in the next reading.
            self.restocked = Some(granter.ledger.restocked.listen(&pool.uid));
            self.not_before = Instant::now();
            return Ok(None);
        };
        let pause = if borrowed { SHORT_POLL } else { left.min(POLL) };
        self.not_before = tokio::select! {
            raised_at = restocked.raised() => raised_at,
            () = tokio::time::sleep(pause) => Instant::now() - pause / 2,
            () = granter.closing.cancelled() => return Err(Reason::ShuttingDown.because("this replica is stopping; try again")),
        };
        Ok(None)
    }

    /// Waits for a reservation with the key to become active, or to end.
    async fn look_up_key(&mut self, pool: &Pool) -> Result<Found, Error> {
        let Some(key) = self.wish.key else { return Ok(None) };
        let (queue, began) = (&self.granter.queue, Instant::now());
        self.key_looked_up = Some(began);
        loop {
            match queue.lease_by_key(pool, self.wish.holder, key).await? {
                Some(lease) if lease.state == LeaseState::Reserved => {}
                found => return Ok(found.map(|lease| (lease, false))),
            }
            if began.elapsed() > RESERVATION_PATIENCE {
                return Err(
                    Reason::PoolStarting.because("an earlier call with this key is still preparing its pod")
                );
            }
            let pause = (began.elapsed() / 4).clamp(SHORT_POLL, POLL);
            tokio::time::sleep(pause).await;
            self.excused += pause;
        }
    }
}
