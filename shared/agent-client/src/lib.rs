//! A client of the agent in a leased pod: commands, terminals, files, ports and previews.
//!
//! [`Agent::direct`] dials the pod, and [`Agent::through`] a gateway. Neither renews the lease. The pod is not trusted:
//! what is kept of a reply is bounded, its messages lose their control characters, and no redirect is followed.

mod agent;
mod command;
mod error;
mod events;
mod files;
mod frames;
mod gateway;
mod http;
mod ports;
mod process;
mod reply;

pub use agent::Agent;
pub use command::{Command, Size};
pub use error::Error;
pub use events::Event;
pub use files::{Entry, Kind};
pub use gateway::{Caller, read_pem};
pub use ports::Preview;
pub use process::{Control, INPUT_CHUNK, Output, Process};
