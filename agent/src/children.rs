//! Starts processes and reaps them, with the orphans that process 1 inherits.

use std::collections::HashMap;
use std::fmt;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group};
use tokio::sync::{Mutex, Notify, watch};

use crate::error::Result;
use crate::user::User;
use crate::work;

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

#[derive(Default)]
pub struct Children {
    /// Locked while a process starts, so that it is not reaped before it is listed, and only one starts at a time.
    listed: Mutex<HashMap<Pid, watch::Sender<Option<End>>>>,
    ended: Notify,
}

impl Children {
    /// Reaps from now on. Nothing else in the agent may wait for a process.
    pub fn reap() -> &'static Children {
        let children: &Children = Box::leak(Box::default());
        work::spawn_lasting(async move {
            loop {
                children.ended.notified().await;
                while children.reap_one().await {}
            }
        });
        children
    }

    pub fn wake_reaper(&self) {
        self.ended.notify_one();
    }

    async fn reap_one(&self) -> bool {
        let mut listed = self.listed.lock().await;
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
        spawn: impl FnOnce() -> Result<(Pid, T)> + Send + 'static,
    ) -> Result<(Child, T)> {
        let mut listed = self.listed.lock().await;
        let (pid, rest) = user.act(spawn).await?;
        let (sender, end) = watch::channel(None);
        listed.insert(pid, sender);
        Ok((Child { pid, end }, rest))
    }
}

/// Kills every other process of the container, if the agent is process 1. Whether it found any, alive or not yet reaped.
pub fn kill_all() -> bool {
    // This is kill(-1), which no fork can race.
    getpid().is_init() && kill_process_group(Pid::INIT, Signal::KILL) != Err(Errno::SRCH)
}

/// Ends the container.
pub fn exit(code: i32) -> ! {
    // The kernel does it too, but only after it has freed the port for the code to take.
    kill_all();
    std::process::exit(code)
}

#[derive(Clone)]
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
