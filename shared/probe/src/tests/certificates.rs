use std::process::Command;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, SupportedProtocolVersion};
use tokio_rustls::TlsAcceptor;

use super::*;

/// Prints a key and its certificate. OpenSSL makes version 1 by itself before 3.2, and from then on when asked.
const MAKE: &str = r#"
    key=$(openssl ecparam -genkey -name prime256v1 -noout) && echo "$key"
    openssl req -new -x509v1 -config /dev/null -subj /CN=old -key <(echo "$key") 2>/dev/null ||
        openssl req -new -subj /CN=old -key <(echo "$key") | openssl x509 -req -signkey <(echo "$key")"#;

/// Answers one request over TLS, with a self-signed certificate of X.509 version 1.
pub async fn old_server(version: &'static SupportedProtocolVersion, head: &'static str) -> SocketAddr {
    let pem = Command::new("bash").args(["-c", MAKE]).output().unwrap().stdout;
    let certificate = CertificateDer::from_pem_slice(&pem).unwrap();
    let refusal = rustls::server::ParsedCertificate::try_from(&certificate).err();
    assert!(format!("{refusal:?}").contains("UnsupportedCertVersion"), "{refusal:?}");
    let provider = Arc::new(default_provider());
    let key = provider.key_provider.load_private_key(PrivateKeyDer::from_pem_slice(&pem).unwrap()).unwrap();
    let pair = SingleCertAndKey::from(CertifiedKey::new(vec![certificate], key));
    let config = ServerConfig::builder_with_provider(provider).with_protocol_versions(&[version]).unwrap();
    let tls = TlsAcceptor::from(Arc::new(config.with_no_client_auth().with_cert_resolver(Arc::new(pair))));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let mut stream = tls.accept(listener.accept().await.unwrap().0).await.unwrap();
        assert_ne!(stream.read(&mut [0; 1024]).await.unwrap(), 0);
        stream.write_all(head.as_bytes()).await.unwrap();
        stream.flush().await.unwrap();
    });
    address
}

#[tokio::test]
async fn https_passes_with_a_certificate_of_version_1() {
    for version in [&TLS12, &TLS13] {
        let https = Check::Http { path: "/".into(), headers: Vec::new(), tls: true };
        assert_eq!(patiently(https, old_server(version, "HTTP/1.1 200 OK\r\n\r\n").await).await, Ok(()));
    }
}
