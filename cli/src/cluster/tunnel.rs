//! A port on 127.0.0.1 that leads to one of a release's Services, through the API server. Whoever else connects to the
//! port still needs a token.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, bail};
use http::StatusCode;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::client::Body;
use parking_lot::Mutex;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use warmpod_listen::tunnel::{self, Inside, Role};
use warmpod_model::clip;
use warmpod_runtime::describe;
use warmpod_runtime::kubernetes::{self, DEADLINE, call};

use super::kubeconfig::{Context, status_code};
use super::login::SignedIn;
use super::release::{Endpoint, Release};
use crate::say::say;

const RETRY_FOR: Duration = Duration::from_secs(3);

type Stream = Either<Inside, TlsStream<Inside>>;

/// What becomes of an open connection when the login expires. New ones are closed in either case.
#[derive(Clone, Copy, PartialEq)]
pub enum AtExpiry {
    /// For the API, where the next call on it would be refused.
    Close,
    /// For the gateway, where a running command goes on.
    Keep,
}

pub struct Tunnel {
    context: Arc<Context>,
    namespace: String,
    endpoint: Endpoint,
    /// For a certificate that the chart did not make.
    ca_file: Option<PathBuf>,
    tls: OnceCell<TlsConnector>,
    /// The failure that the user was last told of.
    told: Mutex<String>,
}

impl Tunnel {
    pub(super) fn new(
        context: Arc<Context>,
        release: &Release,
        endpoint: &Endpoint,
        ca_file: Option<PathBuf>,
    ) -> Arc<Tunnel> {
        let (namespace, endpoint) = (release.namespace.clone(), endpoint.clone());
        Arc::new(Tunnel {
            context,
            namespace,
            endpoint,
            ca_file,
            tls: OnceCell::new(),
            told: Mutex::default(),
        })
    }

    /// Returns the port's URL. It is served for as long as the process runs.
    pub async fn listen(
        self: &Arc<Self>,
        login: Arc<SignedIn>,
        at_expiry: AtExpiry,
    ) -> anyhow::Result<String> {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on 127.0.0.1")?;
        let (url, tunnel) = (format!("http://{}", listener.local_addr()?), self.clone());
        tokio::spawn(async move {
            let mut listener = listener;
            loop {
                // axum's listener waits out a lack of file descriptors.
                let (mut local, _) = axum::serve::Listener::accept(&mut listener).await;
                // Clients give up when a login is refused, but they sit out an outage, such as a closed connection.
                if !login.has_expired() {
                    let (tunnel, login) = (tunnel.clone(), login.clone());
                    tokio::spawn(async move {
                        tokio::select! {
                            () = tunnel.forward(&mut local) => {}
                            () = login.until_expired(), if at_expiry == AtExpiry::Close => reset(&local),
                        }
                    });
                }
            }
        });
        Ok(url)
    }

    async fn forward(&self, local: &mut TcpStream) {
        let _ = local.set_nodelay(true);
        match self.open().await {
            Ok(mut remote) => {
                self.told.lock().clear();
                if tokio::io::copy_bidirectional(local, &mut remote).await.is_err() {
                    reset(local);
                }
            }
            Err(error) => {
                self.context.note_failure(&error).await;
                let why = describe(error.as_ref());
                if std::mem::replace(&mut *self.told.lock(), why.clone()) != why {
                    say(&why);
                }
            }
        }
    }

    /// Opens one only for its error, which a client of the local port would see as a closed connection. A replica that is
    /// stopping can still be picked, so only a refusal is final.
    pub(super) async fn check(&self) -> anyhow::Result<()> {
        let began = Instant::now();
        loop {
            match self.open().await {
                Err(error)
                    if !matches!(status_code(&error), Some(401 | 403)) && began.elapsed() < RETRY_FOR =>
                {
                    tokio::time::sleep(RETRY_FOR / 10).await
                }
                outcome => return outcome.map(drop),
            }
        }
    }

    async fn open(&self) -> anyhow::Result<Stream> {
        let opened = async {
            if self.endpoint.scheme == "http" {
                return Ok(Either::Left(self.upgrade().await?));
            }
            let (tls, stream) = tokio::try_join!(self.tls.get_or_try_init(|| self.trust()), self.upgrade())?;
            let name = ServerName::try_from(format!("{}.{}.svc", self.endpoint.service, self.namespace))?;
            let handshake = tokio::time::timeout(DEADLINE, tls.connect(name, stream)).await?;
            // As text, or a broken pipe would pass for that of the command's output, which is no failure.
            let handshake = handshake.map_err(|error| anyhow::anyhow!("{error}"));
            anyhow::Ok(Either::Right(handshake.context(match self.endpoint.authority {
                Some(_) => "its certificate is not from the chart's CA; after a new CA, restart its pods",
                None => "it has a certificate of your own, whose CA belongs in WARMPOD_CA_FILE",
            })?))
        };
        opened.await.with_context(|| {
            let (service, namespace) = (&self.endpoint.service, &self.namespace);
            format!("cannot reach the Service {service} in namespace {namespace} through the API server")
        })
    }

    async fn upgrade(&self) -> anyhow::Result<Inside> {
        let Endpoint { scheme, service, port, .. } = &self.endpoint;
        let prefix =
            format!("/api/v1/namespaces/{}/services/{scheme}:{service}:{port}/proxy", self.namespace);
        let client = self.context.client().await?;
        let response = call(client.send(tunnel::request(&prefix).body(Body::empty())?)).await?;
        let code = response.status();
        if code != StatusCode::SWITCHING_PROTOCOLS {
            let body = call(response.into_body().collect_bytes()).await?;
            let Ok(status) = serde_json::from_slice::<kube::core::Status>(&body) else {
                bail!("the answer is {code}: {}", clip(&String::from_utf8_lossy(&body), 300));
            };
            let (code, reason, message) = (code.as_u16(), status.reason, status.message);
            return Err(kubernetes::Error::Status { code, reason, message }.into());
        }
        let (stream, carry) = tunnel::open(hyper::upgrade::on(response).await?, Role::Client);
        tokio::spawn(carry);
        Ok(stream)
    }

    async fn trust(&self) -> anyhow::Result<TlsConnector> {
        let certificates: Result<Vec<_>, _> = match (&self.endpoint.authority, &self.ca_file) {
            (Some(name), _) => {
                let maps = Api::<ConfigMap>::namespaced(self.context.client().await?, &self.namespace);
                let pem = call(maps.get(name)).await?.data.and_then(|mut data| data.remove("ca.crt"));
                CertificateDer::pem_slice_iter(pem.unwrap_or_default().as_bytes()).collect()
            }
            (None, Some(file)) => Ok(warmpod_agent_client::read_pem(file)?)
                .and_then(|pem| CertificateDer::pem_slice_iter(&pem).collect()),
            (None, None) => Ok(rustls_native_certs::load_native_certs().certs),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.context("cannot read the CA")?);
        let config = ClientConfig::builder_with_provider(Arc::new(default_provider()))
            .with_safe_default_protocol_versions()?;
        Ok(Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into())
    }
}

/// The local client must not take a broken stream for a whole one.
fn reset(local: &TcpStream) {
    let _ = local.set_zero_linger();
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use tokio::io::AsyncReadExt;

    use super::*;
    use crate::cluster::Selection;

    #[tokio::test]
    async fn no_call_is_passed_on_while_the_login_has_expired() {
        warmpod_runtime::install_crypto();
        let api_server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let [kubeconfig, file] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let text = format!(
            "{{clusters: [{{name: a, cluster: {{server: 'http://{}'}}}}], contexts: [{{name: a, context: {{cluster: a}}}}]}}",
            api_server.local_addr().unwrap()
        );
        std::fs::write(&kubeconfig, text).unwrap();
        let selection = Selection { kubeconfig: Some(kubeconfig.path().into()), context: Some("a".into()) };
        let endpoint =
            Endpoint { service: "api".into(), port: "1".into(), scheme: "http".into(), authority: None };
        let context = Arc::new(selection.context().unwrap().unwrap());
        let login = Arc::new(SignedIn { file: file.path().into(), user: String::new() });
        let tunnel = Tunnel::new(context, &Release::default(), &endpoint, None);
        let url = tunnel.listen(login, AtExpiry::Close).await.unwrap();
        let address = url.trim_start_matches("http://");
        let written_at = |time| file.as_file().set_modified(time).unwrap();

        written_at(SystemTime::UNIX_EPOCH);
        let mut local = TcpStream::connect(address).await.unwrap();
        tokio::select! {
            _ = api_server.accept() => panic!("a new connection was passed on"),
            _ = local.read_u8() => {}
        }

        written_at(SystemTime::now());
        let mut local = TcpStream::connect(address).await.unwrap();
        let _passed_on = tokio::select! {
            accepted = api_server.accept() => accepted,
            _ = local.read_u8() => panic!("a connection was closed under a fresh login"),
        };

        written_at(SystemTime::UNIX_EPOCH);
        assert_eq!(local.read_u8().await.unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
    }
}
