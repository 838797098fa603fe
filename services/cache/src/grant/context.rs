use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::probe_times::ProbeTimes;
use super::waiters::Waiters;
use crate::state::State;

/// What all of a replica's acquires share.
pub struct Context {
    pub state: Arc<State>,
    pub probe_times: Arc<ProbeTimes>,
    pub waiters: Waiters,
    pub max_staleness: Duration,
    pub closing: CancellationToken,
}
