//! The bus's metrics.

use std::sync::LazyLock;

use warmpod_runtime::metrics::{self, Counter};

pub static FAILURES: LazyLock<Counter> = LazyLock::new(|| {
    metrics::register("bus_publish_failures", "Publishes that JetStream did not confirm", Counter::default())
});

pub fn register() {
    LazyLock::force(&FAILURES);
}
