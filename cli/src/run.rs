//! `warmpod run`: holds a lease for as long as a command runs.

mod claims;
mod say;
mod token;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::time::Duration;

use futures::stream::{BoxStream, select_all};
use futures::{Stream, StreamExt};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use warmpod_client::v1::lease::{Notice, State};
use warmpod_client::{Client, Hold, Lease, Reason};

use self::say::say;
use crate::args::AcquireArgs;
use crate::rows::explain;

/// No lease, or a lost one. As with `env` and `docker run`, it is unlikely to be the command's own code.
pub const OWN_FAILURE: u8 = 125;
/// Between SIGTERM and SIGKILL, for a command whose lease has ended.
const GRACE: Duration = Duration::from_secs(10);

pub async fn run(client: &Client, args: AcquireArgs, command: &[OsString]) -> anyhow::Result<ExitCode> {
    let mut signals = signals()?;
    let lease = tokio::select! {
        lease = crate::leases::acquire(client, args) => lease?,
        Some(signal) = signals.next() => return Ok(killed_by(signal as i32)),
    };
    let mut hold = client.hold(lease.clone());
    // A task of its own, since a kubeconfig's credential plugin blocks its thread.
    let refresher = tokio::spawn(token::keep_fresh(client.clone(), lease.clone()));
    let outcome = match Command::new(&command[0]).args(&command[1..]).envs(environment(&lease)).spawn() {
        Ok(child) => supervise(child, &mut hold, &lease, signals).await,
        Err(error) => {
            eprintln!("error: cannot run {}: {error}", command[0].display());
            Ok(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }.into())
        }
    };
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
    let mut notices = BTreeMap::new();
    tell_notices(&mut notices, lease);
    let why = loop {
        tokio::select! {
            status = child.wait() => {
                let status = status?;
                return Ok(status.signal().map_or_else(|| (status.code().unwrap_or(1) as u8).into(), killed_by));
            }
            // A terminal has sent Ctrl-C to the command already.
            Some(signal) = signals.next() => if signal != Signal::SIGINT || !io::stdin().is_terminal() {
                send(&child, signal);
            },
            news = hold.changed() => match news {
                Ok(lease) if lease.state() == State::Active => tell_notices(&mut notices, &lease),
                Ok(lease) => break ending(&lease),
                Err(error) if error.reason == Reason::LeaseNotFound => break error.to_string(),
                Err(error) if Hold::is_refusal(&error) => say(&format!(
                    "the renewal was refused. Unless a later one succeeds, the command will be stopped when the lease expires: {error}"
                )),
                Err(error) => say(&format!("cannot renew the lease, and will keep trying: {error}")),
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

fn tell_notices(told: &mut BTreeMap<String, String>, lease: &Lease) {
    let pod = lease.pod.clone().unwrap_or_default().name;
    for (notice, why) in lease.notice_messages.iter().filter(|(notice, why)| told.get(*notice) != Some(why)) {
        let verb = if describes_a_pod(notice) { "is" } else { "has the notice" };
        say(&format!("pod {pod} {verb} {notice}: {why}"));
    }
    for notice in told.keys().filter(|notice| !lease.notice_messages.contains_key(*notice)) {
        let verb = if describes_a_pod(notice) { "is no longer" } else { "no longer has the notice" };
        say(&format!("pod {pod} {verb} {notice}"));
    }
    told.clone_from(&lease.notice_messages);
}

/// METADATA_REFUSED does not, and a newer server's notice may not.
fn describes_a_pod(notice: &str) -> bool {
    use Notice::{Draining, Restarted, Silent, Wanted};
    matches!(Notice::from_str_name(notice), Some(Silent | Restarted | Draining | Wanted))
}

fn ending(lease: &Lease) -> String {
    format!(
        "lease {} is {}: {}",
        lease.id,
        lease.state().as_str_name(),
        explain(&lease.reason, &lease.message)
    )
}

fn signals() -> io::Result<impl Stream<Item = Signal> + Unpin> {
    let listen = |which: Signal| -> io::Result<BoxStream<'static, Signal>> {
        let mut listener = signal(SignalKind::from_raw(which as i32))?;
        Ok(futures::stream::poll_fn(move |context| listener.poll_recv(context)).map(move |()| which).boxed())
    };
    Ok(select_all([listen(Signal::SIGINT)?, listen(Signal::SIGTERM)?, listen(Signal::SIGHUP)?]))
}

fn send(child: &Child, signal: Signal) {
    if let Some(id) = child.id() {
        // It may have just exited.
        let _ = kill(Pid::from_raw(id as i32), signal);
    }
}

fn killed_by(signal: i32) -> ExitCode {
    (128 + signal as u8).into()
}
