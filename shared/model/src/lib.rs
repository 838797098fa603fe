//! warmpod's rules. Everything here is a pure function of its arguments, the time included.
//!
//! [`Pod`], [`PoolSpec`], [`PoolStatus`], [`Place`] and [`Metadata`] are stored as JSON: a new field needs
//! a serde default, and a stored name never changes.

pub mod backoff;
mod cause;
pub mod choice;
pub mod explain;
mod fact;
mod front;
pub mod guard;
mod lease;
mod metadata;
mod name;
mod observation;
pub mod plan;
mod pod;
mod pool;
mod probe;
pub mod resources;
pub mod schedule;
pub mod shard;
pub mod status;
mod time;
mod transition;
pub mod verdict;

#[cfg(test)]
mod tests;

pub use cause::{Cause, clip};
pub use fact::{Change, Event, EventKind, Fact, Finding};
pub use front::{Front, FrontKind, SpareFront};
pub use lease::{Lease, LeaseState, Notice, Place};
pub use metadata::{Metadata, MetadataPolicy};
pub use name::{is_name, pod_name, scopes};
pub use observation::{NodeHealth, Observation, Phase};
pub use pod::{End, Ending, Pod, PodKey, PodState, Suspicion};
pub use pool::{Pool, PoolReport, PoolSpec, PoolState, Sharing};
pub use probe::{Check, Hook, Ports, Probe};
pub use resources::Resources;
pub use status::{Condition, PoolStatus};
pub use time::{Time, between, parse_duration, show_duration};
pub use transition::transition;
