//! Acquiring one lease or a batch. Each acquire carries a key, which makes it safe to try again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use warmpod_api::v1::{AcquireManyRequest, AcquireRequest};

use crate::calls::{known, wire};
use crate::retry::Timing;
use crate::{Client, Error, Lease, Priority};

const DEFAULT_WAIT: Duration = Duration::from_secs(30);
/// After its wait, the server may still be probing pods and calling their hooks, for 30 s each at most.
const ACQUIRE_SLACK: Duration = Duration::from_secs(135);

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
    pub priority: Priority,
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

    /// A low acquire waits behind every normal one, and leaves the pool's reserve alone.
    pub fn priority(self, priority: Priority) -> Acquire {
        Acquire { priority, ..self }
    }
}

impl Client {
    /// Leases a pod that has just answered. The lease expires unless renewed: see [`Client::hold`].
    pub async fn acquire(&self, pool: &str, options: Acquire) -> Result<Lease, Error> {
        let tries = Tries::begin(options);
        let message = || tries.request(self.namespace(), pool);
        let lease = self.call(tries.timing(), message, async |mut rpc, request| rpc.acquire(request).await);
        Ok(tries.granted(lease.await?))
    }

    /// Leases at least `min` pods, or none, and as many more up to `count` as are free. `min` is `count` unless given.
    /// The options hold for every lease, and a key names the whole batch. See [`Client::renew_many`].
    pub async fn acquire_many(
        &self,
        pool: &str,
        count: usize,
        min: Option<usize>,
        options: Acquire,
    ) -> Result<Vec<Lease>, Error> {
        let tries = Tries::begin(options);
        // The server refuses what is out of range, and says what the range is.
        let number = |number: usize| u32::try_from(number).unwrap_or(u32::MAX);
        let message = || {
            let one = tries.request(self.namespace(), pool);
            AcquireManyRequest {
                namespace: one.namespace,
                pool: one.pool,
                key: one.key,
                wait: one.wait,
                ttl: one.ttl,
                labels: one.labels,
                annotations: one.annotations,
                payload: one.payload,
                wait_for_metadata: one.wait_for_metadata,
                priority: one.priority,
                count: number(count),
                min: min.map(number),
            }
        };
        let reply =
            self.call(tries.timing(), message, async |mut rpc, request| rpc.acquire_many(request).await);
        Ok(reply.await?.leases.into_iter().map(|lease| tries.granted(lease)).collect())
    }
}

/// What the tries of one acquire share.
struct Tries {
    options: Acquire,
    key: String,
    is_key_made_up: bool,
    wait: Duration,
    began: Instant,
}

impl Tries {
    fn begin(mut options: Acquire) -> Tries {
        let named = options.key.take().filter(|key| !key.is_empty());
        Tries {
            is_key_made_up: named.is_none(),
            key: named.unwrap_or_else(|| uuid::Uuid::new_v4().to_string()),
            wait: options.wait.unwrap_or(DEFAULT_WAIT),
            began: Instant::now(),
            options,
        }
    }

    fn timing(&self) -> Timing {
        Timing::within(self.wait.saturating_add(ACQUIRE_SLACK))
    }

    /// With what is left of the wait.
    fn request(&self, namespace: &str, pool: &str) -> AcquireRequest {
        AcquireRequest {
            namespace: namespace.into(),
            pool: pool.into(),
            key: self.key.clone(),
            wait: Some(wire(self.wait.saturating_sub(self.began.elapsed()))),
            ttl: self.options.ttl.map(wire),
            labels: self.options.labels.clone(),
            annotations: self.options.annotations.clone(),
            payload: self.options.payload.clone(),
            wait_for_metadata: self.options.wait_for_metadata,
            priority: self.options.priority.into(),
        }
    }

    /// Nobody else has a key that was made up here, so a lease that it found was made by an earlier try.
    fn granted(&self, lease: Lease) -> Lease {
        Lease { created: lease.created || self.is_key_made_up, ..known(lease) }
    }
}
