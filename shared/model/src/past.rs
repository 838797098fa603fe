//! What a pool's explanations need to know of pods that may be gone. No plan reads it.

use std::time::Duration;

use crate::Pod;

/// A start is expected to take a moment. After this, how it goes is put on record.
pub(crate) const WORTH_NOTING: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct Past {
    /// The latest [`Past::STARTS`] pods that proved to work, of each of [`crate::PoolState::revisions_to_compare`].
    pub started: Vec<Pod>,
    /// The pods of the pool's latest leases, newest first, for as long as each lease's hook failed.
    pub hook_failures: Vec<Pod>,
}

impl Past {
    pub const STARTS: usize = 16;
    /// So many in a row are the hook's fault. One acquire tries three pods, and may only have a bad payload.
    pub const HOOK_FAILURES: usize = 4;
}
