//! This replica's recent reading of a pool's free pods, and which of them its calls are trying.
//! It saves reads and needless races. The commit does not trust it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warmpod_model::choice::{Standing, choose};
use warmpod_model::{PoolSpec, Time};
use warmpod_store::{Candidate, Result, Stock};

const FEWEST_CANDIDATES: usize = 8;
/// How long a pod that was taken, or failed its probe, is passed over in readings that still show it.
const SPENT_FOR: Duration = Duration::from_secs(2);
/// How long after a lost race the choice stays random.
const CONTENDED_FOR: Duration = Duration::from_millis(250);

pub struct Reading {
    pub stock: Stock,
    /// When the query was sent: it shows everything that committed before this.
    pub asked_at: Instant,
    limit: usize,
}

#[derive(Default)]
pub struct Shelf {
    state: Mutex<State>,
    /// Held while reading, so that calls share one query.
    reading: tokio::sync::Mutex<()>,
    pub explanation: super::refusal::Explanation,
}

#[derive(Default)]
struct State {
    latest: Option<Arc<Reading>>,
    claimed: HashSet<String>,
    /// Row versions, by pod.
    spent: HashMap<String, (i64, Instant)>,
    lost_at: Option<Instant>,
}

/// The right to try a pod, among this replica's calls.
pub struct Claim {
    shelf: Arc<Shelf>,
    pub candidate: Candidate,
}

impl Reading {
    /// Postgres's time.
    pub fn now(&self) -> Time {
        self.stock.now + self.asked_at.elapsed()
    }

    /// The pool has more free pods than were read.
    pub fn is_partial(&self) -> bool {
        self.stock.candidates.len() >= self.limit
    }
}

impl Shelf {
    /// A reading no older than `not_before`. `read` is told how many candidates to fetch: with `wider`,
    /// more than in that reading.
    pub async fn read<F: Future<Output = Result<Stock>>>(
        &self,
        not_before: Instant,
        wider: Option<&Reading>,
        read: impl FnOnce(usize) -> F,
    ) -> Result<Arc<Reading>> {
        let least = wider.map_or(FEWEST_CANDIDATES, |narrow| narrow.limit * 2);
        let usable = || {
            self.state
                .lock()
                .latest
                .clone()
                .filter(|reading| reading.asked_at >= not_before && reading.limit >= least)
        };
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
            state.spent.retain(|_, (_, at)| at.elapsed() < SPENT_FOR);
            // The busier the pool has just been, the more is read at once.
            least.max(2 * state.claimed.len() + state.spent.len().min(128))
        };
        let reading = Arc::new(Reading { stock: read(limit).await?, asked_at, limit });
        self.state.lock().latest = Some(reading.clone());
        Ok(reading)
    }

    pub fn claim(
        self: &Arc<Self>,
        reading: &Reading,
        spec: &PoolSpec,
        standing: impl Fn(&str) -> Standing,
    ) -> Option<Claim> {
        let mut state = self.state.lock();
        let candidates = &reading.stock.candidates;
        let is_open = |Candidate { pod, version }: &&Candidate| {
            !state.claimed.contains(&pod.name)
                && state.spent.get(&pod.name).is_none_or(|(spent, _)| spent < version)
        };
        let shuffle = state.lost_at.filter(|at| at.elapsed() < CONTENDED_FOR).map(|_| rand::random());
        let chosen = choose(
            candidates.iter().filter(is_open).map(|candidate| &candidate.pod),
            spec,
            standing,
            shuffle,
            reading.now(),
        )?;
        let candidate = candidates.iter().find(|candidate| std::ptr::eq(&candidate.pod, chosen))?.clone();
        state.claimed.insert(candidate.pod.name.clone());
        Some(Claim { shelf: self.clone(), candidate })
    }

    /// Whether some pod is being tried, and may yet come back.
    pub fn has_claims(&self) -> bool {
        !self.state.lock().claimed.is_empty()
    }

    pub fn note_lost_race(&self) {
        self.state.lock().lost_at = Some(Instant::now());
    }
}

impl Claim {
    /// Keeps the pod from the other calls until its row changes.
    pub fn spend(&self) {
        self.shelf
            .state
            .lock()
            .spent
            .insert(self.candidate.pod.name.clone(), (self.candidate.version, Instant::now()));
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.shelf.state.lock().claimed.remove(&self.candidate.pod.name);
    }
}
