//! The steps of a reset, in their order.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::census::{self, Census};
use super::network::Network;
use super::settings::{Settings, Streams};
use super::snapshot::Snapshot;
use super::verdict::{TIME_LIMIT, Verdict};
use super::{restore, sight};
use crate::children;
use crate::error::{Code, Result};
use crate::work::Work;

type Step = fn(&Pristine) -> Verdict;

/// What follows `connections`, the step that ends the lease's tasks and threads.
const STEPS: [(&str, Step); 7] = [
    ("processes", |_| kill_until_none_is_left()),
    ("settings", |pristine| pristine.settings.restore()),
    ("streams", |pristine| pristine.streams.restore()),
    ("sockets", |pristine| pristine.network.clear()),
    ("folders", |pristine| restore::all(&pristine.folders)),
    ("devices", |pristine| restore::all(&pristine.devices)),
    ("census", Pristine::compare),
];
/// How long the kernel gets to finish what it frees in the background, such as sockets and terminals.
const SETTLING: Duration = Duration::from_secs(1);

/// The pod before any code but the agent had run in it.
pub struct Pristine {
    settings: Settings,
    streams: Streams,
    pub network: Network,
    folders: Snapshot,
    devices: Snapshot,
    census: Census,
    scheduling: String,
    omitted: Omitted,
}

impl Pristine {
    pub fn record(folders: &[PathBuf], port: u16, omitted: Omitted) -> Verdict<Pristine> {
        let writable = sight::check(folders)?;
        let streams = Streams::record()?;
        // So that the first lease's are opened as every later one's.
        streams.restore()?;
        Ok(Pristine {
            settings: Settings::record(),
            streams,
            folders: Snapshot::take(writable.folders, writable.mount_points.clone())?,
            devices: Snapshot::take(writable.devices, writable.mount_points)?,
            census: Census::take(),
            network: Network::record(port)?,
            scheduling: census::scheduling(),
            omitted,
        })
    }

    /// The steps run on a thread of their own, so that the probe is answered and the dead are reaped meanwhile.
    pub async fn restore(&'static self, work: Work) -> Verdict {
        // At once, since a process can keep a thread of the agent waiting, or take the processor from it.
        if self.runs("processes") {
            children::kill_all();
        }
        if self.runs("connections") {
            work.end_tasks().await;
        }
        let (sender, outcome) = tokio::sync::oneshot::channel();
        let steps = move || {
            if self.runs("connections") {
                work.join_threads();
            }
            sender.send(STEPS.iter().filter(|(name, _)| self.runs(name)).try_for_each(|(_, step)| step(self)))
        };
        std::thread::Builder::new().spawn(steps).map_err(|_| "the agent cannot start a thread")?;
        outcome.await.map_err(|_| "the agent failed")??;
        // A thread can ask only about itself, and this is the one that lasts.
        if self.runs("census") && census::scheduling() != self.scheduling {
            return Err("process 1's niceness or scheduling has changed");
        }
        Ok(())
    }

    fn compare(&self) -> Verdict {
        self.network.compare_sent()?;
        retry(SETTLING, || {
            let verdict = self.census.compare().and_then(|()| self.network.compare_sockets());
            // A socket may have been closed only after that step.
            if verdict.is_err() && self.runs("sockets") {
                self.network.clear()?;
            }
            verdict
        })?;
        // The kubelet walks each emptyDir to measure it, which may move a time of access just after the restore.
        if self.folders.compare().is_err() {
            if self.runs("folders") {
                restore::all(&self.folders)?;
            }
            self.folders.compare().map_err(|_| "a writable folder is not as it was")?;
        }
        self.devices.compare().map_err(|_| "a file under /dev is not as it was")
    }

    fn runs(&self, step: &str) -> bool {
        !self.omitted.0.iter().any(|name| name == step)
    }
}

/// A thread may have started one more since the first kill, and `kubectl exec` can at any time.
fn kill_until_none_is_left() -> Verdict {
    retry(TIME_LIMIT, || if children::kill_all() { Err("a process is left") } else { Ok(()) })
}

fn retry(patience: Duration, attempt: impl Fn() -> Verdict) -> Verdict {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < patience => {
                std::thread::sleep(start.elapsed() / 4 + Duration::from_micros(200))
            }
            verdict => return verdict,
        }
    }
}

/// The steps to leave out. A released agent leaves out none.
pub struct Omitted(Vec<String>);

impl Omitted {
    pub fn asked() -> Result<Omitted> {
        let names = if cfg!(feature = "omit-steps") { std::env::var("WARMPOD_OMIT").ok() } else { None };
        let names: Vec<String> = names.unwrap_or_default().split_terminator(',').map(String::from).collect();
        match names.iter().find(|name| *name != "connections" && STEPS.iter().all(|(step, _)| step != name)) {
            Some(name) => Err(Code::InvalidArgument.because(format!("a reset has no step {name:?}"))),
            None => Ok(Omitted(names)),
        }
    }
}
