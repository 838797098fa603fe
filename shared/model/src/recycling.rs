//! A pod that serves one lease after another, and is reset by its agent in between.

use serde::{Deserialize, Serialize};

use crate::{Cause, Time};

/// What a pod of a pool with `recycle` has been through.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recycling {
    pub max_uses: u32,
    /// How many leases it has been reset after, or is being reset after.
    pub uses: u32,
    /// The latest of those. A report of a reset names it, and so does the next lease's hook.
    pub previous_lease: Option<String>,
    pub released_at: Option<Time>,
    /// When it last became free again.
    pub reset_at: Option<Time>,
    /// The agent has yet to say that nothing of that lease is left.
    pub awaits_agent: bool,
    /// That lease's labels and annotations may be on the pod, or on their way there.
    pub awaits_unlabelling: bool,
    /// Why its present lease is its last. Unlike a drain, this asks nothing of the holder.
    pub dismissal: Option<Cause>,
}
