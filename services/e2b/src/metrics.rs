//! The adapter's metrics.

use std::sync::LazyLock;

use warmpod_runtime::metrics::{self, Counters, Gauge, Timings};

use crate::route::Route;

pub static CALLS: LazyLock<Timings> = LazyLock::new(|| {
    Timings::new("e2b_call_seconds", "From a call's arrival until its response began", "route", &Route::NAMES)
});

pub static ERRORS: LazyLock<Counters> = LazyLock::new(|| {
    let expected = ["401", "429", "500", "502", "503"];
    Counters::new("e2b_errors", "Calls that the E2B adapter refused", "status", &expected)
});

pub static KEYS: LazyLock<Gauge> =
    LazyLock::new(|| metrics::register("e2b_keys", "API keys in use", Gauge::default()));

pub static KEYS_FILE_BROKEN: LazyLock<Gauge> = LazyLock::new(|| {
    let help = "1 while the keys file cannot be read, and the last good keys are in use";
    metrics::register("e2b_keys_file_broken", help, Gauge::default())
});

pub fn register() {
    LazyLock::force(&CALLS);
    LazyLock::force(&ERRORS);
    LazyLock::force(&KEYS_FILE_BROKEN);
}
