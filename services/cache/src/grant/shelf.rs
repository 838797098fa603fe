//! This replica's recent reading of a pool's free slots, and which of them its calls are trying.
//! It saves reads and needless races. The commit does not trust it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warmpod_model::choice::{Standing, choose};
use warmpod_model::{Pod, PoolSpec, Time};
use warmpod_store::{Candidate, Result, Stock};

use super::refusal::Explanation;
use super::stalls::{Stalls, Use};
use super::statements::{Grants, Releases};
use crate::batch::Batcher;

const FEWEST_CANDIDATES: usize = 8;
/// The busier the pool has just been, the more is read at once, up to this.
const MOST_READ_AHEAD: usize = 512;
/// How long after a lost race the choice stays random.
const CONTENDED_FOR: Duration = Duration::from_millis(250);

pub struct Reading {
    /// Without its candidates, which the shelf has.
    pub stock: Stock,
    /// When the query was sent: it shows everything that committed before this.
    pub asked_at: Instant,
    /// The pool has more to offer than was read.
    pub is_partial: bool,
    limit: usize,
}

pub struct Shelf {
    state: Mutex<State>,
    /// Held while reading, so that calls share one query.
    reading: tokio::sync::Mutex<()>,
    first_slot: usize,
    pub explanation: Explanation,
    pub grants: Arc<Batcher<Grants>>,
    pub releases: Arc<Batcher<Releases>>,
}

#[derive(Default)]
struct State {
    latest: Option<Arc<Reading>>,
    stalls: Stalls,
    claims: usize,
    /// Since the latest reading.
    taken: usize,
    lost_at: Option<Instant>,
}

/// The right to try a slot, among this replica's calls.
pub struct Claim {
    shelf: Arc<Shelf>,
    pub candidate: Arc<Candidate>,
    pub slot: usize,
    /// The pod has named itself in its reply to this call.
    pub named: bool,
    /// What the slot is once the claim is dropped.
    outcome: Use,
}

impl Reading {
    /// Postgres's time.
    pub fn now(&self) -> Time {
        self.stock.now + self.asked_at.elapsed()
    }

    pub fn view_age(&self) -> Duration {
        self.stock.view_age.unwrap_or(Duration::MAX)
    }
}

impl Shelf {
    pub fn new(grants: Grants, releases: Releases) -> Shelf {
        Shelf {
            state: Mutex::default(),
            reading: tokio::sync::Mutex::default(),
            first_slot: rand::random::<u16>().into(),
            explanation: Explanation::default(),
            grants: Batcher::new(grants),
            releases: Batcher::new(releases),
        }
    }

    /// A reading no older than `not_before`, and later than one that is `used_up`. `read` is told how many
    /// candidates to fetch.
    pub async fn read<F: Future<Output = Result<Stock>>>(
        &self,
        not_before: Instant,
        used_up: Option<&Reading>,
        read: impl FnOnce(usize) -> F,
    ) -> Result<Arc<Reading>> {
        let is_usable = |reading: &Arc<Reading>| {
            reading.asked_at >= not_before && used_up.is_none_or(|old| reading.asked_at > old.asked_at)
        };
        let usable = || self.state.lock().latest.clone().filter(is_usable);
        if let Some(reading) = usable() {
            return Ok(reading);
        }
        let _turn = self.reading.lock().await;
        if let Some(reading) = usable() {
            return Ok(reading);
        }
        let asked_at = Instant::now();
        let limit = {
            let mut state = self.state.lock();
            let taken = std::mem::take(&mut state.taken);
            // What was read and not taken is being tried, or is not on offer, and would come first again.
            let in_the_way = used_up.map_or(state.claims, |old| old.limit.saturating_sub(taken));
            FEWEST_CANDIDATES + 2 * in_the_way + (4 * taken).min(MOST_READ_AHEAD)
        };
        let mut stock = Box::pin(read(limit)).await?;
        let candidates = std::mem::take(&mut stock.candidates);
        let has_room = |candidate: &&Candidate| candidate.taken.len() < candidate.pod.slot_count();
        let is_partial = candidates.iter().filter(has_room).count() >= limit;
        let reading = Arc::new(Reading { stock, asked_at, is_partial, limit });
        let mut state = self.state.lock();
        state.stalls.restock(candidates, asked_at);
        state.latest = Some(reading.clone());
        Ok(reading)
    }

    /// A slot of the best pod that `suits` the call.
    pub fn claim(
        self: &Arc<Self>,
        spec: &PoolSpec,
        suits: impl Fn(&Pod) -> bool,
        standing: impl Fn(&str) -> Standing,
        now: Time,
    ) -> Option<Claim> {
        let mut state = self.state.lock();
        let shuffle = state.lost_at.filter(|at| at.elapsed() < CONTENDED_FOR).map(|_| rand::random());
        let chosen =
            choose(state.stalls.open().filter(|(_, pod, _)| suits(pod)), spec, standing, shuffle, now)?;
        let (candidate, slot) = state.stalls.try_slot(chosen, self.first_slot)?;
        state.claims += 1;
        Some(Claim { shelf: self.clone(), candidate, slot, named: false, outcome: Use::Free })
    }

    /// How many slots are being tried, and may yet come back.
    pub fn claims(&self) -> usize {
        self.state.lock().claims
    }

    pub fn has_pod_beyond(&self, nodes: &[String]) -> bool {
        self.state
            .lock()
            .stalls
            .open()
            .any(|(_, pod, _)| nodes.iter().all(|node| Some(node.as_str()) != pod.node()))
    }

    pub fn note_lost_race(&self) {
        self.state.lock().lost_at = Some(Instant::now());
    }

    pub fn note_release(&self, pod: &str, slot: usize) {
        self.state.lock().stalls.set(pod, slot, Use::Free, true);
    }
}

impl Claim {
    pub fn spend(mut self) {
        self.outcome = Use::Taken;
    }

    /// Keeps the pod from the other calls until its row changes.
    pub fn bar(&self) {
        self.shelf.state.lock().stalls.bar(&self.candidate);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let (mut state, taken) = (self.shelf.state.lock(), self.outcome == Use::Taken);
        state.claims -= 1;
        state.taken += usize::from(taken && !self.candidate.pod.is_shared());
        state.stalls.set(&self.candidate.pod.name, self.slot, self.outcome, taken);
    }
}
