use std::time::Duration;

use async_nats::jetstream::stream::{Config, RetentionPolicy};

/// Postgres keeps an ended pod's row for longer than this, so no late message finds it missing.
const MAX_AGE: Duration = Duration::from_secs(600);
const MAX_BYTES: i64 = 256 << 20;

pub struct Stream {
    pub name: &'static str,
    pub prefix: &'static str,
    retention: RetentionPolicy,
}

/// Each fact goes to one cache, and waits for one.
pub const FACTS: Stream =
    Stream { name: "WARMPOD_FACTS", prefix: "warmpod.facts", retention: RetentionPolicy::WorkQueue };
/// Each change goes to one evictor, one provisioner, and every prober and cache.
pub const CHANGES: Stream =
    Stream { name: "WARMPOD_CHANGES", prefix: "warmpod.changes", retention: RetentionPolicy::Limits };

impl Stream {
    pub fn subjects(&self) -> String {
        format!("{}.*", self.prefix)
    }

    pub fn config(&self, replicas: usize) -> Config {
        Config {
            name: self.name.into(),
            subjects: vec![self.subjects()],
            retention: self.retention,
            max_age: MAX_AGE,
            max_bytes: MAX_BYTES,
            num_replicas: replicas,
            ..Config::default()
        }
    }
}
