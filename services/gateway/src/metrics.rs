//! The gateway's metrics.

use std::sync::LazyLock;

use http::Response;
use warmpod_client::Reason;
use warmpod_runtime::metrics::{Counters, Timings};

/// The gateway's own refusal, or the class of the pod's status.
const OUTCOMES: [&str; 6] = ["error", "1xx", "2xx", "3xx", "4xx", "5xx"];

pub static CALLS: LazyLock<Timings> = LazyLock::new(|| {
    Timings::new(
        "gateway_call_seconds",
        "From a call's arrival until its response began",
        "outcome",
        &OUTCOMES,
    )
});

pub static VISITS: LazyLock<Timings> = LazyLock::new(|| {
    Timings::new(
        "gateway_preview_seconds",
        "From a visit's arrival until its response began",
        "outcome",
        &OUTCOMES,
    )
});

pub static ERRORS: LazyLock<Counters> = LazyLock::new(|| {
    let expected = [Reason::PodFailed, Reason::DeadlineExceeded].map(Reason::as_str);
    Counters::new("gateway_errors", "Calls that the gateway refused or broke off", "reason", &expected)
});

pub fn outcome<B, E>(result: &Result<Response<B>, E>) -> &'static str {
    OUTCOMES[result.as_ref().map_or(0, |response| usize::from(response.status().as_u16() / 100).min(5))]
}

pub fn register() {
    LazyLock::force(&VISITS);
    LazyLock::force(&CALLS);
    LazyLock::force(&ERRORS);
}
