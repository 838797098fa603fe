//! The services' messages, and the JetStream streams that carry them.
//!
//! A message may be lost, late or repeated. Consumers are idempotent, and sweeps repair what was lost.

mod connection;
mod consume;
mod metrics;
mod publish;
mod streams;
mod wire;

#[cfg(test)]
mod tests;

use warmpod_model::{Change, Fact, PodKey, PoolReport, Time};

pub use connection::{Bus, BusArgs};
pub use consume::{Batch, Consumer, Delivery, set_aside};
pub use wire::Message;

/// What the watcher, the prober and the evictor tell the cache.
#[derive(Clone, Debug, PartialEq)]
pub enum Report {
    Pods(Vec<(PodKey, Fact)>),
    Pool(Box<PoolReport>),
    /// All the pods that a pool had at a resourceVersion.
    PodCensus {
        pool_uid: String,
        version: u64,
        names: Vec<String>,
    },
    /// All the pools of a namespace, or of all when `scope` is empty, at a resourceVersion.
    PoolCensus {
        scope: String,
        version: u64,
        uids: Vec<String>,
        /// The watcher has listed anew, so Kubernetes may have gone back in time since its last report.
        relisted: bool,
    },
    /// Everything that happened in the scope before `at` has been reported.
    View {
        scope: String,
        at: Time,
    },
}

/// What the cache tells everybody.
#[derive(Clone, Debug, PartialEq)]
pub enum News {
    Change(Box<Change>),
    /// The spec or the queue of this pool has changed.
    Demand {
        pool_uid: String,
    },
}

impl News {
    pub fn pool_uid(&self) -> &str {
        match self {
            News::Change(change) => &change.pool_uid,
            News::Demand { pool_uid } => pool_uid,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("NATS: {0}")]
pub struct Error(String);

impl Error {
    fn of(error: impl std::error::Error) -> Error {
        Error(warmpod_runtime::describe(&error))
    }
}
