//! The command that `run` and `connect` start on this machine.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

use futures::{Stream, StreamExt};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::process::{Child, Command};

use crate::connect::Link;
use crate::signals::{self, killed_by};

pub const PASSED_ON: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

/// `warmpod connect`.
pub async fn run_connected(link: &Link, command: &[OsString]) -> anyhow::Result<ExitCode> {
    let mut signals = signals::catch(&PASSED_ON)?;
    match start(link, command, Vec::new()) {
        Ok(mut child) => Ok(wait(&mut child, &mut signals).await?),
        Err(code) => Ok(code),
    }
}

/// If it cannot be started, this says why and gives the exit code that a shell would.
pub fn start(link: &Link, command: &[OsString], variables: Vec<(String, String)>) -> Result<Child, ExitCode> {
    let mut child = Command::new(&command[0]);
    for (name, value) in link.environment() {
        match value {
            Some(value) => child.env(name, value),
            None => child.env_remove(name),
        };
    }
    child.args(&command[1..]).envs(variables).spawn().map_err(|error| {
        eprintln!("error: cannot run {}: {error}", command[0].display());
        if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }.into()
    })
}

/// Passes the signals on meanwhile.
pub async fn wait(
    child: &mut Child,
    signals: &mut (impl Stream<Item = Signal> + Unpin),
) -> io::Result<ExitCode> {
    loop {
        tokio::select! {
            biased;
            status = child.wait() => {
                let status = status?;
                return Ok(status.signal().map_or_else(|| status.code().unwrap_or(1) as u8, killed_by).into());
            }
            // A terminal has sent Ctrl-C to the command already.
            Some(signal) = signals.next() => if signal != Signal::SIGINT || !io::stdin().is_terminal() {
                send(child, signal);
            },
        }
    }
}

pub fn send(child: &Child, signal: Signal) {
    if let Some(id) = child.id() {
        // It may have just exited.
        let _ = kill(Pid::from_raw(id as i32), signal);
    }
}
