mod certificates;
mod hooks;
mod redirects;
mod sidecars;

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};
use tonic::transport::server::TcpIncoming;
use tonic_health::ServingStatus;
use warmpod_model::{Check, Probe};

async fn run(check: Check, address: SocketAddr, timeout: Duration) -> Result<(), String> {
    crate::probe(&Probe { check, port: Some(address.port()), timeout, period: timeout }, address, "the-uid")
        .await
}

async fn patiently(check: Check, address: SocketAddr) -> Result<(), String> {
    run(check, address, Duration::from_secs(30)).await
}

fn http() -> Check {
    Check::Http { path: "/healthz?token=secret".into(), headers: Vec::new(), tls: false }
}

fn grpc(service: &str) -> Check {
    Check::Grpc { service: service.into() }
}

/// Answers one request with `head`, and then with `tail` for as long as the probe listens.
async fn server(head: &'static str, tail: &'static str) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        assert_ne!(stream.read(&mut [0; 1024]).await.unwrap(), 0);
        stream.write_all(head.as_bytes()).await.unwrap();
        while !tail.is_empty() && stream.write_all(tail.as_bytes()).await.is_ok() {}
    });
    address
}

#[tokio::test]
async fn http_passes_on_success() {
    assert_eq!(patiently(http(), server("HTTP/1.0 200 OK\r\n\r\n", "").await).await, Ok(()));
}

#[tokio::test]
async fn http_fails_on_an_error_status_and_keeps_the_query_to_itself() {
    let address = server("HTTP/1.1 503 Busy\r\n\r\n", "").await;
    let expected = format!("GET /healthz on {address}: status 503 Service Unavailable");
    assert_eq!(patiently(http(), address).await, Err(expected));
}

#[tokio::test]
async fn an_endless_body_is_not_read_and_endless_headers_fail() {
    assert_eq!(patiently(http(), server("HTTP/1.1 200 OK\r\n\r\n", "more ").await).await, Ok(()));
    let error = patiently(http(), server("HTTP/1.1 200 OK\r\nX: ", "more ").await).await.unwrap_err();
    assert!(error.contains("too large"), "{error}");
}

#[tokio::test]
async fn a_reply_that_names_a_pod_must_name_this_one() {
    assert_eq!(
        patiently(http(), server("HTTP/1.1 200 OK\r\nWarmpod-Pod-Uid: the-uid\r\n\r\n", "").await).await,
        Ok(())
    );
    let error =
        patiently(http(), server("HTTP/1.1 200 OK\r\nWarmpod-Pod-Uid: other\r\n\r\n", "").await).await;
    assert!(error.unwrap_err().contains("another pod answered"));
}

#[tokio::test]
async fn a_hung_server_passes_only_the_tcp_probe() {
    let hung = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = hung.local_addr().unwrap();
    assert_eq!(patiently(Check::Tcp, address).await, Ok(()));
    for check in [http(), grpc("")] {
        let error = run(check, address, Duration::from_millis(50)).await.unwrap_err();
        assert!(error.ends_with("no answer within 50ms"), "{error}");
    }
}

#[tokio::test]
async fn a_closed_port_fails_every_probe() {
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    for check in [http(), grpc(""), Check::Tcp] {
        assert!(
            patiently(check, closed.local_addr().unwrap()).await.unwrap_err().ends_with("connection refused")
        );
    }
}

fn serve_grpc(routes: tonic::service::Routes) -> SocketAddr {
    let incoming = TcpIncoming::bind("[::1]:0".parse().unwrap()).unwrap();
    let address = incoming.local_addr().unwrap();
    tokio::spawn(tonic::transport::Server::builder().add_routes(routes).serve_with_incoming(incoming));
    address
}

#[tokio::test]
async fn grpc_follows_the_health_of_the_named_service() {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_service_status("down", ServingStatus::NotServing).await;
    let address = serve_grpc(tonic::service::Routes::new(health));
    assert_eq!(patiently(grpc(""), address).await, Ok(()));
    assert!(patiently(grpc("down"), address).await.unwrap_err().ends_with("NOT_SERVING"));
    assert!(patiently(grpc("unknown"), address).await.unwrap_err().ends_with("gRPC status 5"));
}

#[tokio::test]
async fn a_grpc_server_without_the_health_service_has_still_answered() {
    let address = serve_grpc(tonic::service::Routes::default());
    assert_eq!(patiently(grpc(""), address).await, Ok(()));
    assert!(patiently(grpc("named"), address).await.is_err());
}
