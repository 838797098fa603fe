//! Connections that have shown no token. There are only so many, and a new one closes the oldest: were it refused,
//! whoever had filled the room would keep the holder out.

use std::collections::BTreeMap;
use std::sync::Mutex;

use tokio::task::AbortHandle;

use crate::work;

pub struct Strangers {
    limit: usize,
    /// By the order of their coming.
    tasks: Mutex<BTreeMap<u64, AbortHandle>>,
}

/// A connection's place among the strangers, which it gives up when it ends.
pub struct Place {
    strangers: &'static Strangers,
    number: u64,
}

impl Strangers {
    pub const fn at_most(limit: usize) -> Strangers {
        Strangers { limit, tasks: Mutex::new(BTreeMap::new()) }
    }

    /// `number` is higher than any before.
    pub fn serve<F>(&'static self, number: u64, serve: impl FnOnce(Place) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let task = work::spawn_lasting(serve(Place { strangers: self, number }));
        let mut tasks = self.tasks.lock().unwrap();
        tasks.insert(number, task);
        if tasks.len() > self.limit
            && let Some((_, oldest)) = tasks.pop_first()
        {
            oldest.abort();
        }
    }
}

impl Place {
    /// The connection's task, the first time.
    pub fn leave(&self) -> Option<AbortHandle> {
        self.strangers.tasks.lock().unwrap().remove(&self.number)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.leave();
    }
}
