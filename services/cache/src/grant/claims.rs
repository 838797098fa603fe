//! A call's right to try a slot, among the calls of this replica.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warmpod_model::free_slots::{Choice, FreeSlots};
use warmpod_model::ranking::NodeTrust;
use warmpod_model::request::{Request, Size};
use warmpod_model::stock::Candidate;
use warmpod_model::{PoolSpec, Time};

/// How long after a lost race the choice stays random.
const CONTENDED_FOR: Duration = Duration::from_millis(250);

/// Those on one pool.
pub struct Claims {
    inner: Mutex<Inner>,
    first_slot: usize,
}

#[derive(Default)]
struct Inner {
    slots: FreeSlots,
    open: usize,
    /// Single-use pods that were granted since the latest reading.
    used_up: usize,
    lost_at: Option<Instant>,
}

/// The slot is free again when this is dropped, unless it was granted.
pub struct Claim {
    claims: Arc<Claims>,
    pub candidate: Arc<Candidate>,
    pub slot: usize,
    /// During this call the pod has named itself, or the API server has said that the address is its own.
    pub confirmed: bool,
    granted: bool,
}

impl Claims {
    pub fn new() -> Claims {
        Claims { inner: Mutex::default(), first_slot: rand::random::<u16>().into() }
    }

    /// The best slots for a call: up to `size.count`, and none unless `size.min` are to be had.
    pub fn take(
        self: &Arc<Self>,
        size: Size,
        request: &Request,
        spec: &PoolSpec,
        trust: &dyn Fn(&str) -> NodeTrust,
        now: Time,
    ) -> Vec<Claim> {
        let mut inner = self.inner.lock();
        // Calls of low priority do not even probe the reserve, or a flood of them would keep it busy.
        let count = match request.priority.must_leave(spec) {
            0 => size.count,
            reserve => size.count.min(inner.slots.free().saturating_sub(reserve)),
        };
        if count < size.min {
            return Vec::new();
        }
        let shuffle = inner.lost_at.filter(|at| at.elapsed() < CONTENDED_FOR).map(|_| rand::random());
        let suits = &|pod: &_| request.suits(pod);
        let choice = Choice { spec, suits, trust, shuffle, first_slot: self.first_slot, now };
        let taken = inner.slots.claim(Size { count, ..size }, &choice);
        inner.open += taken.len();
        let claim = |(candidate, slot)| Claim {
            claims: self.clone(),
            candidate,
            slot,
            confirmed: false,
            granted: false,
        };
        taken.into_iter().map(claim).collect()
    }

    pub fn restock(&self, candidates: Vec<Candidate>, free: usize, spec: &PoolSpec, asked_at: Instant) {
        self.inner.lock().slots.replace(candidates, free, spec, asked_at);
    }

    /// How many slots are being tried, and may yet come back.
    pub fn open(&self) -> usize {
        self.inner.lock().open
    }

    /// How many single-use pods were granted since this was last asked.
    pub fn take_used_up(&self) -> usize {
        std::mem::take(&mut self.inner.lock().used_up)
    }

    pub fn has_pod_beyond(&self, nodes: &[String]) -> bool {
        self.inner.lock().slots.has_pod_beyond(nodes)
    }

    pub fn note_lost_race(&self) {
        self.inner.lock().lost_at = Some(Instant::now());
    }

    pub fn note_release(&self, pod: &str, slot: usize) {
        self.inner.lock().slots.note_release(pod, slot, Instant::now());
    }
}

impl Claim {
    pub fn note_grant(mut self) {
        self.granted = true;
    }

    /// Keeps the pod from the other calls until its row changes.
    pub fn bar(&self) {
        self.claims.inner.lock().slots.bar(&self.candidate, Instant::now());
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let (mut inner, pod) = (self.claims.inner.lock(), &self.candidate.pod);
        inner.open -= 1;
        if self.granted {
            inner.used_up += usize::from(!pod.is_shared());
            inner.slots.note_grant(&pod.name, self.slot, Instant::now());
        } else {
            inner.slots.give_back(&pod.name, self.slot);
        }
    }
}
