use std::time::SystemTime;

use serde::Serialize;
use warmpod_client::v1::PoolUsage;

use super::Row;
use super::units::{GIB, HOUR, amount, latency, percent, seconds_of, total_time};

/// A pool's usage, with the pool's name.
#[derive(Clone, PartialEq, Serialize)]
pub struct Used {
    pub namespace: String,
    pub name: String,
    #[serde(flatten)]
    pub usage: PoolUsage,
}

impl Row for Used {
    const PLURAL: &str = "pools";
    const HEADER: &[&str] = &[
        "NAME",
        "SPAN",
        "HITS",
        "MISSES",
        "HIT-RATE",
        "WAIT",
        "WAIT-P95",
        "STARTS",
        "START",
        "STARTING",
        "FREE",
        "LEASED",
        "IDLE-CORE-HOURS",
        "IDLE-GIB-HOURS",
    ];
    const WIDE: &[&str] = &["SPAN", "STARTS", "STARTING"];

    fn name(&self) -> String {
        self.name.clone()
    }

    fn namespace(&self) -> &str {
        &self.namespace
    }

    fn cells(&self, _: SystemTime) -> Vec<String> {
        let total = self.usage.total.unwrap_or_default();
        vec![
            self.name(),
            total_time(seconds_of(total.span)),
            format!("{:.0}", total.hits),
            format!("{:.0}", total.misses),
            percent(total.hit_rate),
            latency(total.wait_mean_seconds),
            latency(total.wait_p95_seconds),
            format!("{:.0}", total.starts),
            latency(total.start_mean_seconds),
            total_time(total.starting_pod_seconds),
            total_time(total.free_pod_seconds),
            total_time(total.leased_pod_seconds),
            amount(total.free_cpu_seconds / HOUR),
            amount(total.free_memory_byte_seconds / GIB / HOUR),
        ]
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use warmpod_client::v1::Usage;

    use super::*;

    #[test]
    fn two_pods_of_half_a_core_and_a_gibibyte_that_idle_for_an_hour_cost_one_core_hour() {
        let total = Usage {
            span: Some(Duration::from_secs(3600).into()),
            free_pod_seconds: 7200.0,
            free_cpu_seconds: 3600.0,
            free_memory_byte_seconds: 7200.0 * 1_073_741_824.0,
            ..Usage::default()
        };
        let usage = PoolUsage { total: Some(total), ..PoolUsage::default() };
        let cells = Used { namespace: "team".into(), name: "p".into(), usage }.cells(UNIX_EPOCH);
        assert_eq!(cells, ["p", "1h", "0", "0", "", "", "", "0", "", "0s", "2h", "0s", "1.00", "2.00"]);
    }
}
