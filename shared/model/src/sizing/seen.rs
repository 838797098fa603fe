//! What the policy is told of its pool.

use std::time::Duration;

use crate::Time;

/// Pods that were asked for at one time. A hit found a free pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrivals {
    pub at: Time,
    pub hits: u32,
    pub misses: u32,
}

/// What has happened since the last step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seen<'a> {
    pub now: Time,
    /// In any order.
    pub arrivals: &'a [Arrivals],
    /// How long new pods took from being planned to being ready.
    pub starts: &'a [Duration],
    /// How long recycled pods took from a grant to being free again.
    pub cycles: &'a [Duration],
    /// Pods that are leased or being reset.
    pub in_use: u32,
    /// The cluster keeps the pool short.
    pub held_back: bool,
}
