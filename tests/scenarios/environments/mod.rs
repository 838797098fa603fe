//! Where users run warmpod: behind a pooler or a proxy, on IPv6, with a collector.

mod collectors;
mod ipv6;
mod postgres;
mod proxies;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::prelude::*;

/// A folder for the programs of a test that needs no whole stack.
struct Bed(tempfile::TempDir);

impl Bed {
    fn new() -> Bed {
        // These tests dial only what is inside the cluster's network.
        cluster::postgres_url();
        warmpod_runtime::install_crypto();
        // PgBouncer does not run as root.
        Bed(tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir().unwrap())
    }

    fn with_certificates() -> Bed {
        let bed = Bed::new();
        warmpod_tests::make_certificates(bed.0.path());
        bed
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn write(&self, name: &str, text: &str) -> String {
        std::fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    /// `port` is where it serves its health, if it does.
    fn spawn(&self, mut command: Command, port: u16) -> Process {
        command.current_dir(self.0.path());
        let process = Process::new(format!("port-{port}"), command, self.0.path(), port);
        process.spawn();
        process
    }

    async fn server(&self, program: &str, args: &[&str], port: u16) -> Process {
        let mut command = Command::new(program);
        command.args(args);
        let process = self.spawn(command, port);
        eventually(&format!("{program} listens"), async || accepts("127.0.0.1", port).await).await;
        process
    }

    /// A gateway, which needs neither Postgres nor NATS, and the port of its calls.
    fn gateway(&self, variables: &[(impl AsRef<str>, impl AsRef<str>)]) -> (Process, u16) {
        let (mut command, port, admin_port) = (Command::new(binary("warmpod")), free_port(), free_port());
        command.args(["serve", "gateway", "--listen", &format!("127.0.0.1:{port}")]);
        command.args(["--admin-listen", &format!("127.0.0.1:{admin_port}")]);
        command.envs(variables.iter().map(|(name, value)| (name.as_ref(), value.as_ref())));
        (self.spawn(command, admin_port), port)
    }
}

async fn accepts(host: &str, port: u16) -> bool {
    TcpStream::connect((host, port)).await.is_ok()
}

async fn logs(process: &Process, part: &str) {
    eventually(&format!("the log says {part:?}"), async || process.read_log().contains(part)).await;
}

/// Serves `STEM.crt`. With a root, a client must show a certificate from it.
fn acceptor(stem: &str, client_root: Option<&str>, protocols: &[&str]) -> TlsAcceptor {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let clients = client_root.map_or_else(WebPkiClientVerifier::no_client_auth, |root| {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(root).unwrap()).unwrap();
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
    });
    let builder =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let certificate = CertificateDer::from_pem_file(format!("{stem}.crt")).unwrap();
    let key = PrivateKeyDer::from_pem_file(format!("{stem}.key")).unwrap();
    let mut config =
        builder.with_client_cert_verifier(clients).with_single_cert(vec![certificate], key).unwrap();
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().into()).collect();
    Arc::new(config).into()
}
