//! The span exporter. The library reads most of the OTEL_EXPORTER_OTLP_* variables, but none of those for TLS.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, bail};
use opentelemetry_otlp::{
    OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Protocol, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

/// The name and value of a setting. The one for traces overrules the general one.
pub fn setting(name: &str) -> Option<(String, String)> {
    let names = [format!("OTEL_EXPORTER_OTLP_TRACES_{name}"), format!("OTEL_EXPORTER_OTLP_{name}")];
    names.into_iter().find_map(|name| crate::variable(&name).map(|value| (name, value)))
}

fn word(name: &str) -> String {
    setting(name).map(|(_, value)| value.trim().to_lowercase()).unwrap_or_default()
}

/// In PEM.
struct Tls {
    /// They replace the system's.
    roots: Option<Vec<u8>>,
    certificate_and_key: Option<(Vec<u8>, Vec<u8>)>,
}

impl Tls {
    fn read() -> anyhow::Result<Tls> {
        let file = |name| {
            let Some((variable, path)) = setting(name) else { return Ok(None) };
            std::fs::read(path)
                .map(Some)
                .with_context(|| format!("cannot read the file that {variable} names"))
        };
        let certificate_and_key = match (file("CLIENT_CERTIFICATE")?, file("CLIENT_KEY")?) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => bail!("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY go together"),
        };
        Ok(Tls { roots: file("CERTIFICATE")?, certificate_and_key })
    }
}

/// Logs when exports begin to fail and when they work again. The library says nothing.
#[derive(Debug)]
pub struct Exporter {
    inner: opentelemetry_otlp::SpanExporter,
    failing: AtomicBool,
}

impl Exporter {
    pub fn from_variables() -> anyhow::Result<Exporter> {
        let inner = if word("PROTOCOL") == "grpc" { over_grpc() } else { over_http() }?;
        Ok(Exporter { inner, failing: AtomicBool::new(false) })
    }
}

fn over_grpc() -> anyhow::Result<opentelemetry_otlp::SpanExporter> {
    let mut builder = opentelemetry_otlp::SpanExporter::builder().with_tonic();
    let endpoint = word("ENDPOINT");
    let lacks_scheme = !endpoint.is_empty() && !endpoint.contains("://");
    if endpoint.starts_with("https://") || (lacks_scheme && word("INSECURE") != "true") {
        let tls = Tls::read()?;
        let mut config = match tls.roots {
            Some(roots) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(roots)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        if let Some((certificate, key)) = tls.certificate_and_key {
            config = config.identity(Identity::from_pem(certificate, key));
        }
        builder = builder.with_tls_config(config);
    }
    Ok(builder.build()?)
}

fn over_http() -> anyhow::Result<opentelemetry_otlp::SpanExporter> {
    let timeout = word("TIMEOUT").parse().map_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Duration::from_millis);
    let mut client = reqwest::blocking::Client::builder().timeout(timeout);
    if word("ENDPOINT").starts_with("https://") {
        let tls = Tls::read()?;
        if let Some(roots) = tls.roots {
            client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(&roots)?);
        }
        if let Some((certificate, key)) = tls.certificate_and_key {
            client = client.identity(reqwest::Identity::from_pem(&[certificate, key].join(&b'\n'))?);
        }
    } else {
        // Otherwise the client cannot be built in an image that has no roots.
        client = client.tls_certs_only([]);
    }
    // A blocking client cannot be built on one of tokio's threads.
    let client = std::thread::spawn(|| client.build()).join().ok().context("the HTTP client panicked")??;
    let builder = opentelemetry_otlp::SpanExporter::builder().with_http();
    Ok(builder.with_protocol(Protocol::HttpBinary).with_http_client(client).build()?)
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.inner.export(batch).await;
        match (self.failing.swap(result.is_err(), Ordering::Relaxed), &result) {
            (false, Err(error)) => tracing::warn!(%error, "dropping spans, since the collector takes none"),
            (true, Ok(())) => tracing::info!("the collector takes spans again"),
            _ => {}
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}
