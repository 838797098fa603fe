//! Every task and thread starts here, so that all that work for a lease can be ended with it.
#![expect(clippy::disallowed_methods, reason = "these are the ones to call in their place")]

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::{AbortHandle, JoinHandle};

/// `None` unless the pod is recycled.
static LEASE: Mutex<Option<Work>> = Mutex::new(None);

#[derive(Default)]
pub struct Work {
    tasks: Vec<AbortHandle>,
    /// Only its pool of threads is used. They end with it, and so does whatever a lease has set on them.
    threads: Option<Runtime>,
}

/// Nothing is kept track of before this.
pub fn track() {
    *LEASE.lock().unwrap() = Some(Work::default());
}

/// Gives all that was started since the last call.
pub fn take() -> Work {
    LEASE.lock().unwrap().replace(Work::default()).unwrap_or_default()
}

impl Work {
    /// No task runs again once this is called, so none can start another.
    pub async fn end_tasks(&self) {
        self.tasks.iter().for_each(AbortHandle::abort);
        for task in &self.tasks {
            while !task.is_finished() {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Blocks until each has finished what it had begun.
    pub fn join_threads(mut self) {
        drop(self.threads.take());
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        // A runtime that is simply dropped would wait, which the server's thread may not.
        if let Some(threads) = self.threads.take() {
            threads.shutdown_background();
        }
    }
}

/// A task of the lease.
pub fn spawn(task: impl Future<Output: Send> + Send + 'static) -> AbortHandle {
    let task = spawn_lasting(task);
    adopt(task.clone());
    task
}

/// A task of the agent itself, which outlasts a reset.
pub fn spawn_lasting(task: impl Future<Output: Send> + Send + 'static) -> AbortHandle {
    tokio::spawn(task).abort_handle()
}

/// Makes a task the lease's.
pub fn adopt(task: AbortHandle) {
    if let Some(Work { tasks, .. }) = &mut *LEASE.lock().unwrap() {
        if tasks.len() == tasks.capacity() {
            tasks.retain(|task| !task.is_finished());
            tasks.reserve(tasks.len());
        }
        tasks.push(task);
    }
}

pub fn spawn_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let start = || Builder::new_current_thread().build().expect("it opens nothing, so it cannot fail");
    let pool =
        LEASE.lock().unwrap().as_mut().map(|lease| lease.threads.get_or_insert_with(start).handle().clone());
    // Not under the lock, since it panics if no thread can start, and that must cost one call only.
    pool.unwrap_or_else(Handle::current).spawn_blocking(work)
}

/// Resets a connection if its task is ended before `disarm`. A plain close would pass for the end of a reply, and
/// would leave the socket and its unsent bytes in the pod.
pub struct ResetIfCut(Option<OwnedFd>);

impl ResetIfCut {
    pub fn arm(connection: impl AsFd) -> ResetIfCut {
        let is_recycled = LEASE.lock().unwrap().is_some();
        ResetIfCut(is_recycled.then(|| connection.as_fd().try_clone_to_owned().ok()).flatten())
    }

    pub fn disarm(mut self) {
        self.0.take();
    }
}

impl Drop for ResetIfCut {
    fn drop(&mut self) {
        if let Some(connection) = &self.0 {
            let _ = rustix::net::sockopt::set_socket_linger(connection, Some(Duration::ZERO));
        }
    }
}
