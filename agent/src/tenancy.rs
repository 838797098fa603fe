//! All that the agent knows of one lease. It is one value, so that a reset forgets it whole.

use std::sync::{Arc, Mutex};

use crate::children::Children;
use crate::error::{Code, Result};
use crate::files::Files;
use crate::lease::{Key, Lease, Turn};
use crate::process::Processes;

pub struct Tenancy {
    pub lease: Arc<Lease>,
    pub processes: Arc<Processes>,
    pub files: Files,
}

/// Holds the pod's tenancy. It is empty during a reset, and for good after one that was not clean.
pub struct Seat {
    pub key: Key,
    children: &'static Children,
    current: Mutex<Option<Arc<Tenancy>>>,
}

impl Seat {
    pub fn new(key: Key, children: &'static Children, turn: Turn) -> Seat {
        let seat = Seat { key, children, current: Mutex::default() };
        seat.open(Arc::new(Lease::new(key, turn)));
        seat
    }

    pub fn open(&self, lease: Arc<Lease>) {
        let processes = Arc::new(Processes::new(self.children, lease.clone()));
        *self.current.lock().unwrap() = Some(Arc::new(Tenancy { lease, processes, files: Files::default() }));
    }

    pub fn vacate(&self) {
        self.current.lock().unwrap().take();
    }

    pub fn current(&self) -> Result<Arc<Tenancy>> {
        let current = self.current.lock().unwrap().clone();
        current
            .ok_or_else(|| Code::Aborted.because("this pod has not been reset cleanly since its last lease"))
    }

    pub fn admit(&self, token: Option<&str>) -> Result<Arc<Tenancy>> {
        let tenancy =
            self.current().map_err(|_| Code::Unauthenticated.because("this pod's lease has ended"))?;
        tenancy.lease.admit(token).map(|()| tenancy)
    }
}
