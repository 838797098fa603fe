//! A sandbox's timeout is its lease's `ttl`. The lease API shortens a `ttl` that passes the pool's `maxDuration`
//! without a word, while a sandbox that ends early loses its work. So such a timeout is refused.

use std::time::{Duration, UNIX_EPOCH};

use warmpod_client::{Lease, since_epoch};

use crate::error::Error;

/// E2B's default.
pub const USUAL: Duration = Duration::from_secs(300);
/// So that a sandbox that has just begun can be given all of `maxDuration`, and for the difference between clocks.
const SLACK: Duration = Duration::from_secs(5);

/// The time since the epoch.
pub fn now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub fn check(lease: &Lease, timeout: Duration, now: Duration) -> Result<(), Error> {
    let end = since_epoch(lease.max_expires_at);
    if now + timeout <= end + SLACK {
        return Ok(());
    }
    let (life, left) = (end.saturating_sub(since_epoch(lease.created_at)), end.saturating_sub(now));
    Err(Error::invalid(format!(
        "a timeout of {} s is too long: a sandbox of pool {} lasts {} s at most (its spec.lease.maxDuration), \
         which leaves this one {} s",
        timeout.as_secs(),
        lease.pool,
        life.as_secs(),
        left.as_secs(),
    )))
}

/// The `ttl` to renew with on a connect, which never shortens a sandbox's life.
pub fn extension(lease: &Lease, timeout: Option<Duration>, now: Duration) -> Result<Option<Duration>, Error> {
    let timeout = timeout.unwrap_or(USUAL);
    // An SDK may send the default by itself, and must still reach a sandbox in its last minutes.
    if timeout != USUAL {
        check(lease, timeout, now)?;
    }
    let end = (now + timeout).min(since_epoch(lease.max_expires_at));
    Ok((!timeout.is_zero() && end > since_epoch(lease.expires_at)).then_some(timeout))
}
