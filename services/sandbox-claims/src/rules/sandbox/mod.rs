//! A Sandbox, standalone or not: what it owns, the next write that brings it nearer to its spec, and its status.

mod ownership;
mod plan;
mod pod;
mod service;
mod state;
mod status;

pub use plan::{Write, next_write};
pub use state::State;
pub use status::{is_ready, status};
