//! A server's certificate, read again when its files change, as when cert-manager renews it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use parking_lot::RwLock;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

const RELOAD_EVERY: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct TlsFiles {
    /// Serve TLS with this PEM certificate chain, which is read again when it changes
    #[arg(long, env = "WARMPOD_TLS_CERT_FILE", requires = "tls_key_file", value_name = "FILE")]
    tls_cert_file: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, env = "WARMPOD_TLS_KEY_FILE", requires = "tls_cert_file", value_name = "FILE")]
    tls_key_file: Option<PathBuf>,
}

impl TlsFiles {
    /// `None` is for plain text.
    pub fn acceptor(self) -> anyhow::Result<Option<TlsAcceptor>> {
        self.tls_cert_file.zip(self.tls_key_file).map(|(cert, key)| acceptor(cert, key)).transpose()
    }
}

#[derive(Debug)]
struct Current(RwLock<Arc<CertifiedKey>>);

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.read().clone())
    }
}

pub fn acceptor(cert: PathBuf, key: PathBuf) -> anyhow::Result<TlsAcceptor> {
    let current = Arc::new(Current(RwLock::new(load(&cert, &key)?)));
    let builder = ServerConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()?;
    let mut config = builder.with_no_client_auth().with_cert_resolver(current.clone());
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    tokio::spawn(async move {
        let reload = || std::future::ready(load(&cert, &key).map(|loaded| *current.0.write() = loaded));
        warmpod_runtime::workers::every(RELOAD_EVERY, "read the TLS certificate", reload).await
    });
    Ok(Arc::new(config).into())
}

fn load(cert: &Path, key: &Path) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chain = chain.with_context(|| format!("cannot read a PEM certificate from {}", cert.display()))?;
    let secret = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read a PEM key from {}", key.display()))?;
    let pair = CertifiedKey::from_der(chain, secret, &default_provider());
    Ok(Arc::new(
        pair.with_context(|| {
            format!("{} does not hold the certificate of {}", cert.display(), key.display())
        })?,
    ))
}
