//! Starts processes and reaps them, with the orphans that process 1 inherits.

use std::collections::HashMap;
use std::fmt;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, watch};

use crate::error::{Error, Result};
use crate::user::User;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Exited(i32),
    Signalled(i32),
}

impl End {
    pub fn shell_code(self) -> i32 {
        match self {
            End::Exited(code) => code,
            End::Signalled(number) => 128 + number,
        }
    }
}

impl fmt::Display for End {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            End::Exited(code) => write!(out, "exit status {code}"),
            End::Signalled(number) => write!(out, "signal: {number}"),
        }
    }
}

/// The lock is held while a process starts. So it is not reaped before it is listed, nor while the standard library
/// waits for one that failed to start, and it inherits no descriptor that is being opened for another.
pub struct Children(Mutex<HashMap<Pid, watch::Sender<Option<End>>>>);

impl Children {
    /// Reaps from now on. Nothing else in the agent may wait for a process.
    pub fn reap() -> Result<&'static Children> {
        let mut ends =
            signal(SignalKind::child()).map_err(|error| Error::io("cannot watch children", error))?;
        let children: &Children = Box::leak(Box::new(Children(Mutex::default())));
        tokio::spawn(async move {
            while ends.recv().await.is_some() {
                while children.reap_one().await {}
            }
        });
        Ok(children)
    }

    async fn reap_one(&self) -> bool {
        let mut listed = self.0.lock().await;
        let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) else { return false };
        // Neither is a stop, which a child that has asked to be traced reports here.
        let end = status.exit_status().map(End::Exited).or(status.terminating_signal().map(End::Signalled));
        if let Some(end) = end
            && let Some(sender) = listed.remove(&pid)
        {
            sender.send_replace(Some(end));
        }
        true
    }

    /// `spawn` runs as `user`, and returns the ID of the process that it has started. Do not cancel this.
    pub async fn spawn<T: Send + 'static>(
        &self,
        user: &User,
        spawn: impl FnOnce() -> Result<(u32, T)> + Send + 'static,
    ) -> Result<(Child, T)> {
        let mut listed = self.0.lock().await;
        let (id, rest) = user.act(spawn).await?;
        let pid = Pid::from_raw(id.cast_signed()).expect("no child is process 0");
        let (sender, end) = watch::channel(None);
        listed.insert(pid, sender);
        Ok((Child { pid, end }, rest))
    }
}

pub struct Child {
    pid: Pid,
    end: watch::Receiver<Option<End>>,
}

impl Child {
    pub fn id(&self) -> u32 {
        self.pid.as_raw_pid().cast_unsigned()
    }

    pub fn has_ended(&self) -> bool {
        self.end.borrow().is_some()
    }

    pub async fn ended(&self) -> End {
        let mut end = self.end.clone();
        let end = end.wait_for(Option::is_some).await.ok().and_then(|end| *end);
        end.expect("a child is listed until its end is sent")
    }

    pub fn signal_alone(&self, signal: Signal) -> rustix::io::Result<()> {
        kill_process(self.pid_while_running()?, signal)
    }

    /// The child may have left the group that it was started in, so a kill also goes to it alone.
    pub fn signal_group(&self, signal: Signal) -> rustix::io::Result<()> {
        let sent = kill_process_group(self.pid_while_running()?, signal);
        if sent.is_err() || signal == Signal::KILL { self.signal_alone(signal) } else { sent }
    }

    /// Once it is reaped, its ID may be another's. The reaper runs on this thread, so not before the next `await`.
    fn pid_while_running(&self) -> rustix::io::Result<Pid> {
        if self.has_ended() { Err(Errno::SRCH) } else { Ok(self.pid) }
    }
}
