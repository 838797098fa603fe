//! `POST /reset` makes the pod as it was when it was new, and proves it.

mod census;
mod folder;
mod mounts;
mod netlink;
mod network;
mod proc;
mod restore;
mod settings;
mod sight;
mod snapshot;
mod steps;
mod traffic;
mod verdict;
mod wipe;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tokio::sync::SetOnce;

use self::steps::{Omitted, Pristine};
use self::verdict::{TIME_LIMIT, Unclean, Verdict};
use crate::error::{Code, Result};
use crate::lease::{Lease, Turn};
use crate::log::log;
use crate::template::Template;
use crate::tenancy::Seat;
use crate::work;

pub struct Recycler {
    /// Or why this pod can never be proved clean.
    pristine: Verdict<Pristine>,
    template: &'static Template,
    /// The lease that the last reset followed, and that reset's end.
    last: Mutex<Option<(String, Arc<SetOnce<Verdict>>)>>,
}

impl Recycler {
    /// Call it before any other code has run in the container.
    pub fn if_asked(port: u16, template: &'static Template) -> Result<Option<Recycler>> {
        let Some(folders) = std::env::var_os("WARMPOD_RECYCLE") else { return Ok(None) };
        let folders: Vec<PathBuf> = serde_json::from_slice(folders.as_encoded_bytes())
            .map_err(|_| Code::InvalidArgument.because("WARMPOD_RECYCLE is not a JSON array of paths"))?;
        work::track();
        let pristine = Pristine::record(&folders, port, Omitted::asked()?);
        Ok(Some(Recycler { pristine, template, last: Mutex::default() }))
    }

    pub fn doubt(&self) -> Option<Unclean> {
        self.pristine.as_ref().err().copied()
    }

    pub fn count_connection(&self) {
        if let Ok(pristine) = &self.pristine {
            pristine.network.count_connection();
        }
    }

    pub fn begin_lease(&self) {
        if let Ok(pristine) = &self.pristine {
            pristine.network.begin_lease(self.template.has_command());
        }
    }

    pub fn health(&self) -> Result<()> {
        let verdict = self.last.lock().unwrap().as_ref().and_then(|(_, verdict)| verdict.get().copied());
        verdict.unwrap_or(Ok(())).map_err(|unclean| Code::Aborted.because(unclean))
    }

    /// A repeat waits for the first call's verdict.
    pub async fn reset(&'static self, seat: &'static Seat, id: String) -> Result<()> {
        let verdict = self.begin_or_find(seat, id);
        let verdict = verdict.ok_or_else(|| Code::Aborted.because("that is not this pod's lease"))?;
        verdict.wait().await.map_err(|unclean| Code::Aborted.because(unclean))
    }

    fn begin_or_find(&'static self, seat: &'static Seat, id: String) -> Option<Arc<SetOnce<Verdict>>> {
        let mut last = self.last.lock().unwrap();
        if let Some(current) = seat.current().ok().as_ref().and_then(|tenancy| tenancy.lease.id()) {
            if current != id {
                return None;
            }
            seat.vacate();
            let verdict = Arc::new(SetOnce::new());
            *last = Some((id.clone(), verdict.clone()));
            let next = Arc::new(Lease::new(seat.key, Turn::After(id.clone())));
            // In a task of its own, so that it goes on if the caller hangs up.
            work::spawn_lasting(async move {
                let outcome = tokio::time::timeout(TIME_LIMIT, self.renew(next.clone())).await;
                let outcome = outcome.unwrap_or(Err("the reset took too long"));
                match outcome {
                    Ok(()) => seat.open(next),
                    Err(unclean) => log(format_args!("this pod serves no other lease: {unclean}")),
                }
                let _ = verdict.set(outcome);
            });
        }
        last.as_ref().filter(|(followed, _)| *followed == id).map(|(_, verdict)| verdict.clone())
    }

    async fn renew(&'static self, next: Arc<Lease>) -> Verdict {
        let work = work::take();
        match &self.pristine {
            Ok(pristine) => pristine.restore(work).await?,
            Err(doubt) => {
                work.end_tasks().await;
                return Err(doubt);
            }
        }
        self.template.enter_folder().map_err(|_| "the working directory is gone")?;
        self.template.start(next).await.map_err(|_| "the template's command did not start again")
    }
}
