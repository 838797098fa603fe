//! warmpod's rules. Everything here is a pure function of its arguments, the time included.
//!
//! [`Pod`], [`PoolSpec`], [`PoolStatus`], [`Place`] and [`Metadata`] are stored as JSON: a new field needs
//! a serde default, and a stored name never changes.

pub mod acquire;
pub mod address;
pub mod agent;
pub mod announcement;
pub mod arrival;
pub mod auto_warm;
pub mod backoff;
mod cause;
pub mod continuity;
pub mod explain;
mod fact;
pub mod free_slots;
pub mod grant;
pub mod guard;
pub mod history;
pub mod labels;
pub mod lease;
pub mod mark;
mod metadata;
mod name;
mod observation;
mod offer;
mod past;
pub mod plan;
mod pod;
mod pod_status;
mod pool;
mod pool_state;
mod pool_status;
mod probe;
pub mod queue;
pub mod ranking;
pub mod recount;
mod recycled_pod;
mod recycling;
pub mod request;
pub mod resources;
pub mod schedule;
pub mod selector;
mod service;
pub mod settings;
pub mod shard;
pub mod sizing;
pub mod status;
pub mod status_pace;
pub mod stock;
pub mod tally;
mod time;
mod transition;
pub mod usage;
pub mod verdict;

#[cfg(test)]
mod tests;

pub use cause::{Cause, CauseKind, clip};
pub use fact::{Change, Event, EventKind, Fact, Finding};
pub use lease::{Lease, LeaseChange, LeaseState, Notice, Place, PoolNotices, time_of_lease};
pub use metadata::{Metadata, MetadataPolicy};
pub use name::{is_name, pod_name, scopes};
pub use observation::{NodeHealth, Observation, Phase};
pub use past::Past;
pub use pod::{End, Ending, Noted, Pod, PodKey, PodState, Suspicion};
pub use pod_status::PodStatus;
pub use pool::{AutoWarm, Pool, PoolMetadata, PoolReport, PoolSpec, Recycle, Sharing};
pub use pool_state::{Fallback, PoolState, WarmTarget};
pub use pool_status::{Condition, ConditionKind, PoolStatus};
pub use probe::{Check, DeclaredPort, Hook, HookKey, Ports, Probe};
pub use recycling::Recycling;
pub use resources::Resources;
pub use service::{PodService, ServiceKind, SpareService};
pub use time::{Time, between, parse_duration, show_duration};
pub use transition::transition;
