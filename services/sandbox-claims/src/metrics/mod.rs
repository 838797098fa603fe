//! The adapter's metrics.

pub mod upstream;

use std::sync::LazyLock;

use warmpod_runtime::metrics::{self, Counters, Gauges, Timings};

use crate::rules::READY_REASONS;

pub static READY_AFTER: LazyLock<Timings> = LazyLock::new(|| {
    let help = "From first seeing a claim to its being Ready, on the replica that made it so";
    Timings::new("sandbox_claim_ready_seconds", help, "start", &["warm", "cold"])
});

pub static TRANSITIONS: LazyLock<Counters> = LazyLock::new(|| {
    let help = "Changes of the reason in a claim's Ready condition";
    Counters::new("sandbox_claim_transitions", help, "reason", &READY_REASONS)
});

pub static CLAIMS: LazyLock<Gauges> = LazyLock::new(|| {
    metrics::register("sandbox_claims", "Claims, by the reason in their Ready condition", Gauges::default())
});

pub static FAILURES: LazyLock<Counters> = LazyLock::new(|| {
    let help = "Failures of the sandbox-claims adapter, which tries again";
    Counters::new("sandbox_failures", help, "task", &["claim", "sandbox", "upkeep", "sweep", "watch"])
});

pub fn register() {
    LazyLock::force(&READY_AFTER);
    LazyLock::force(&TRANSITIONS);
    LazyLock::force(&CLAIMS);
    LazyLock::force(&FAILURES);
    upstream::register();
}
