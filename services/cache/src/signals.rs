//! Wake-ups by name, kept only while somebody listens.

use std::collections::HashMap;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Default)]
pub struct Signals(Mutex<HashMap<String, watch::Sender<Instant>>>);

pub struct Listener<'a> {
    signals: &'a Signals,
    name: String,
    receiver: watch::Receiver<Instant>,
}

impl Signals {
    pub fn raise(&self, name: &str) {
        if let Some(sender) = self.0.lock().get(name) {
            sender.send_replace(Instant::now());
        }
    }

    pub fn listen(&self, name: &str) -> Listener<'_> {
        let name = name.to_owned();
        let receiver = self
            .0
            .lock()
            .entry(name.clone())
            .or_insert_with(|| watch::Sender::new(Instant::now()))
            .subscribe();
        Listener { signals: self, name, receiver }
    }
}

impl Listener<'_> {
    /// Returns when the signal was last raised, once it has been since the previous call.
    pub async fn raised(&mut self) -> Instant {
        self.receiver.changed().await.expect("the sender stays while it has a receiver");
        *self.receiver.borrow_and_update()
    }
}

impl Drop for Listener<'_> {
    fn drop(&mut self) {
        let mut senders = self.signals.0.lock();
        // Let go under the lock, or two last listeners could each count the other.
        self.receiver = watch::channel(Instant::now()).1;
        if senders.get(&self.name).is_some_and(|sender| sender.receiver_count() == 0) {
            senders.remove(&self.name);
        }
    }
}
