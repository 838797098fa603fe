//! What every service needs around its one job.

mod admin;
pub mod kubernetes;
pub mod metrics;
mod otlp;
mod process;
mod service;
mod socket;
pub mod telemetry;
pub mod workers;

pub use process::{ServiceArgs, install_crypto, run};
pub use service::Service;
pub use socket::bind;

/// An error with all its causes, on one line.
pub fn describe(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    let mut source = error.source();
    while let Some(cause) = source {
        let part = cause.to_string();
        if !text.contains(&part) {
            text = format!("{text}: {part}");
        }
        source = cause.source();
    }
    text
}

/// An empty variable counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
