use std::time::SystemTime;

use warmpod_client::v1::{Pod, pod};

use super::Row;
use super::units::age;

impl Row for Pod {
    const PLURAL: &str = "pods";
    const HEADER: &[&str] =
        &["NAME", "POOL", "STATE", "IP", "NODE", "LEASE", "AGE", "REVISION", "SERVICE", "REASON", "EVIDENCE"];
    const WIDE: &[&str] = &["REVISION", "SERVICE", "EVIDENCE"];

    fn name(&self) -> String {
        self.name.clone()
    }

    fn namespace(&self) -> &str {
        &self.namespace
    }

    fn cells(&self, now: SystemTime) -> Vec<String> {
        let Pod { name, pool, ip, node, lease, revision, service, reason, message, .. } = self.clone();
        let lease = if self.slots > 0 { format!("{} of {}", self.leases, self.slots) } else { lease };
        let age = age(self.created_at, now);
        vec![name, pool, state_of(self), ip, node, lease, age, revision, service, reason, message]
    }
}

pub fn state_of(pod: &Pod) -> String {
    match pod.state() {
        pod::State::Ready if pod.leases > 0 => "Leased".into(),
        state => format!("{state:?}"),
    }
}
