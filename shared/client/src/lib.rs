//! A client for warmpod's lease API. `examples/lease.rs` shows a whole lease.
//!
//! Every call has a deadline, and is retried on a new connection for a few seconds if the server is away. That
//! is safe for an acquire too, since it always carries a key.

mod acquire;
mod calls;
mod connect;
mod connection;
mod ending;
mod expiry;
mod filter;
mod hold;
mod lists;
mod retry;

pub use acquire::Acquire;
pub use connect::{Client, Config, Token};
pub use ending::Ending;
pub use expiry::since_epoch;
pub use filter::{LeaseFilter, PodFilter};
pub use hold::Hold;
pub use warmpod_api::v1::{Lease, Priority};
pub use warmpod_api::{ANY_NAMESPACE, BATCH_LIMIT, Error, PAYLOAD_LIMIT, Reason, v1};
