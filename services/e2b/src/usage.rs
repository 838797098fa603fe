//! What a sandbox has and uses, as its agent measures it.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use url::form_urlencoded;

use crate::error::Error;
use crate::sandbox::{Size, rfc3339};

/// For a range that ends "now" by the caller's clock.
const SLACK: u64 = 5;

/// The reply to the agent's `GET /metrics`. Sizes are in bytes.
#[derive(Deserialize)]
pub struct Usage {
    cpu_count: u64,
    cpu_used_pct: Option<f64>,
    mem_total: u64,
    mem_used: u64,
    #[serde(default)]
    mem_cache: u64,
    disk_total: u64,
    disk_used: u64,
}

impl Usage {
    pub fn size(&self) -> Size {
        Size { cpus: self.cpu_count, memory_mb: self.mem_total >> 20, disk_mb: self.disk_total >> 20 }
    }

    pub fn sample(&self, now: Duration) -> Value {
        json!({
            "timestamp": rfc3339(now),
            "timestampUnix": now.as_secs(),
            "cpuCount": self.cpu_count,
            "cpuUsedPct": self.cpu_used_pct,
            "memTotal": self.mem_total,
            "memUsed": self.mem_used,
            "memCache": self.mem_cache,
            "diskTotal": self.disk_total,
            "diskUsed": self.disk_used,
        })
    }
}

/// Whether the query's range has the present in it. One in the past is refused, since an empty list would say that
/// the sandbox did not run then.
pub fn is_now_wanted(query: &str, now: Duration) -> Result<bool, Error> {
    let bound = |name: &str| {
        let value = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name);
        let seconds = value.map(|(_, value)| value.trim().parse::<u64>()).transpose();
        seconds.map_err(|_| Error::invalid(format!("{name} must be a Unix time in seconds")))
    };
    let (start, end) = (bound("start")?, bound("end")?);
    if end.is_some_and(|end| end < now.as_secs().saturating_sub(SLACK)) {
        return Err(Error::unsupported("metrics of the past: leave out `end` to get the present ones"));
    }
    Ok(start.is_none_or(|start| start <= now.as_secs() + SLACK))
}
