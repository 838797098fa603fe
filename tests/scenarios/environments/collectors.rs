//! The OTEL_EXPORTER_OTLP_* variables, against a receiver of both of OTLP's transports.

use std::convert::Infallible;
use std::net::SocketAddr;

use bytes::Bytes;
use http::HeaderMap;
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::*;

const PROTOCOLS: [&str; 2] = ["grpc", "http/protobuf"];

struct Collector {
    address: SocketAddr,
    exports: UnboundedReceiver<(HeaderMap, Bytes)>,
}

impl Collector {
    async fn start(bed: &Bed, client_root: Option<&str>) -> Collector {
        let tls = acceptor(&bed.path("server"), client_root, &["h2", "http/1.1"]);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, (sender, exports)) = (listener.local_addr().unwrap(), unbounded_channel());
        let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
            let sender = sender.clone();
            async move {
                let (head, body) = request.into_parts();
                if let Ok(body) = body.collect().await {
                    let _ = sender.send((head.headers, body.to_bytes()));
                }
                Ok::<_, Infallible>(http::Response::new(Empty::<Bytes>::new()))
            }
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (handshake, service) = (tls.accept(stream), service.clone());
                tokio::spawn(async move {
                    if let Ok(stream) = handshake.await {
                        let builder = Builder::new(TokioExecutor::new());
                        let _ = builder.serve_connection(TokioIo::new(stream), service).await;
                    }
                });
            }
        });
        Collector { address, exports }
    }

    /// A ready gateway that has made a span. A name with a leading `_` follows OTEL_EXPORTER_OTLP.
    async fn source(&self, bed: &Bed, protocol: &str, settings: &[(&str, &str)]) -> Process {
        let endpoint = format!("https://{}", self.address);
        let usual = [("WARMPOD_AUTH", "none"), ("OTEL_BSP_SCHEDULE_DELAY", "50")];
        let all = [&usual[..], &[("_ENDPOINT", &endpoint), ("_PROTOCOL", protocol)], settings].concat();
        let prefix = |name: &str| if name.starts_with('_') { "OTEL_EXPORTER_OTLP" } else { "" };
        let all = Vec::from_iter(all.iter().map(|(name, value)| (format!("{}{name}", prefix(name)), value)));
        let (gateway, port) = bed.gateway(&all);
        gateway.wait_until_ready().await;
        http().get(format!("http://127.0.0.1:{port}/")).send().await.unwrap();
        gateway
    }

    async fn export(&mut self) -> (HeaderMap, Bytes) {
        until("spans arrive", async || self.exports.try_recv().ok()).await
    }
}

fn assert_names_the_gateway(spans: &[u8]) {
    assert_says(&String::from_utf8_lossy(spans), "warmpod-gateway");
}

#[tokio::test]
async fn an_https_collector_is_verified_against_the_systems_roots_or_the_named_ones() {
    let bed = Bed::with_certificates();
    for protocol in PROTOCOLS {
        for settings in [
            &[("SSL_CERT_FILE", "ca.crt")][..],
            &[("_CERTIFICATE", "ca.crt")],
            &[("_CERTIFICATE", "stranger.crt"), ("_TRACES_CERTIFICATE", "ca.crt")],
        ] {
            let mut collector = Collector::start(&bed, None).await;
            let _gateway = collector.source(&bed, protocol, settings).await;
            assert_names_the_gateway(&collector.export().await.1);
        }
    }
}

#[tokio::test]
async fn a_collector_that_the_named_root_did_not_sign_gets_nothing_and_the_log_says_so() {
    let bed = Bed::with_certificates();
    for protocol in PROTOCOLS {
        let mut collector = Collector::start(&bed, None).await;
        let settings = [("SSL_CERT_FILE", "ca.crt"), ("_CERTIFICATE", "stranger.crt")];
        logs(&collector.source(&bed, protocol, &settings).await, "dropping spans").await;
        assert!(collector.exports.try_recv().is_err());
    }
}

#[tokio::test]
async fn spans_go_with_gzip_headers_and_a_client_certificate() {
    let bed = Bed::with_certificates();
    // A flag and a length precede a gRPC message.
    for (protocol, signal, header, prefix) in
        [("grpc", "", "grpc-encoding", 5), ("http/protobuf", "_TRACES", "content-encoding", 0)]
    {
        let mut collector = Collector::start(&bed, Some(&bed.path("ca.crt"))).await;
        let settings = [
            (&*format!("{signal}_CLIENT_CERTIFICATE"), "client.crt"),
            (&format!("{signal}_CLIENT_KEY"), "client.key"),
            (&format!("{signal}_COMPRESSION"), "gzip"),
            ("_CERTIFICATE", "ca.crt"),
            ("_HEADERS", "x-tenant=a%20b"),
        ];
        let _gateway = collector.source(&bed, protocol, &settings).await;
        let (headers, body) = collector.export().await;
        assert_eq!([&headers[header], &headers["x-tenant"]], ["gzip", "a b"]);
        std::fs::write(bed.path("spans.gz"), &body[prefix..]).unwrap();
        assert_names_the_gateway(&Command::new("zcat").arg(bed.path("spans.gz")).output().unwrap().stdout);
    }
}

#[tokio::test]
async fn an_unusable_setting_is_named_and_stops_no_service() {
    let bed = Bed::with_certificates();
    let collector = Collector::start(&bed, None).await;
    for protocol in PROTOCOLS {
        for (settings, complaint) in [
            (&[("_ENDPOINT", "http://not a URL")][..], "exporting no spans"),
            (&[("_TRACES_CERTIFICATE", "absent.crt")], "OTEL_EXPORTER_OTLP_TRACES_CERTIFICATE"),
            (&[("_CLIENT_KEY", "client.key")], "go together"),
            (&[("_CLIENT_KEY", "client.crt"), ("_CLIENT_CERTIFICATE", "client.crt")], "exporting no spans"),
            (&[("RUST_LOG", "warmpod=loud")], "ignoring RUST_LOG"),
        ] {
            let gateway = collector.source(&bed, protocol, settings).await;
            assert_says(&gateway.read_log(), complaint);
            gateway.stop().await;
        }
    }
}
