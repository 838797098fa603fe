//! Bounds the connections. An idle one gives way to a new one, which may bring a renewal.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

/// A connection gets this long to send a request, or new ones would only push each other out.
const LEAST_IDLE: Duration = Duration::from_secs(1);
const LOOK_AGAIN: Duration = Duration::from_millis(10);

/// The connections with no call under way, the one that has been so longest first.
type Idle = Mutex<BTreeMap<(Instant, u64), Arc<Notify>>>;

pub struct Room {
    most: u32,
    most_idle: usize,
    permits: Arc<Semaphore>,
    idle: Arc<Idle>,
    admitted: u64,
}

/// One connection's place in the room.
pub struct Place {
    number: u64,
    activity: Mutex<Activity>,
    eviction: Arc<Notify>,
    idle: Arc<Idle>,
    _permit: OwnedSemaphorePermit,
}

struct Activity {
    calls: usize,
    idle_since: Instant,
}

/// A call under way, which keeps its connection from being evicted.
pub struct Call(Arc<Place>);

impl Room {
    pub fn new(most: u32, most_idle: usize) -> Room {
        let permits = Arc::new(Semaphore::new(most as usize));
        Room { most, most_idle, permits, idle: Arc::default(), admitted: 0 }
    }

    /// Waits only while the room is full, and every connection is busy or has just been.
    pub async fn admit(&mut self) -> Arc<Place> {
        while !self.make_way() {
            sleep(LOOK_AGAIN).await;
        }
        let permit = self.permits.clone().acquire_owned().await.expect("the semaphore is never closed");
        self.admitted += 1;
        let (number, now, eviction) = (self.admitted, Instant::now(), Arc::new(Notify::new()));
        self.idle.lock().insert((now, number), eviction.clone());
        let activity = Mutex::new(Activity { calls: 0, idle_since: now });
        Arc::new(Place { number, activity, eviction, idle: self.idle.clone(), _permit: permit })
    }

    pub async fn emptied(&self) {
        drop(self.permits.acquire_many(self.most).await);
    }

    /// Returns whether there is a place, or is about to be.
    fn make_way(&self) -> bool {
        let mut idle = self.idle.lock();
        if idle.len() < self.most_idle && self.permits.available_permits() > 0 {
            return true;
        }
        let oldest = idle.first_entry().filter(|entry| entry.key().0.elapsed() >= LEAST_IDLE);
        oldest.map(|entry| entry.remove().notify_one()).is_some()
    }
}

impl Place {
    /// The connection is then to be dropped.
    pub async fn evicted(&self) {
        self.eviction.notified().await;
    }

    pub fn begin_call(self: &Arc<Place>) -> Call {
        let mut activity = self.activity.lock();
        activity.calls += 1;
        if activity.calls == 1 {
            self.idle.lock().remove(&(activity.idle_since, self.number));
        }
        Call(self.clone())
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let (place, mut activity) = (&self.0, self.0.activity.lock());
        activity.calls -= 1;
        if activity.calls == 0 {
            activity.idle_since = Instant::now();
            place.idle.lock().insert((activity.idle_since, place.number), place.eviction.clone());
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.idle.lock().remove(&(self.activity.get_mut().idle_since, self.number));
    }
}

#[cfg(test)]
mod tests {
    use tokio::task::JoinHandle;
    use tokio::time::timeout;

    use super::*;

    const AGES: Duration = Duration::from_secs(60);

    fn connection(place: Arc<Place>) -> JoinHandle<()> {
        tokio::spawn(async move { place.evicted().await })
    }

    #[tokio::test(start_paused = true)]
    async fn the_longest_idle_connection_gives_way_but_not_in_its_first_second() {
        for (most, most_idle) in [(2, 100), (100, 2)] {
            let (mut room, began) = (Room::new(most, most_idle), Instant::now());
            let (older, younger) = (room.admit().await, room.admit().await);
            sleep(LEAST_IDLE / 10).await;
            drop(older.begin_call());
            let (used, unused) = (connection(older), connection(younger));
            timeout(AGES, room.admit()).await.expect("there is a place");
            assert!(began.elapsed() >= LEAST_IDLE);
            timeout(AGES, unused).await.expect("it is evicted").unwrap();
            assert!(!used.is_finished());
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_keeps_its_place_until_its_last_call_ends() {
        let mut room = Room::new(1, 1);
        let place = room.admit().await;
        let (first, second) = (place.begin_call(), place.begin_call());
        let busy = connection(place);
        drop(first);
        assert!(timeout(AGES, room.admit()).await.is_err() && !busy.is_finished());
        drop(second);
        timeout(AGES, room.admit()).await.expect("there is a place");
        timeout(AGES, room.emptied()).await.expect("nobody is left");
        assert!(room.idle.lock().is_empty());
    }
}
