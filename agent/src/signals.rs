//! Every thread blocks every signal, and the agent reads them from a descriptor.
//!
//! The sandbox's code could otherwise end the agent. Linux spares process 1 a fatal signal only if the thread that it
//! is sent to is not blocking it just then, and a flood of handlers overflows a thread's small stack for signals.

use std::io;

use nix::libc::{self, c_int};
use nix::sys::signal::SigSet;
use nix::sys::signalfd::{SfdFlags, SignalFd, siginfo};
use rustix::process::{Signal, getpid};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::oneshot;

use crate::children::Children;
use crate::work;

/// A runtime sends the image's STOPSIGNAL, such as SIGQUIT for nginx or SIGWINCH for httpd.
const STOP: [Signal; 7] =
    [Signal::TERM, Signal::INT, Signal::QUIT, Signal::HUP, Signal::USR1, Signal::USR2, Signal::WINCH];
/// Images made for systemd name SIGRTMIN+3, and those for sysvinit SIGPWR. The template's command gets SIGTERM instead.
const STOP_OF_AN_INIT: [c_int; 2] = [37, libc::SIGPWR];

/// Call it before any thread starts, so that all inherit the block.
pub fn block() -> io::Result<SignalFd> {
    SigSet::all().thread_block()?;
    Ok(SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?)
}

/// Tells `children` when to reap, and gives the first signal that tells the container to stop.
pub fn watch(signals: SignalFd, children: &'static Children) -> io::Result<oneshot::Receiver<Signal>> {
    #[expect(deprecated, reason = "sound for a type that owns its descriptor, and its successor is unsafe")]
    let signals = AsyncFd::with_interest(signals, Interest::READABLE)?;
    let (sender, stop) = oneshot::channel();
    let mut sender = Some(sender);
    let read = |signals: &SignalFd| signals.read_signal()?.ok_or(io::Error::from(io::ErrorKind::WouldBlock));
    work::spawn_lasting(async move {
        while let Ok(info) = signals.async_io(Interest::READABLE, read).await {
            if info.ssi_signo as c_int == libc::SIGCHLD {
                children.wake_reaper();
            } else if let Some(signal) = stop_signal(&info)
                && let Some(sender) = sender.take()
            {
                let _ = sender.send(signal);
            }
            tokio::task::coop::consume_budget().await;
        }
    });
    Ok(stop)
}

fn stop_signal(info: &siginfo) -> Option<Signal> {
    // The kernel names a sender outside the PID namespace as process 0, and lets no process claim `kill` as its cause.
    let is_from_outside = info.ssi_code == libc::SI_USER && info.ssi_pid == 0;
    let signal = match info.ssi_signo as c_int {
        number if STOP_OF_AN_INIT.contains(&number) => Some(Signal::TERM),
        number => STOP.into_iter().find(|signal| signal.as_raw() == number),
    };
    signal.filter(|_| is_from_outside || !getpid().is_init())
}
