//! The template's command.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::Signal;
use tokio::task::AbortHandle;

use crate::children::{Child, Children, exit};
use crate::error::{Error, Result};
use crate::launch::{Stdio, launch};
use crate::lease::Lease;
use crate::log::log;
use crate::user::User;
use crate::work;

/// How long it has to end.
const GRACE: Duration = Duration::from_secs(2);

pub struct Template {
    command: Vec<OsString>,
    /// The container's working directory. The agent's own moves with each command of a lease.
    folder: Option<PathBuf>,
    children: &'static Children,
    /// With the task that waits for its end.
    running: Mutex<Option<(Child, AbortHandle)>>,
}

impl Template {
    pub fn new(command: &[OsString], children: &'static Children) -> &'static Template {
        let (command, folder) = (command.to_vec(), std::env::current_dir().ok());
        Box::leak(Box::new(Template { command, folder, children, running: Mutex::default() }))
    }

    pub fn has_command(&self) -> bool {
        !self.command.is_empty()
    }

    /// Goes back to the container's working directory, which a reset may have made anew.
    pub fn enter_folder(&self) -> std::io::Result<()> {
        self.folder.as_ref().map_or(Ok(()), std::env::set_current_dir)
    }

    /// `lease` is the one that is to come.
    pub async fn start(&'static self, lease: Arc<Lease>) -> Result<()> {
        let Some((program, arguments)) = self.command.split_first() else { return Ok(()) };
        let spawn = move || match launch(program, arguments, &std::env::vars_os().collect(), Stdio::Inherited)
        {
            Ok(pid) => Ok((pid, ())),
            Err(error) => Err(Error::io(
                format_args!("cannot start the template's command, {}", program.display()),
                error,
            )),
        };
        let (child, ()) = self.children.spawn(&User::own(), spawn).await?;
        let watched = child.clone();
        let watcher = work::spawn(async move {
            let end = watched.ended().await;
            log(format_args!("the template's command ended with {end}"));
            // A pod whose command has failed must not be leased. One that is leased holds its holder's work, so it stays.
            if end.shell_code() != 0 && !lease.is_granted() {
                exit(end.shell_code());
            }
        });
        *self.running.lock().unwrap() = Some((child, watcher));
        Ok(())
    }

    pub async fn stop(&self, signal: Signal) {
        let Some((child, watcher)) = self.running.lock().unwrap().take() else { return };
        // Or the end that the signal causes would be taken for a failure.
        watcher.abort();
        if child.signal_alone(signal).is_ok() {
            let _ = tokio::time::timeout(GRACE, child.ended()).await;
        }
    }
}
