//! Logs and traces. A trace's context travels as a W3C traceparent string; empty means none.

use std::collections::HashMap;
use std::time::Duration;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer};

use crate::{otlp, variable};

pub const TRACEPARENT: &str = "traceparent";
const USUAL_LEVELS: &str = "warn,warmpod=info";
/// An absent collector delays an exit by this much at most.
const FLUSH_LIMIT: Duration = Duration::from_millis(500);

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub enum LogFormat {
    Json,
    Text,
}

pub struct Telemetry(SdkTracerProvider);

/// Spans always get IDs, for the log and the events; they are exported only if an endpoint is set.
/// A setting that cannot be used is reported, and stops nothing.
pub fn start(name: &str, log: Option<LogFormat>) -> anyhow::Result<Telemetry> {
    let mut resource = Resource::builder();
    let named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES")
            .is_some_and(|attributes| attributes.contains("service.name="));
    if !named {
        resource = resource.with_service_name(format!("warmpod-{name}"));
    }
    let mut provider = SdkTracerProvider::builder().with_resource(resource.build());
    let mut complaints = Vec::new();
    match exports().then(otlp::Exporter::from_variables) {
        Some(Ok(exporter)) => provider = provider.with_batch_exporter(exporter),
        Some(Err(error)) => complaints.push(format!(
            "exporting no spans, since the OTEL_EXPORTER_OTLP_* variables are not usable: {error:#}"
        )),
        None => {}
    }
    let provider = provider.build();
    let traces = tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("warmpod"))
        .with_location(false)
        .with_threads(false)
        .with_tracked_inactivity(false)
        .with_filter(Targets::new().with_target("warmpod", Level::INFO));
    let logs = log.map(|format| {
        let levels = EnvFilter::try_new(variable("RUST_LOG").unwrap_or_else(|| USUAL_LEVELS.into()));
        let levels = levels.inspect_err(|error| complaints.push(format!("ignoring RUST_LOG: {error}")));
        log_layer(format, levels.unwrap_or_else(|_| EnvFilter::new(USUAL_LEVELS)))
    });
    tracing_subscriber::registry().with(logs).with(traces).try_init()?;
    for complaint in complaints {
        match log {
            Some(_) => tracing::error!("{complaint}"),
            None => eprintln!("warmpod: {complaint}"),
        }
    }
    Ok(Telemetry(provider))
}

fn log_layer(
    format: LogFormat,
    filter: EnvFilter,
) -> Box<dyn Layer<tracing_subscriber::Registry> + Send + Sync> {
    // Below these levels, libraries print the requests that they send, with tokens and passwords.
    let discreet = Targets::new().with_default(Level::INFO).with_target("warmpod", Level::TRACE);
    // kube quotes whole replies in its warnings, and its callers log its errors anyway.
    let discreet = discreet.with_target("kube_client", tracing::level_filters::LevelFilter::OFF);
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(false);
    let layer = match format {
        LogFormat::Json => layer.json().flatten_event(true).with_span_list(false).boxed(),
        LogFormat::Text => layer.boxed(),
    };
    layer.with_filter(tracing_subscriber::filter::FilterExt::and(filter, discreet)).boxed()
}

/// Whether spans go to a collector.
pub fn exports() -> bool {
    let is = |name, value: &str| variable(name).is_some_and(|set| set.trim().eq_ignore_ascii_case(value));
    (otlp::setting("ENDPOINT").is_some() || is("OTEL_TRACES_EXPORTER", "otlp"))
        && !is("OTEL_SDK_DISABLED", "true")
        && !is("OTEL_TRACES_EXPORTER", "none")
}

impl Telemetry {
    pub async fn flush(self) {
        let (done, flushed) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || done.send(self.0.shutdown_with_timeout(FLUSH_LIMIT)));
        // Spans that no collector takes are dropped.
        let _ = tokio::time::timeout(FLUSH_LIMIT, flushed).await;
    }
}

/// A span that continues the trace of a traceparent, or starts one, and shows its ID in the log.
#[macro_export]
macro_rules! span {
    ($traceparent:expr, $name:literal $(, $($fields:tt)*)?) => {
        $crate::telemetry::adopt(
            tracing::info_span!(parent: None, $name, trace_id = tracing::field::Empty $(, $($fields)*)?),
            $traceparent,
        )
    };
}

#[doc(hidden)]
pub fn adopt(span: Span, traceparent: &str) -> Span {
    let carrier = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
    // It fails only when tracing is off.
    let _ = span.set_parent(TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier));
    span.record("trace_id", tracing::field::display(span.context().span().span_context().trace_id()));
    span
}

pub fn traceparent(span: &Span) -> String {
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut carrier);
    carrier.remove(TRACEPARENT).unwrap_or_default()
}

/// The traceparent that a request brings.
pub fn incoming(headers: &http::HeaderMap) -> &str {
    headers.get(TRACEPARENT).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The traceparent of the current span.
pub fn current() -> String {
    traceparent(&Span::current())
}

pub fn trace_id(traceparent: &str) -> &str {
    traceparent.split('-').nth(1).unwrap_or_default()
}

/// Marks the current span as failed.
pub fn fail(reason: &str) {
    Span::current().set_status(opentelemetry::trace::Status::error(reason.to_owned()));
}
