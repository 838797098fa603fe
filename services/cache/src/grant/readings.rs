//! This replica's latest reading of a pool, which its calls share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warmpod_model::Time;
use warmpod_model::queue::{Share, Ticket};
use warmpod_model::stock::Stock;
use warmpod_store::Result;

use super::claims::Claims;

const FEWEST_CANDIDATES: usize = 8;
/// The busier the pool has just been, the more is read at once, up to this.
const MOST_READ_AHEAD: usize = 512;

pub struct Reading {
    /// Without its candidates, which [`Claims`] has.
    pub stock: Stock,
    /// What each waiter may take.
    pub shares: HashMap<Ticket, Share>,
    /// When the query was sent: it shows everything that committed before this.
    pub asked_at: Instant,
    /// How many candidates it had.
    listed: usize,
}

/// Which readings will do for a call.
pub struct Needs<'a> {
    pub not_before: Instant,
    /// How many slots it wants.
    pub slots: usize,
    /// One that had too few pods for it.
    pub beyond: Option<&'a Reading>,
}

#[derive(Default)]
pub struct Readings {
    latest: Mutex<Option<Arc<Reading>>>,
    /// Held while reading, so that calls share one query.
    turn: tokio::sync::Mutex<()>,
}

impl Reading {
    /// Postgres's time.
    pub fn now(&self) -> Time {
        self.stock.now + self.asked_at.elapsed()
    }

    pub fn view_age(&self) -> Duration {
        self.stock.view_age.unwrap_or(Duration::MAX)
    }

    fn meets(&self, needs: &Needs) -> bool {
        self.asked_at >= needs.not_before
            && (self.listed >= needs.slots || !self.stock.is_partial)
            && needs.beyond.is_none_or(|old| self.asked_at > old.asked_at)
    }
}

impl Readings {
    /// The latest, or a new one, whose candidates go to `claims`. `read` is told how many to fetch.
    pub async fn get<F: Future<Output = Result<Stock>>>(
        &self,
        needs: Needs<'_>,
        claims: &Claims,
        read: impl FnOnce(usize) -> F,
    ) -> Result<Arc<Reading>> {
        let usable = || self.latest.lock().clone().filter(|reading| reading.meets(&needs));
        if let Some(reading) = usable() {
            return Ok(reading);
        }
        let _turn = self.turn.lock().await;
        if let Some(reading) = usable() {
            return Ok(reading);
        }
        let (asked_at, used_up) = (Instant::now(), claims.take_used_up());
        // What was read and not granted is being tried, or is not on offer, and would come first again.
        let in_the_way = needs.beyond.map_or(claims.open(), |old| old.listed.saturating_sub(used_up));
        let limit = FEWEST_CANDIDATES + needs.slots + 2 * in_the_way + (4 * used_up).min(MOST_READ_AHEAD);
        let mut stock = Box::pin(read(limit)).await?;
        let (candidates, mut shares) = (std::mem::take(&mut stock.candidates), HashMap::new());
        let listed = candidates.len();
        if let Some(spec) = stock.pool.as_ref().and_then(|pool| pool.spec.as_ref()) {
            claims.restock(candidates, stock.free, spec, asked_at);
            shares = stock.queue.shares(spec, stock.free);
        }
        Ok(self.latest.lock().insert(Arc::new(Reading { stock, shares, asked_at, listed })).clone())
    }
}
