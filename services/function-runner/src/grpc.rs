//! Porch's method, with health and reflection beside it.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Router;
use axum::response::Response;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tonic::{Code, Request, Status};
use tonic_health::server::HealthReporter;
use tracing::Instrument;
use warmpod_runtime::metrics::{Counters, Histogram, histogram, register};
use warmpod_runtime::{span, telemetry};

use crate::evaluate::Runner;
use crate::proto::function_evaluator_server::{FunctionEvaluator, FunctionEvaluatorServer};
use crate::proto::{DESCRIPTORS, EvaluateFunctionRequest, EvaluateFunctionResponse};

/// Calls keep their input while they wait for a pod. Each counts as `LEAST_WEIGHT` at least.
const INPUT_BUDGET: usize = 256 << 20;
const LEAST_WEIGHT: usize = 64 << 10;

static CALLS: LazyLock<Counters> = LazyLock::new(|| {
    let results = ["succeeded", "failed", "refused", "timeout", "unavailable", "cancelled"];
    Counters::new("function_calls", "Evaluations of functions", "result", &results)
});
static DURATION: LazyLock<Histogram> = LazyLock::new(|| {
    register("function_call_duration_seconds", "Evaluations, with their wait for a pod", histogram())
});

struct Grpc {
    runner: Arc<Runner>,
    timeout: Duration,
    input: Semaphore,
}

/// Counts a call when it ends, also if that is because its caller left.
struct Tally {
    began: Instant,
    result: &'static str,
}

impl Drop for Tally {
    fn drop(&mut self) {
        CALLS.inc(self.result);
        DURATION.observe(self.began.elapsed().as_secs_f64());
    }
}

#[tonic::async_trait]
impl FunctionEvaluator for Grpc {
    async fn evaluate_function(
        &self,
        request: Request<EvaluateFunctionRequest>,
    ) -> Result<tonic::Response<EvaluateFunctionResponse>, Status> {
        let mut tally = Tally { began: Instant::now(), result: "cancelled" };
        let (headers, _, request) = request.into_parts();
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let deadline = tally.began + time_allowed(header("grpc-timeout"), self.timeout);
        let (parent, image) = (header(telemetry::TRACEPARENT), tracing::field::Empty);
        let span = span!(parent, "evaluate function", otel.kind = "server", image);
        let weight = request.resource_list.len().clamp(LEAST_WEIGHT, INPUT_BUDGET) as u32;
        let outcome = match self.input.try_acquire_many(weight) {
            Ok(_held) => self.runner.evaluate(request, deadline).instrument(span.clone()).await,
            Err(_) => {
                Err(Status::resource_exhausted("the runner holds all the input that it can; try again"))
            }
        };
        tally.result = match outcome.as_ref().map_err(Status::code) {
            Ok(_) => "succeeded",
            Err(Code::Internal) => "failed",
            Err(Code::DeadlineExceeded) => "timeout",
            Err(Code::Unavailable) => "unavailable",
            Err(_) => "refused",
        };
        if let Err(status) = &outcome {
            // The lines after the first are the function's own words, which may quote its input.
            let cause = status.message().lines().next().unwrap_or_default();
            span.in_scope(|| {
                telemetry::fail(cause);
                tracing::info!(result = tally.result, cause, "a call did not succeed");
            });
        }
        outcome.map(tonic::Response::new)
    }
}

/// A little less than the caller allows, so that it hears why the time was not enough.
pub fn time_allowed(grpc_timeout: &str, most: Duration) -> Duration {
    let asked = || {
        let (count, unit) = grpc_timeout.split_at_checked(grpc_timeout.len().checked_sub(1)?)?;
        let unit = match unit {
            "H" => Duration::from_secs(3600),
            "M" => Duration::from_secs(60),
            "S" => Duration::from_secs(1),
            "m" => Duration::from_millis(1),
            "u" => Duration::from_micros(1),
            "n" => Duration::from_nanos(1),
            _ => return None,
        };
        unit.checked_mul(count.parse().ok()?)
    };
    asked().map_or(most, |asked| most.min(asked - (asked / 10).min(Duration::from_millis(250))))
}

pub async fn routes(runner: Arc<Runner>, timeout: Duration) -> anyhow::Result<(HealthReporter, Router)> {
    LazyLock::force(&CALLS);
    LazyLock::force(&DURATION);
    LazyLock::force(&crate::registry::LOOKUPS);
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<FunctionEvaluatorServer<Grpc>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let limit = runner.limit;
    let grpc = Grpc { runner, timeout, input: Semaphore::new(INPUT_BUDGET) };
    let evaluator = FunctionEvaluatorServer::new(grpc).max_decoding_message_size(limit);
    let evaluator = tonic::service::Routes::new(evaluator).into_axum_router();
    let routes = tonic::service::Routes::from(evaluator.layer(axum::middleware::map_response(
        move |response| async move { name_the_limit(response, limit) },
    )));
    let routes = routes
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);
    Ok((reporter, routes.prepare().into_axum_router()))
}

/// tonic refuses a large request with OUT_OF_RANGE, where Go's gRPC has RESOURCE_EXHAUSTED.
fn name_the_limit(response: Response, limit: usize) -> Response {
    if response
        .headers()
        .get(Status::GRPC_STATUS)
        .is_none_or(|code| Code::from_bytes(code.as_bytes()) != Code::OutOfRange)
    {
        return response;
    }
    CALLS.inc("refused");
    let why = format!("the request is larger than the limit of {limit} bytes (--max-request-body-size)");
    Status::resource_exhausted(why).into_http()
}
