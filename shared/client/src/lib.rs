//! A client for warmpod's lease API. `examples/lease.rs` shows a whole lease.
//!
//! Every call has a deadline, and is retried on a new connection for a few seconds if the server is away. That
//! is safe for an acquire too, since it always carries a key.

mod calls;
mod connect;
mod connection;
mod expiry;
mod hold;
mod retry;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;

use crate::connection::Connection;

pub use connect::{Config, Token};
pub use hold::Hold;
pub use warmpod_api::v1::Lease;
pub use warmpod_api::{Error, PAYLOAD_LIMIT, Reason, v1};

/// Cheap to clone: the clones share one connection and one token.
#[derive(Clone)]
pub struct Client {
    connection: Arc<Connection>,
    token: Arc<RwLock<Option<Token>>>,
    config: Arc<Config>,
}

/// The options of an acquire. It has no `Debug`, since a payload may be a secret.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Acquire {
    pub key: Option<String>,
    pub wait: Option<Duration>,
    pub ttl: Option<Duration>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub payload: Vec<u8>,
    pub wait_for_metadata: bool,
}

impl Acquire {
    /// Names the lease. While it lives, an acquire with the same key returns it.
    pub fn key(self, key: impl Into<String>) -> Acquire {
        Acquire { key: Some(key.into()), ..self }
    }

    /// How long to wait for a pod; 30 s unless set.
    pub fn wait(self, wait: Duration) -> Acquire {
        Acquire { wait: Some(wait), ..self }
    }

    /// How long the lease lasts without a renewal; the pool's unless set.
    pub fn ttl(self, ttl: Duration) -> Acquire {
        Acquire { ttl: Some(ttl), ..self }
    }

    /// A label for the pod. The pool must allow its prefix.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Acquire {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// An annotation for the pod. The pool must allow its prefix.
    pub fn annotation(mut self, key: impl Into<String>, value: impl Into<String>) -> Acquire {
        self.annotations.insert(key.into(), value.into());
        self
    }

    /// Posted to the pool's `onLease` hook before the lease is returned.
    pub fn payload(self, payload: impl Into<Vec<u8>>) -> Acquire {
        Acquire { payload: payload.into(), ..self }
    }

    /// Returns only once the pod carries the labels and annotations.
    pub fn wait_for_metadata(self) -> Acquire {
        Acquire { wait_for_metadata: true, ..self }
    }
}
