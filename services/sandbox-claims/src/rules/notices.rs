//! What the lease on a Sandbox's pod adds to what Kubernetes says of that pod.

use warmpod_client::Lease;
use warmpod_client::v1::lease::{Notice, State};
use warmpod_model::Cause;

use super::conditions::holding;
use super::{FAILED, SUCCEEDED};
use crate::object::Object;

// The types of conditions, and their reasons too.
pub const SILENT: &str = "Silent";
pub const DRAINING: &str = "Draining";
pub const RESTARTED: &str = "Restarted";

/// The reasons for which a lease is lost when its pod's own program ends. For any other, the pod was taken from it.
const SUCCESSES: [&str; 2] = ["Completed", "Succeeded"];
const FAILURES: [&str; 7] =
    ["Error", "OOMKilled", "Exited", "Failed", "StartError", "ContainerCannotRun", "DeadlineExceeded"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notices {
    pub silent: Option<Cause>,
    pub draining: Option<Cause>,
    pub restarted: Option<Cause>,
}

impl Notices {
    pub fn of(lease: &Lease) -> Notices {
        let notice = |notice: Notice, reason| {
            lease.notice_messages.get(notice.as_str_name()).map(|why| Cause::new(reason, why))
        };
        Notices {
            silent: notice(Notice::Silent, SILENT),
            draining: notice(Notice::Draining, DRAINING),
            restarted: notice(Notice::Restarted, RESTARTED),
        }
    }

    pub fn shown_by(sandbox: &Object) -> Notices {
        let [silent, draining, restarted] = [SILENT, DRAINING, RESTARTED].map(|kind| holding(kind, sandbox));
        Notices { silent, draining, restarted }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum LeaseState {
    /// There is no lease, or none any more.
    #[default]
    None,
    Live(Notices),
    /// It ended with its pod's program. warmpod deletes such a pod, so Kubernetes does not say so for long.
    Finished(Cause),
    /// warmpod was not asked, or did not answer.
    Unknown,
}

impl LeaseState {
    pub fn of(lease: &Lease) -> LeaseState {
        let finished =
            |reason| LeaseState::Finished(Cause::new(reason, format!("{}: {}", lease.reason, lease.message)));
        match lease.state() {
            State::Active => LeaseState::Live(Notices::of(lease)),
            State::Lost if SUCCESSES.contains(&lease.reason.as_str()) => finished(SUCCEEDED),
            State::Lost if FAILURES.contains(&lease.reason.as_str()) => finished(FAILED),
            _ => LeaseState::None,
        }
    }
}
