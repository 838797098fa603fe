use std::time::SystemTime;

use warmpod_client::v1::{Lease, lease};

use super::units::{age, left_until, pairs};
use super::{Row, explain};

impl Row for Lease {
    const PLURAL: &str = "leases";
    const HEADER: &[&str] = &[
        "ID", "POOL", "STATE", "POD", "ADDRESS", "EXPIRES", "HOLDER", "KEY", "NODE", "AGE", "LABELS", "NOTES",
    ];
    const WIDE: &[&str] = &["KEY", "NODE", "AGE", "LABELS"];

    fn name(&self) -> String {
        self.id.clone()
    }

    fn namespace(&self) -> &str {
        &self.namespace
    }

    fn cells(&self, now: SystemTime) -> Vec<String> {
        let is_live = self.state() == lease::State::Active;
        let expires = if is_live { left_until(self.expires_at, now) } else { String::new() };
        let notes = match self.state() {
            lease::State::Lost => explain(&self.reason, &self.message),
            _ => Vec::from_iter(self.notice_messages.iter().map(|(notice, why)| format!("{notice} ({why})")))
                .join("; "),
        };
        let Lease { id, pool, pod, address, holder, key, labels, .. } = self.clone();
        let (pod, state, age) =
            (pod.unwrap_or_default(), self.state().as_str_name(), age(self.created_at, now));
        vec![
            id,
            pool,
            state.into(),
            pod.name,
            address,
            expires,
            holder,
            key,
            pod.node,
            age,
            pairs(&labels),
            notes,
        ]
    }
}
