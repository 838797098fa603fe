//! Passes a process's output to its readers, at the pace of the slowest. With no reader, it is dropped.

use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use rustix::io::Errno;
use tokio::io::unix::AsyncFd;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::Instant;

use super::wire;
use crate::children::Child;
use crate::work;

const CHUNK: usize = 64 << 10;
/// After a process's end, how long in all to wait for what its children still write, as `tee` does for `> >(tee)`.
const PATIENCE: Duration = Duration::from_millis(100);
/// And how much of that to pass on, beside all that the pipe can have held.
const LATE_BYTES: usize = 1 << 20;

/// Streams that are still open after their process has ended.
static LINGERING: Semaphore = Semaphore::const_new(512);

#[derive(Default)]
pub struct Readers(Mutex<Vec<mpsc::Sender<Bytes>>>);

impl Readers {
    /// The frames of the output from now on.
    pub fn add(&self) -> mpsc::Receiver<Bytes> {
        let (sender, receiver) = mpsc::channel(1);
        let mut senders = self.0.lock().unwrap();
        senders.retain(|sender| !sender.is_closed());
        senders.push(sender);
        receiver
    }

    pub fn close(&self) {
        self.0.lock().unwrap().clear();
    }

    fn present(&self) -> Vec<mpsc::Sender<Bytes>> {
        self.0.lock().unwrap().iter().filter(|sender| !sender.is_closed()).cloned().collect()
    }
}

/// A pipe from a process, or its terminal.
pub struct Outlet {
    /// What its bytes are called in a message.
    pub field: &'static str,
    pub fd: Arc<AsyncFd<OwnedFd>>,
}

enum Read {
    Bytes(usize),
    Nothing,
    Closed,
}

impl Outlet {
    /// Returns when all that `child` wrote has been passed on, whoever else still holds the stream.
    pub async fn forward(self, child: &Child, readers: &Readers) {
        while !child.has_ended() {
            match self.pass(readers).await {
                Read::Bytes(_) => {}
                Read::Nothing => tokio::select! { () = self.readable() => {}, _ = child.ended() => {} },
                Read::Closed => return,
            }
        }
        let mut allowance = LATE_BYTES + rustix::pipe::fcntl_getpipe_size(&*self.fd).unwrap_or(0);
        let mut patience = PATIENCE;
        while allowance > 0 {
            match self.pass(readers).await {
                Read::Bytes(count) => allowance = allowance.saturating_sub(count),
                Read::Nothing if patience.is_zero() => break,
                Read::Nothing => {
                    let since = Instant::now();
                    let _ = tokio::time::timeout(patience, self.readable()).await;
                    patience = patience.saturating_sub(since.elapsed());
                }
                Read::Closed => return,
            }
        }
        work::spawn(self.discard());
    }

    /// To close the stream would kill a server that was started with `&` at its next line of log.
    async fn discard(self) {
        let Ok(_permit) = LINGERING.try_acquire() else { return };
        let nobody = Readers::default();
        loop {
            match self.pass(&nobody).await {
                Read::Bytes(_) => {}
                Read::Nothing => self.readable().await,
                Read::Closed => return,
            }
        }
    }

    async fn pass(&self, readers: &Readers) -> Read {
        let present = readers.present();
        let (count, frame) = match self.read(!present.is_empty()) {
            Err(Errno::AGAIN) => return Read::Nothing,
            // A terminal that nobody holds gives EIO.
            Ok((0, _)) | Err(_) => return Read::Closed,
            Ok(read) => read,
        };
        for reader in present {
            let _ = reader.send(frame.clone()).await;
        }
        // Endless output must leave the one thread to the probe and to other calls.
        tokio::task::yield_now().await;
        Read::Bytes(count)
    }

    /// How many bytes were read, and their frame if it is wanted. The buffer is on the stack, so a silent process
    /// costs none.
    fn read(&self, is_wanted: bool) -> rustix::io::Result<(usize, Bytes)> {
        let mut buffer = [MaybeUninit::uninit(); CHUNK];
        rustix::io::retry_on_intr(|| {
            let (bytes, _) = rustix::io::read(&*self.fd, &mut buffer)?;
            Ok((bytes.len(), if is_wanted { wire::output_frame(self.field, bytes) } else { Bytes::new() }))
        })
    }

    async fn readable(&self) {
        if let Ok(mut guard) = self.fd.readable().await {
            guard.clear_ready();
        }
        // Tokio never forgets a hang-up, though a pipe can be opened again through /proc. Then this returns at once.
        tokio::task::coop::consume_budget().await;
    }
}
