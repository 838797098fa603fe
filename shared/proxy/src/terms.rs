//! A call's terms: where it goes, by when, and when it may be sent again.

use tokio::time::Instant;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub namespace: &'a str,
    pub pool: &'a str,
    /// A named container port, instead of the lease's address.
    pub port: Option<&'a str>,
    pub deadline: Instant,
    pub retry: Retry,
}

#[derive(Clone, Copy)]
pub enum Retry {
    /// What cannot have reached the pod; anything else only if the pool's owner declared it safe.
    AsDeclared,
    /// What cannot have reached the pod, and this many more tries after a broken connection, a pod that
    /// turned silent, or the gRPC status UNAVAILABLE.
    Repeat(u32),
}
