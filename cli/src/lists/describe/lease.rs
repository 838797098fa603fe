//! The description of a lease. It never has the agent's token.

use std::time::SystemTime;

use warmpod_client::v1::lease::State;
use warmpod_client::v1::{Event, Lease};

use super::page::{fields, join, moment, steps};
use crate::rows::explain;
use crate::rows::units::{pairs, seconds_of, total_time};

/// `history` is the pod's, if the caller may see it.
pub fn page(lease: &Lease, history: Option<&[Event]>, now: SystemTime) -> String {
    let pod = lease.pod.clone().unwrap_or_default();
    let while_live = |stamp| if lease.state() == State::Active { moment(stamp, now) } else { String::new() };
    let reuse = match lease {
        Lease { shared: true, .. } => " (shared with other leases)",
        Lease { recycled: true, .. } => " (recycled after this lease)",
        _ => "",
    };
    let head = fields([
        ("ID", lease.id.clone()),
        ("Namespace", lease.namespace.clone()),
        ("Pool", lease.pool.clone()),
        ("State", lease.state().as_str_name().into()),
        ("Reason", explain(&lease.reason, &lease.message)),
        ("Holder", lease.holder.clone()),
        ("Key", lease.key.clone()),
        ("Pod", format!("{}{reuse}", pod.name)),
        ("Node", pod.node),
        ("Service", pod.service),
        ("Address", lease.address.clone()),
        ("Endpoints", pairs(&lease.endpoints)),
        ("Labels", pairs(&lease.labels)),
        ("Annotations", pairs(&lease.annotations)),
        ("TTL", total_time(seconds_of(lease.ttl))),
        ("Created", moment(lease.created_at, now)),
        ("Expires", while_live(lease.expires_at)),
        ("Ends at the latest", while_live(lease.max_expires_at)),
        ("Ended", moment(lease.ended_at, now)),
    ]);
    let notices = lease.notice_messages.iter().map(|(notice, why)| format!("! {notice}: {why}"));
    let mut sections = vec![("Notices", notices.collect())];
    if let Some(history) = history {
        let during = Vec::from_iter(history.iter().filter(|event| concerns(event, lease)).cloned());
        sections.push(("What happened to its pod", steps(&pod.name, &during, now)));
    }
    join(head, sections)
}

/// A shared or recycled pod has a life outside the lease.
fn concerns(event: &Event, lease: &Lease) -> bool {
    let at = warmpod_client::since_epoch;
    let is_during = at(event.time) >= at(lease.created_at)
        && (lease.ended_at.is_none() || at(event.time) <= at(lease.ended_at));
    event.lease == lease.id || (event.lease.is_empty() && is_during)
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use pbjson_types::Timestamp;

    use super::*;

    #[test]
    fn it_has_the_events_of_its_own_time_and_no_token() {
        let at = |seconds| Some(Timestamp { seconds, nanos: 0 });
        let (id, agent_token) = ("mine".into(), "secret".into());
        let lease = Lease { id, agent_token, created_at: at(10), ended_at: at(20), ..Lease::default() };
        let events = [(5, "", "before"), (9, "mine", "granted"), (15, "", "during"), (20, "next", "after")];
        let events = events.map(|(seconds, lease, message)| Event {
            time: at(seconds),
            lease: lease.into(),
            message: message.into(),
            ..Event::default()
        });
        let text = page(&lease, Some(&events), UNIX_EPOCH);
        let seen = ["before", "granted", "during", "after", "secret"].map(|word| text.contains(word));
        assert_eq!(seen, [false, true, true, false, false], "{text}");
        assert!(!page(&lease, None, UNIX_EPOCH).contains("What happened"));
    }
}
