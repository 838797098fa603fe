//! The columns of each kind of thing.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pbjson_types::Timestamp;
use serde::Serialize;
use warmpod_client::since_epoch;
use warmpod_client::v1::{Event, Lease, Pod, Pool, lease, pod};
use warmpod_model::Cause;

pub trait Row: Clone + PartialEq + Serialize {
    const PLURAL: &str;
    const HEADER: &[&str];

    fn name(&self) -> String;
    fn cells(&self) -> Vec<String>;
}

impl Row for Pool {
    const PLURAL: &str = "pools";
    const HEADER: &[&str] =
        &["NAME", "WARM", "MAX", "READY", "STARTING", "SUSPECT", "LEASED", "WAITING", "STATUS"];

    fn name(&self) -> String {
        self.name.clone()
    }

    fn cells(&self) -> Vec<String> {
        let find = |kind, status| {
            self.conditions.iter().find(|condition| condition.r#type == kind && condition.status == status)
        };
        let trouble = find("Valid", "False").or(find("Ready", "False")).or(find("Degraded", "True"));
        let status = match trouble.or(find("AutoWarm", "False")) {
            Some(condition) => explain(&condition.reason, &condition.message),
            None => find("Ready", "True").map(|condition| condition.reason.clone()).unwrap_or_default(),
        };
        // Scripts count the columns, so the target and the reserve go in the last one, which is free text.
        let sizes_itself = self.conditions.iter().any(|condition| condition.r#type == "AutoWarm");
        let target = if sizes_itself { format!(" (target {})", self.warm_target) } else { String::new() };
        let status = match self.reserve {
            0 => format!("{status}{target}"),
            reserve => format!("{status}{target} (reserve {reserve})"),
        };
        let status = status.trim_start().to_owned();
        let counts =
            [self.warm, self.max, self.ready, self.starting, self.suspect, self.leased, self.waiting];
        [self.name()].into_iter().chain(counts.map(|count| count.to_string())).chain([status]).collect()
    }
}

impl Row for Pod {
    const PLURAL: &str = "pods";
    const HEADER: &[&str] = &["NAME", "POOL", "STATE", "IP", "NODE", "LEASE", "AGE", "REASON"];

    fn name(&self) -> String {
        self.name.clone()
    }

    fn cells(&self) -> Vec<String> {
        let leased = self.state() == pod::State::Ready && self.leases > 0;
        let state = if leased { "Leased".into() } else { format!("{:?}", self.state()) };
        let Pod { name, pool, ip, node, lease, reason, .. } = self.clone();
        let lease = if self.slots > 0 { format!("{} of {}", self.leases, self.slots) } else { lease };
        vec![name, pool, state, ip, node, lease, age(self.created_at), reason]
    }
}

impl Row for Lease {
    const PLURAL: &str = "leases";
    const HEADER: &[&str] = &["ID", "POOL", "STATE", "POD", "ADDRESS", "EXPIRES", "HOLDER", "NOTES"];

    fn name(&self) -> String {
        self.id.clone()
    }

    fn cells(&self) -> Vec<String> {
        let left = time(self.expires_at).duration_since(SystemTime::now()).unwrap_or_default();
        let expires = if self.state() == lease::State::Active { short(left) } else { String::new() };
        let notes = match self.state() {
            lease::State::Lost => explain(&self.reason, &self.message),
            _ => Vec::from_iter(self.notice_messages.iter().map(|(notice, why)| format!("{notice} ({why})")))
                .join("; "),
        };
        let Lease { id, pool, pod, address, holder, .. } = self.clone();
        vec![
            id,
            pool,
            self.state().as_str_name().into(),
            pod.unwrap_or_default().name,
            address,
            expires,
            holder,
            notes,
        ]
    }
}

impl Row for Event {
    const PLURAL: &str = "events";
    const HEADER: &[&str] = &["TIME", "POD", "EVENT", "REASON", "EVIDENCE"];

    fn name(&self) -> String {
        self.id.to_string()
    }

    fn cells(&self) -> Vec<String> {
        let at = humantime::format_rfc3339_millis(time(self.time)).to_string();
        let lease = if self.r#type == "Leased" { format!("; lease {}", self.lease) } else { String::new() };
        vec![
            at,
            self.pod.clone(),
            self.r#type.clone(),
            self.reason.clone(),
            format!("{}{lease}", self.message),
        ]
    }
}

/// An event in the history of one pod, whose name goes without saying.
#[derive(Clone, PartialEq, Serialize)]
pub struct Step(pub Event);

impl Row for Step {
    const PLURAL: &str = Event::PLURAL;
    const HEADER: &[&str] = &["TIME", "EVENT", "REASON", "EVIDENCE"];

    fn name(&self) -> String {
        self.0.name()
    }

    fn cells(&self) -> Vec<String> {
        let mut cells = self.0.cells();
        cells.remove(1);
        cells
    }
}

pub fn explain(reason: &str, message: &str) -> String {
    Cause::new(reason, message).to_string()
}

fn time(stamp: Option<Timestamp>) -> SystemTime {
    UNIX_EPOCH + since_epoch(stamp)
}

fn age(stamp: Option<Timestamp>) -> String {
    short(time(stamp).elapsed().unwrap_or_default())
}

fn short(span: Duration) -> String {
    match span.as_secs_f64().round() as u64 {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
