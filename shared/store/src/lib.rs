//! All of warmpod's SQL. The rules are the model's; this crate makes their results atomic and durable.
//!
//! Locks are taken in one order: a pool's advisory lock, shared pods' gates, pods by name, then leases by ID. A
//! grant and the release of a shared lease skip what is locked.

#[macro_use]
mod connection;
mod continuity;
mod error;
mod events;
mod expiry;
mod fold;
mod grant;
mod history;
mod indexes;
mod lease_ends;
mod lease_rows;
mod lease_writes;
mod leases;
mod lists;
mod past;
mod planning;
mod pods;
mod pool_details;
mod pool_state;
mod pools;
mod queue;
mod recover;
mod revisions;
mod schema;
mod services;
mod sizing;
mod stock;
mod tallies;
mod upkeep;
mod usage;

pub use connection::{Store, StoreArgs};
pub use continuity::{Attestation, Trust, Witness};
pub use error::{Error, Result};
pub use expiry::RunOut;
pub use fold::{Applied, PodFact};
pub use grant::{Granted, Verdict};
pub use indexes::Indexes;
pub use lease_writes::{Changed, NotChanged, Released, StillReserved};
pub use leases::Stamp;
pub use lists::{EventsFrom, LeaseFilter, Listing, Page, PodFilter, PoolEntry, Position};
pub use planning::{Planned, UnpublishedStatus};
pub use pool_details::PoolDetails;
pub use pools::Reported;
pub use queue::{Joining, QueueFull};
pub use recover::Recovery;
pub use revisions::{Confirmation, Correction};
pub use services::FoundService;
pub use sizing::Arrived;
pub use upkeep::Vitals;
pub use usage::{Metered, PoolUsage};

/// Begins a transaction that changes pods, unless the database may have gone back in time.
async fn begin_trusted(db: &mut sqlx::PgConnection) -> sqlx::Result<sqlx::Transaction<'_, sqlx::Postgres>> {
    // In this order, a refusal leaves no transaction open.
    sqlx::Connection::begin_with(db, "SELECT require_trust(); BEGIN").await
}

fn millis(span: std::time::Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}
