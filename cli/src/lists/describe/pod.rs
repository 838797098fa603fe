//! The description of a pod.

use std::time::SystemTime;

use warmpod_client::v1::{Event, Pod};

use super::page::{fields, join, moment, steps};
use crate::rows::{explain, state_of};

pub fn page(pod: &Pod, history: &[Event], now: SystemTime) -> String {
    let draining = if pod.draining { ", and takes no new lease" } else { "" };
    let slots = if pod.slots > 0 { format!("{} of {} leased", pod.leases, pod.slots) } else { String::new() };
    let head = fields([
        ("Name", pod.name.clone()),
        ("Namespace", pod.namespace.clone()),
        ("Pool", pod.pool.clone()),
        ("State", format!("{}{draining}", state_of(pod))),
        ("Reason", explain(&pod.reason, &pod.message)),
        ("Lease", pod.lease.clone()),
        ("Slots", slots),
        ("Node", pod.node.clone()),
        ("IP", pod.ip.clone()),
        ("Service", pod.service.clone()),
        ("Revision", pod.revision.clone()),
        ("UID", pod.uid.clone()),
        ("Created", moment(pod.created_at, now)),
    ]);
    join(head, vec![("History", steps(&pod.name, history, now))])
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    #[test]
    fn a_long_history_shows_its_end_and_says_where_the_rest_is() {
        let event = |n| Event { message: format!("step {n}."), ..Event::default() };
        let pod = Pod { name: "p-1".into(), ..Pod::default() };
        let text = page(&pod, &Vec::from_iter((1..=25).map(event)), UNIX_EPOCH);
        assert!(text.contains("step 6.") && text.contains("step 25.") && !text.contains("step 5."), "{text}");
        assert!(text.ends_with("and 5 more before these: warmpod why p-1"), "{text}");
    }
}
