//! `warmpod run`: holds a lease for as long as a command runs.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use futures::{Stream, StreamExt};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use warmpod_client::v1::lease::State;
use warmpod_client::{Client, Hold, Lease};

use crate::connect::Connection;
use crate::holding::{ending, keep_fresh, until_ended};
use crate::in_pod::{gateway_url, localize};
use crate::leases::AcquireArgs;
use crate::say::say;
use crate::signals::{self, killed_by};

/// No lease, or a lost one. As with `env` and `docker run`, it is unlikely to be the command's own code.
pub const OWN_FAILURE: u8 = 125;
/// Between SIGTERM and SIGKILL, for a command whose lease has ended.
const GRACE: Duration = Duration::from_secs(10);

pub async fn run(
    client: &Client,
    connection: &Connection,
    args: AcquireArgs,
    command: &[OsString],
) -> anyhow::Result<ExitCode> {
    let mut signals = signals::catch(&[Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP])?;
    let lease = tokio::select! {
        lease = crate::leases::acquire(client, args) => lease?,
        Some(signal) = signals.next() => return Ok(killed_by(signal as i32).into()),
    };
    let mut hold = client.hold(lease.clone());
    // A task of its own, since a kubeconfig's credential plugin blocks its thread.
    let refresher = tokio::spawn(keep_fresh(client.clone(), lease.clone()));
    let outcome = async {
        let (mut shown, gateway) = (lease.clone(), gateway_url(connection.gateway.clone()));
        let _ports = if lease.recycled { Some(localize(client, gateway, &mut shown).await?) } else { None };
        match Command::new(&command[0]).args(&command[1..]).envs(environment(&shown, connection)).spawn() {
            Ok(child) => supervise(child, &mut hold, &lease, signals).await,
            Err(error) => {
                eprintln!("error: cannot run {}: {error}", command[0].display());
                Ok(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }.into())
            }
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
    let mut ended = pin!(until_ended(hold, lease));
    let why = loop {
        tokio::select! {
            // First, so that the grant's notices are told even if the command has ended already.
            biased;
            why = &mut ended => break why,
            status = child.wait() => {
                let status = status?;
                return Ok(status.signal().map_or_else(|| status.code().unwrap_or(1) as u8, killed_by).into());
            }
            // A terminal has sent Ctrl-C to the command already.
            Some(signal) = signals.next() => if signal != Signal::SIGINT || !io::stdin().is_terminal() {
                send(&child, signal);
            },
        }
    };
    // The address may pass to another pod, so the command must not go on using it.
    send(&child, Signal::SIGTERM);
    if tokio::time::timeout(GRACE, child.wait()).await.is_err() {
        child.kill().await?;
    }
    anyhow::bail!("{why}; the command was stopped")
}

fn environment(lease: &Lease, connection: &Connection) -> Vec<(String, String)> {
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
    // With these, a `warmpod exec` in the command needs no flags.
    let flags = [("URL", &connection.url), ("GATEWAY_URL", &connection.gateway)];
    let flags = flags.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    let all = fixed.into_iter().chain(flags).map(|(name, value)| (name.to_owned(), value)).chain(named);
    all.map(|(name, value)| (format!("WARMPOD_{name}"), value.clone())).collect()
}

fn send(child: &Child, signal: Signal) {
    if let Some(id) = child.id() {
        // It may have just exited.
        let _ = kill(Pid::from_raw(id as i32), signal);
    }
}
