use std::time::SystemTime;

use serde::Serialize;
use warmpod_client::v1::Event;

use super::Row;
use super::units::time;

impl Row for Event {
    const PLURAL: &str = "events";
    const HEADER: &[&str] = &["TIME", "POOL", "POD", "EVENT", "REASON", "TRACE", "EVIDENCE"];
    const WIDE: &[&str] = &["POOL", "TRACE"];

    fn name(&self) -> String {
        self.id.to_string()
    }

    fn namespace(&self) -> &str {
        &self.namespace
    }

    fn cells(&self, _: SystemTime) -> Vec<String> {
        let at = humantime::format_rfc3339_millis(time(self.time)).to_string();
        let Event { pool, pod, r#type: kind, reason, trace_id, message, lease, .. } = self.clone();
        let evidence = if kind == "Leased" { format!("{message}; lease {lease}") } else { message };
        vec![at, pool, pod, kind, reason, trace_id, evidence]
    }
}

/// An event in the history of one pod, whose name and pool go without saying.
#[derive(Clone, PartialEq, Serialize)]
pub struct Step(pub Event);

impl Row for Step {
    const PLURAL: &str = Event::PLURAL;
    const HEADER: &[&str] = &["TIME", "EVENT", "REASON", "TRACE", "EVIDENCE"];
    const WIDE: &[&str] = &["TRACE"];

    fn name(&self) -> String {
        self.0.name()
    }

    fn cells(&self, now: SystemTime) -> Vec<String> {
        let mut cells = self.0.cells(now);
        cells.drain(1..3);
        cells
    }
}
