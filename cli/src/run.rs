//! `warmpod run`: holds a lease for as long as a command runs.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use futures::{Stream, StreamExt};
use nix::sys::signal::Signal;
use tokio::process::Child;
use warmpod_client::v1::lease::State;
use warmpod_client::{Hold, Lease};

use crate::child;
use crate::connect::Link;
use crate::holding::{ending, keep_fresh, until_ended};
use crate::in_pod::localize;
use crate::leases::AcquireArgs;
use crate::say::say;
use crate::signals::{self, killed_by};

/// No lease, or a lost one. As with `env` and `docker run`, it is unlikely to be the command's own code.
pub const OWN_FAILURE: u8 = 125;
/// Between SIGTERM and SIGKILL, for a command whose lease has ended.
const GRACE: Duration = Duration::from_secs(10);

pub async fn run(link: &Link, args: AcquireArgs, command: &[OsString]) -> anyhow::Result<ExitCode> {
    let (client, mut signals) = (&link.client, signals::catch(&child::PASSED_ON)?);
    let lease = tokio::select! {
        lease = crate::leases::acquire(client, args) => lease?,
        Some(signal) = signals.next() => return Ok(killed_by(signal as i32).into()),
    };
    let mut hold = client.hold(lease.clone());
    // A task of its own, since a kubeconfig's credential plugin blocks its thread.
    let refresher = tokio::spawn(keep_fresh(link.clone(), lease.clone()));
    let outcome = async {
        let mut shown = lease.clone();
        let _ports = if lease.recycled { Some(localize(link, &mut shown).await?) } else { None };
        match child::start(link, command, environment(&shown)) {
            Ok(child) => supervise(child, &mut hold, &lease, signals).await,
            Err(code) => Ok(code),
        }
    };
    let outcome = outcome.await;
    refresher.abort();
    // A lease that the key found is somebody's session, and goes on.
    if lease.created {
        match hold.release().await {
            Ok(ended) if ended.state() == State::Lost && outcome.is_ok() => say(&ending(&ended)),
            Ok(_) => {}
            Err(error) => {
                say(&format!("cannot release lease {}, so it is left to expire: {error}", lease.id))
            }
        }
    }
    outcome
}

async fn supervise(
    mut child: Child,
    hold: &mut Hold,
    lease: &Lease,
    mut signals: impl Stream<Item = Signal> + Unpin,
) -> anyhow::Result<ExitCode> {
    let why = tokio::select! {
        // First, so that the grant's notices are told even if the command has ended already.
        biased;
        why = until_ended(hold, lease) => why,
        code = child::wait(&mut child, &mut signals) => return Ok(code?),
    };
    // The address may pass to another pod, so the command must not go on using it.
    child::send(&child, Signal::SIGTERM);
    if tokio::time::timeout(GRACE, child.wait()).await.is_err() {
        child.kill().await?;
    }
    anyhow::bail!("{why}; the command was stopped")
}

fn environment(lease: &Lease) -> Vec<(String, String)> {
    let pod = lease.pod.clone().unwrap_or_default();
    let fixed = [
        ("ADDRESS", &lease.address),
        ("LEASE_ID", &lease.id),
        ("NAMESPACE", &lease.namespace),
        ("POD", &pod.name),
        ("POD_IP", &pod.ip),
    ];
    let named = lease
        .endpoints
        .iter()
        .map(|(name, address)| (format!("ENDPOINT_{}", name.to_uppercase().replace('-', "_")), address));
    let all = fixed.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(named);
    all.map(|(name, value)| (format!("WARMPOD_{name}"), value.clone())).collect()
}
