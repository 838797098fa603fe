//! Which pods the prober probes, how often, and which results are worth a report.

use std::time::Duration;

use crate::past::WORTH_NOTING;
use crate::{Cause, CauseKind, Fact, Pod, PodState};

const FASTEST: Duration = Duration::from_millis(20);
const SLOWEST_WHILE_STARTING: Duration = Duration::from_secs(1);

/// Suspects are the evictor's to probe.
pub fn needs_probes(pod: &Pod) -> bool {
    let is_unproven = pod.is_starting() && pod.probe_address().is_some() && !pod.answered;
    pod.probe.dials() && (pod.state == PodState::Ready || is_unproven)
}

/// `jitter`, from 0 to 1, spreads the ready pods over their period.
pub fn first_pause(pod: &Pod, jitter: f64) -> Duration {
    if pod.state == PodState::Ready { pod.probe.period.mul_f64(jitter) } else { Duration::ZERO }
}

/// A caller may be waiting for a starting pod, so the probes add a twentieth at most to its start.
pub fn pause(pod: &Pod, probed_for: Duration) -> Duration {
    if pod.state == PodState::Ready {
        pod.probe.period
    } else {
        (probed_for / 20).clamp(FASTEST, SLOWEST_WHILE_STARTING)
    }
}

/// The fact to report, if the result differs from the row. An answer says whether it named the pod.
pub fn news(pod: &Pod, result: Result<bool, Cause>, probed_for: Duration) -> Option<Fact> {
    let incarnation = pod.incarnation();
    match result {
        Ok(named) => {
            (!pod.answered || (named && !pod.names_itself)).then_some(Fact::Answered { incarnation, named })
        }
        Err(cause) if pod.state == PodState::Ready => {
            Some(Fact::Silent { incarnation, cause: Cause::of(CauseKind::ProbeFailed, cause.message) })
        }
        // A starting pod is expected to fail at first.
        Err(cause) => (probed_for >= WORTH_NOTING && pod.unanswered.as_ref() != Some(&cause.message))
            .then_some(Fact::Silent { incarnation, cause }),
    }
}
