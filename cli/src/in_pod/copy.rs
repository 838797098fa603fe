//! `warmpod cp`: files and folders, into the pod and out of it.

mod download;
#[cfg(test)]
mod hostile_pods;
mod paths;
mod upload;
mod walk;

use futures::StreamExt;
use nix::sys::signal::Signal;
use warmpod_agent_client::Agent;

pub use self::paths::{Route, route};
use crate::signals::{self, killed_by};

pub async fn copy(agent: Agent, route: Route) -> anyhow::Result<u8> {
    // They are caught so that a half-written file is removed.
    let mut signals = signals::catch(&[Signal::SIGINT, Signal::SIGTERM])?;
    let work = async {
        match &route {
            Route::In { here, in_pod } => upload::upload(&agent, here, in_pod).await,
            Route::Out { in_pod, here } => download::download(&agent, in_pod, here).await,
        }
    };
    tokio::select! {
        outcome = work => outcome.map(|()| 0),
        Some(signal) = signals.next() => Ok(killed_by(signal as i32)),
    }
}
