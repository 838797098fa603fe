//! What the callers of the gateway and of the function runner saw: promises 1 and 6.

use std::time::Duration;

use crate::record::{At, Call, Outcome, Record};

/// For the adapter's tasks, which need not run in the order in which they woke.
const MARGIN: Duration = Duration::from_secs(2);

pub fn wrong_replies(record: &Record) -> Vec<String> {
    let complaint = |Call { replica, text, outcome, .. }: &Call| match outcome {
        Outcome::Reply(reply) if reply != text => Some(format!("{replica} answered {text:?} with {reply:?}")),
        _ => None,
    };
    record.calls.iter().filter_map(complaint).collect()
}

pub fn hangs(record: &Record) -> Vec<String> {
    let complaint = |call: &Call| {
        let Call { replica, sent, deadline, .. } = call;
        if call.outcome == Outcome::Hung {
            return Some(format!("a call to {replica} at {sent:.3?} never ended"));
        }
        let took = call.answered? - *sent;
        (took > *deadline && was_overdue(record, call)?).then(|| {
            format!("a call to {replica} at {sent:.3?} took {took:.1?}, with a deadline of {deadline:?}")
        })
    };
    let unrecovered =
        record.unrecovered.iter().map(|replica| format!("{replica} serves no call after the faults"));
    record.calls.iter().filter_map(complaint).chain(unrecovered).collect()
}

/// A replica that is frozen or starved keeps no deadline, so its other calls are the clock. One that was sent later and
/// answered shows that it had this call by then. Another, wholly after the deadline, shows that it ran on.
fn was_overdue(record: &Record, call: &Call) -> Option<bool> {
    let first_answer_after = |at: At| {
        let later = record.calls.iter().filter(|other| other.replica == call.replica && other.sent > at);
        later.filter_map(|other| other.answered).min()
    };
    let received_by = first_answer_after(call.sent)?;
    Some(first_answer_after(received_by + call.deadline + MARGIN)? < call.answered?)
}
