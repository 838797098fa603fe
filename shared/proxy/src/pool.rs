//! The leases that the proxy holds on one pool, and the calls that wait for one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use warmpod_client::{Client, Reason};
use warmpod_runtime::telemetry;

use crate::Error;
use crate::rules::{Shape, demand};
use crate::tenancy::Tenancy;

const MOST_WAITERS: usize = 10_000;

type Turn = oneshot::Receiver<Result<Slot, Error>>;

pub struct Pool {
    /// For the pool's namespace.
    pub client: Client,
    pub name: String,
    pub stock: Mutex<Stock>,
    /// Wakes the task that acquires and gives back.
    pub wake: Notify,
    pub idle_limit: Duration,
}

#[derive(Default)]
pub struct Stock {
    /// Busy, idle, or on their way back.
    pub held: Vec<Arc<Tenancy>>,
    /// The last one serves next, so that those beyond the need grow old and go.
    pub idle: Vec<(Arc<Tenancy>, Instant)>,
    pub waiters: VecDeque<(oneshot::Sender<Result<Slot, Error>>, Instant)>,
    pub acquiring: usize,
    pub shape: Shape,
    /// Why the callers wait, as last heard.
    pub shortage: Option<warmpod_client::Error>,
    /// The traceparent of the latest caller to wait.
    pub trace: String,
}

impl Stock {
    /// How many more acquires to start.
    pub fn missing(&self) -> usize {
        let wanted = demand(self.waiters.len(), self.shortage.as_ref().map(|error| error.reason));
        self.shape.missing(wanted, self.held.len(), self.acquiring)
    }
}

/// A lease with a call on it. Dropping it frees the lease for the next.
pub struct Slot {
    pub tenancy: Arc<Tenancy>,
    /// Absent for a lease that the caller holds itself.
    pub pool: Option<Arc<Pool>>,
    /// The call counts as the holder's use of such a lease.
    renews: bool,
}

pub fn stopping() -> Error {
    Reason::ShuttingDown.because("this replica is stopping").into()
}

impl Pool {
    pub fn take_or_queue(self: &Arc<Self>) -> Result<Result<Slot, Turn>, Error> {
        let (now, mut stock) = (Instant::now(), self.stock.lock());
        while let Some((tenancy, since)) = stock.idle.pop() {
            if self.keeps(&tenancy, now, since) {
                return Ok(Ok(Slot { tenancy, pool: Some(self.clone()), renews: false }));
            }
        }
        if stock.waiters.len() >= MOST_WAITERS {
            let message = format!("{MOST_WAITERS} calls already wait for pool {} on this replica", self.name);
            return Err(Reason::QueueFull.because(message).into());
        }
        let (sender, turn) = oneshot::channel();
        stock.waiters.push_back((sender, now));
        if stock.missing() > 0 || stock.waiters.len() == 1 {
            stock.trace = telemetry::current();
            self.wake.notify_one();
        }
        Ok(Err(turn))
    }

    /// Whether a lease that has been idle `since` stays. If not, it is on its way back.
    pub fn keeps(&self, tenancy: &Tenancy, now: Instant, since: Instant) -> bool {
        let stays = tenancy.standing().is_worth_keeping(now, now - since, self.idle_limit);
        if !stays {
            tenancy.given_back.notify_one();
        }
        stays
    }

    /// Hands a lease to the caller who has waited longest, or else lays it by.
    pub fn offer(self: &Arc<Self>, tenancy: Arc<Tenancy>, now: Instant) {
        let mut stock = self.stock.lock();
        match std::iter::from_fn(|| stock.waiters.pop_front()).find(|(waiter, _)| !waiter.is_closed()) {
            Some((waiter, _)) => {
                drop(stock);
                // If the caller has just left, the slot is dropped, and so comes back here.
                let _ = waiter.send(Ok(Slot { tenancy, pool: Some(self.clone()), renews: false }));
            }
            None => stock.idle.push((tenancy, now)),
        }
    }

    pub fn refuse_all(&self, error: &Error) {
        let waiters = std::mem::take(&mut self.stock.lock().waiters);
        for (waiter, _) in waiters {
            // The caller may have left.
            let _ = waiter.send(Err(error.clone()));
        }
    }

    /// The chosen leases take no new call.
    pub fn spend(&self, chosen: impl Fn(&Tenancy) -> bool) {
        let stock = self.stock.lock();
        stock
            .held
            .iter()
            .filter(|tenancy| chosen(tenancy))
            .for_each(|tenancy| tenancy.change(|it| it.spent = true));
        self.wake.notify_one();
    }
}

impl Slot {
    pub fn on_callers_lease(tenancy: Arc<Tenancy>, renews: bool) -> Slot {
        if renews {
            tenancy.usage.begin_call();
        }
        Slot { tenancy, pool: None, renews }
    }

    /// Takes the pod out of use here, and reports it unless another call has done so.
    pub fn blame(&self, what_happened: &str) {
        let is_first = self.tenancy.standing().doubted.is_none();
        let now = Instant::now();
        let doubt = |tenancy: &Tenancy| tenancy.change(|it| it.doubted = Some(now));
        let Some(pool) = &self.pool else { return doubt(&self.tenancy) };
        if is_first {
            tracing::warn!(pool = pool.name, pod = self.tenancy.pod(), what_happened, "reporting a pod");
            self.tenancy.complaint.send_replace(Some(what_happened.into()));
        }
        let stock = pool.stock.lock();
        stock.held.iter().filter(|other| other.pod_uid() == self.tenancy.pod_uid()).for_each(|it| doubt(it));
        pool.wake.notify_one();
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if self.renews {
            self.tenancy.usage.end_call();
        } else if self.pool.is_none() {
            self.tenancy.usage.end_visit();
        }
        let Some(pool) = &self.pool else { return };
        let now = Instant::now();
        if pool.keeps(&self.tenancy, now, now) {
            pool.offer(self.tenancy.clone(), now);
        }
    }
}
