//! A call's terms: where it goes, by when, and when it may be sent again.

use std::time::Duration;

use tokio::time::Instant;

use crate::Limits;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub namespace: &'a str,
    pub pool: &'a str,
    /// A container port's name, or a number for the agent's tunnel, instead of the lease's address.
    pub port: Option<&'a str>,
    pub deadline: Instant,
    pub retry: Retry,
}

/// For a streamed call.
#[derive(Clone, Copy)]
pub struct Terms {
    pub limits: Limits,
    /// With this, each piece of either body moves the deadline to that long after it, and the deadline holds for the
    /// response's body too, unless that is a stream.
    pub silence: Option<Duration>,
    /// Whether a call on a caller's lease keeps it alive.
    pub renews: bool,
    /// When a call on a caller's lease is cut, as if the lease had ended.
    pub until: Option<Instant>,
}

#[derive(Clone, Copy)]
pub enum Retry {
    /// What cannot have reached the pod; anything else only if the pool's owner declared it safe.
    AsDeclared,
    /// What cannot have reached the pod, and this many more tries after a broken connection, a pod that
    /// turned silent, or the gRPC status UNAVAILABLE.
    Repeat(u32),
}
