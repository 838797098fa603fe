//! How a reset, or a step of it, ends.

use std::time::Duration;

/// So that the answer is out within 10 seconds.
pub const TIME_LIMIT: Duration = Duration::from_millis(9500);

/// Why a pod is not clean. It is fixed text, so that nothing that a lease chose reaches a log or the history.
pub type Unclean = &'static str;
pub type Verdict<T = ()> = Result<T, Unclean>;
