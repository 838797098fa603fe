//! What an acquire does, and what can come of each step.

use std::time::Duration;

use crate::queue::Share;
use crate::request::Size;
use crate::stock::Denial;

/// Times count from the beginning of the call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Get a reading of the pool. It ends in [`Outcome::Read`].
    Read(Freshness),
    /// Claim this many slots of the reading, or none, and start their probes. It ends in [`Outcome::Probing`].
    Probe(Size),
    /// It ends in [`Outcome::Answered`], [`Outcome::Silent`] or [`Outcome::Slow`].
    AwaitProbe,
    /// Propose the pods that have answered. It ends in [`Outcome::Granted`], [`Outcome::Reserved`] or a loss.
    Commit,
    /// Call the hook of each new reservation, and activate them all if enough are then prepared. It ends in
    /// [`Outcome::Granted`] or [`Outcome::HooksFailed`].
    CallHooks,
    /// Give up the prepared reservations. It ends in [`Outcome::Done`].
    Abandon,
    /// Look for the key's leases, and count the caller's. It ends in [`Outcome::LookedUp`].
    LookUp,
    /// Take a place in the queue, or the call's old one. It ends in [`Outcome::Done`].
    Join,
    /// Until the pool may have a slot to give, and for this long at most. It ends in [`Outcome::Woke`].
    AwaitStock(Duration),
    /// It ends in [`Outcome::Done`].
    Pause(Duration),
    Reply(Start),
    Refuse(Refusal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// Any from the last second. It may lead to a grant, though never to a refusal.
    Recent,
    Since(Duration),
    /// A later and longer one than the last, which had too few pods for the call.
    Longer,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Read(Outlook),
    /// This many probes have started.
    Probing(usize),
    Answered,
    Silent,
    /// No probe has ended for longer than is usual.
    Slow,
    Granted,
    Reserved,
    /// This many of the pods that answered went to others or have changed, and the call has let go of them.
    LostPods(usize),
    Lost(Setback),
    /// `prepared` counts those of earlier rounds too.
    HooksFailed {
        pods: usize,
        prepared: usize,
        took: Duration,
    },
    LookedUp(Found),
    /// Whatever the call has slept through happened by then.
    Woke(Duration),
    Done,
}

/// What a reading means for one call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outlook {
    pub share: Result<Share, Denial>,
    /// It was asked for after the call began.
    pub is_fresh: bool,
    /// The pool has more to offer than was read.
    pub is_partial: bool,
    /// The queue has the call.
    pub is_queued: bool,
    /// Other calls of this replica are trying pods that they may not need.
    pub others_probe: bool,
    /// The pool has a `maxPerCaller`.
    pub is_limited: bool,
}

/// Why a commit granted nothing, if not for its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setback {
    /// The pool, the view or the database is not as the reading had it, so the call begins again.
    Outdated,
    KeyTaken,
    NotItsTurn,
    OverLimit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    Leases,
    /// An earlier call with the key is still calling hooks.
    Reservation,
    /// `room`: how many more leases the caller may have.
    Nothing {
        room: usize,
    },
}

/// How a call came by its leases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Warm,
    /// It has waited in the queue.
    Cold,
    /// Its key named them already.
    Repeat,
}

impl Start {
    pub fn as_str(self) -> &'static str {
        match self {
            Start::Warm => "warm",
            Start::Cold => "cold",
            Start::Repeat => "repeat",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Denied(Denial),
    /// The wait is over, and the pool has too few pods for the call.
    Shortage,
    OverLimit,
    /// On this many pods.
    HookFailed(usize),
    /// An earlier call with the key has not finished.
    StillPreparing,
}
