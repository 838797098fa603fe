use std::time::SystemTime;

use warmpod_client::v1::Pool;
use warmpod_model::clip;

use super::troubles::{trouble, worst_first};
use super::units::{age, latency, pairs, percent};
use super::{Row, explain};

/// Enough for the evidence. The advice after it would fill several lines, and `describe` has it.
const MESSAGE_LIMIT: usize = 160;

impl Row for Pool {
    const PLURAL: &str = "pools";
    const HEADER: &[&str] = &[
        "NAME",
        "WARM",
        "MAX",
        "READY",
        "STARTING",
        "SUSPECT",
        "LEASED",
        "WAITING",
        "TERMINATING",
        "HIT-RATE",
        "RESETTING",
        "OUTDATED",
        "WAIT-P95",
        "START",
        "AGE",
        "LABELS",
        "STATUS",
    ];
    const WIDE: &[&str] = &["RESETTING", "OUTDATED", "WAIT-P95", "START", "AGE", "LABELS"];

    fn name(&self) -> String {
        self.name.clone()
    }

    fn namespace(&self) -> &str {
        &self.namespace
    }

    fn cells(&self, now: SystemTime) -> Vec<String> {
        let Pool { warm, max, ready, starting, suspect, leased, waiting, terminating, .. } = self;
        let usage = self.usage.unwrap_or_default();
        let mut cells = vec![self.name()];
        cells.extend([warm, max, ready, starting, suspect, leased, waiting, terminating].map(u32::to_string));
        cells.extend([
            percent(usage.hit_rate),
            self.resetting.to_string(),
            self.outdated.to_string(),
            latency(usage.wait_p95_seconds),
            latency(usage.start_mean_seconds),
            age(self.created_at, now),
            pairs(&self.labels),
            status(self),
        ]);
        cells
    }

    /// The usage of an idle pool grows all the time, so only its hit rate counts.
    fn is_news(&self, before: &Pool) -> bool {
        let gist = |pool: &Pool| {
            (percent(pool.usage.unwrap_or_default().hit_rate), Pool { usage: None, ..pool.clone() })
        };
        gist(self) != gist(before)
    }
}

fn status(pool: &Pool) -> String {
    let ready = pool.conditions.iter().find(|condition| condition.r#type == "Ready");
    let mut status = match worst_first(&pool.conditions).first().filter(|worst| trouble(worst).is_some()) {
        Some(worst) => explain(&worst.reason, &clip(&worst.message, MESSAGE_LIMIT)),
        None => ready.map(|ready| ready.reason.clone()).unwrap_or_default(),
    };
    // Few pools have a target or a reserve, so they get no columns.
    if pool.conditions.iter().any(|condition| condition.r#type == "AutoWarm") {
        status.push_str(&format!(" (target {})", pool.warm_target));
    }
    if pool.reserve > 0 {
        status.push_str(&format!(" (reserve {})", pool.reserve));
    }
    status.trim_start().into()
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use warmpod_client::v1::{Condition, Usage};

    use super::*;

    #[test]
    fn each_figure_stands_under_its_title() {
        let usage = Usage { hit_rate: Some(0.5), start_mean_seconds: Some(2.0), ..Usage::default() };
        let pool = Pool { terminating: 7, resetting: 3, reserve: 1, usage: Some(usage), ..Pool::default() };
        let cells = Pool::HEADER.iter().zip(pool.cells(UNIX_EPOCH));
        let set = cells.filter(|(_, cell)| !["", "0"].contains(&cell.as_str()));
        assert_eq!(
            Vec::from_iter(set.map(|(title, cell)| format!("{title} {cell}"))),
            ["TERMINATING 7", "HIT-RATE 50.0%", "RESETTING 3", "START 2.0s", "STATUS (reserve 1)"]
        );
    }

    #[test]
    fn the_status_is_the_cause_and_not_its_effect() {
        let condition = |kind: &str, status: &str, reason: &str| Condition {
            r#type: kind.into(),
            status: status.into(),
            reason: reason.into(),
            ..Condition::default()
        };
        for cause in ["Degraded", "EvictionLimited"] {
            let conditions = vec![condition("Ready", "False", "Filling"), condition(cause, "True", "Cause")];
            assert_eq!(status(&Pool { conditions, ..Pool::default() }), "Cause");
        }
    }

    #[test]
    fn a_long_message_is_cut_short() {
        let [r#type, status, reason] = ["Ready", "False", "ProbeRefused"].map(String::from);
        let ready = Condition { r#type, status, reason, message: "x".repeat(1000), ..Condition::default() };
        let shown = super::status(&Pool { conditions: vec![ready], ..Pool::default() });
        assert_eq!(shown, format!("ProbeRefused: {}…", "x".repeat(MESSAGE_LIMIT - 1)));
    }

    #[test]
    fn a_watch_is_silent_about_a_pool_that_only_idles() {
        let pool = |free_pod_seconds, hit_rate| Pool {
            usage: Some(Usage { free_pod_seconds, hit_rate, ..Usage::default() }),
            ..Pool::default()
        };
        assert!(!pool(2.0, None).is_news(&pool(1.0, None)));
        assert!(pool(1.0, Some(1.0)).is_news(&pool(1.0, None)));
        assert!(Pool { terminating: 1, ..pool(1.0, None) }.is_news(&pool(1.0, None)));
    }
}
