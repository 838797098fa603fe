//! A process that the holder has started.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Mutex;

use super::output::{Outlet, Readers};
use super::spawn::Streams;
use super::wire::{Config, Pty};
use crate::children::Child;
use crate::error::{Code, Error, Result};

/// How long a kill waits for the process to be gone. One that is stuck in the kernel takes longer.
const KILL_WAIT: Duration = Duration::from_secs(2);

type Fd = Arc<AsyncFd<OwnedFd>>;

pub struct Process {
    pub child: Child,
    pub config: Config,
    pub tag: Option<String>,
    pub readers: Readers,
    /// Locked for a whole write, so that two inputs are not mixed and a close follows what was sent before it.
    input: Mutex<Option<Fd>>,
    terminal: Option<Fd>,
}

/// What `Process::forward` reads.
pub enum Outlets {
    Pipes(Outlet, Outlet),
    /// With the process's end of it. A terminal that nobody holds reads as closed, though it can be opened again.
    Terminal(Outlet, OwnedFd),
}

impl Process {
    /// A process that cannot be watched is killed.
    pub fn new(
        child: Child,
        streams: Streams,
        config: Config,
        tag: Option<String>,
    ) -> Result<(Process, Outlets)> {
        let (input, outlets) = register(streams).map_err(|error| {
            let _ = child.signal_group(Signal::KILL);
            Error::io("cannot watch the process", error)
        })?;
        let terminal = input.clone().filter(|_| matches!(outlets, Outlets::Terminal(..)));
        Ok((
            Process { child, config, tag, readers: Readers::default(), input: Mutex::new(input), terminal },
            outlets,
        ))
    }

    /// Returns when the process has ended and its readers have all its output.
    pub async fn forward(&self, outlets: Outlets) {
        let (child, readers) = (&self.child, &self.readers);
        match outlets {
            Outlets::Pipes(stdout, stderr) => {
                tokio::join!(stdout.forward(child, readers), stderr.forward(child, readers), child.ended());
            }
            Outlets::Terminal(master, slave) => {
                let hold = async {
                    child.ended().await;
                    drop(slave);
                };
                tokio::join!(hold, master.forward(child, readers));
            }
        }
        readers.close();
    }

    /// It waits while the process reads nothing.
    pub async fn write(&self, mut bytes: &[u8]) -> Result<()> {
        let closed =
            |why: &str| Code::FailedPrecondition.because(format!("process {} {why}", self.child.id()));
        let write = async {
            let input = self.input.lock().await;
            let fd =
                input.as_ref().ok_or_else(|| closed("was started without stdin, or it has been closed"))?;
            while !bytes.is_empty() {
                let written = fd.async_io(Interest::WRITABLE, |fd| Ok(rustix::io::write(fd, bytes)?)).await;
                bytes = &bytes[written.map_err(|_| closed("has closed its stdin"))?..];
            }
            Ok(())
        };
        tokio::select! {
            biased;
            _ = self.child.ended() => Err(Code::NotFound.because(format!("process {} has ended", self.child.id()))),
            outcome = write => outcome,
        }
    }

    pub async fn close_stdin(&self) -> Result<()> {
        if self.terminal.is_some() {
            return Err(Code::FailedPrecondition.because("a terminal has no end of input: send it Ctrl-D"));
        }
        self.input.lock().await.take();
        Ok(())
    }

    pub fn resize(&self, pty: Pty) -> Result<()> {
        let none =
            || Code::FailedPrecondition.because(format!("process {} has no terminal", self.child.id()));
        rustix::termios::tcsetwinsize(self.terminal.as_ref().ok_or_else(none)?, pty.size())
            .map_err(|error| Error::io("cannot resize the terminal", error))
    }

    /// After a kill, the caller's next command finds the process gone.
    pub async fn signal(&self, signal: Signal) -> Result<()> {
        let cannot = |error| Error::io(format_args!("cannot signal process {}", self.child.id()), error);
        self.child.signal_group(signal).map_err(cannot)?;
        if signal == Signal::KILL {
            let _ = tokio::time::timeout(KILL_WAIT, self.child.ended()).await;
        }
        Ok(())
    }
}

fn register(streams: Streams) -> io::Result<(Option<Fd>, Outlets)> {
    let watch = |fd: OwnedFd| {
        rustix::io::ioctl_fionbio(&fd, true)?;
        #[expect(deprecated, reason = "sound for an OwnedFd, and its successor is unsafe")]
        AsyncFd::new(fd).map(Arc::new)
    };
    let outlet = |field, fd| watch(fd).map(|fd| Outlet { field, fd });
    Ok(match streams {
        Streams::Pipes { stdin, stdout, stderr } => (
            stdin.map(watch).transpose()?,
            Outlets::Pipes(outlet("stdout", stdout)?, outlet("stderr", stderr)?),
        ),
        Streams::Terminal { master, slave } => {
            let master = outlet("pty", master)?;
            (Some(master.fd.clone()), Outlets::Terminal(master, slave))
        }
    })
}
