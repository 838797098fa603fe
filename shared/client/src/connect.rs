use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};

use crate::connection::Connection;
use crate::{Error, Reason};

const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// `http://HOST:PORT` or `https://HOST:PORT`. Without a scheme, it gets `https` if there is a `ca_file`.
    pub url: String,
    pub namespace: String,
    pub token: Option<Token>,
    /// Trusted instead of the system's CAs.
    pub ca_file: Option<PathBuf>,
    /// How long a call is retried while the server is away.
    pub retry_for: Duration,
    /// Gives the W3C traceparent for each call, or an empty string.
    pub traceparent: fn() -> String,
}

#[derive(Clone)]
pub enum Token {
    Value(String),
    /// Read for every call, since a projected token is rotated.
    File(PathBuf),
}

impl Token {
    /// The token as it is now, without a `Bearer ` before it.
    pub fn read(&self) -> Result<String, Error> {
        let text = match self {
            Token::Value(token) => token.clone(),
            Token::File(path) => read("the token", path)?,
        };
        Ok(text.trim().trim_start_matches("Bearer ").into())
    }
}

impl Config {
    pub fn new(url: impl Into<String>, namespace: impl Into<String>) -> Config {
        let (url, namespace) = (url.into(), namespace.into());
        Config {
            url,
            namespace,
            token: None,
            ca_file: None,
            retry_for: Duration::from_secs(3),
            traceparent: String::new,
        }
    }

    /// From WARMPOD_URL, WARMPOD_TOKEN or WARMPOD_TOKEN_FILE, WARMPOD_CA_FILE and WARMPOD_NAMESPACE.
    /// In a pod, the namespace defaults to the pod's own.
    pub fn from_env() -> Config {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let namespace =
            variable("WARMPOD_NAMESPACE").or_else(|| std::fs::read_to_string(POD_NAMESPACE_FILE).ok());
        let url = variable("WARMPOD_URL").unwrap_or_else(|| "127.0.0.1:7070".into());
        let token_file = || variable("WARMPOD_TOKEN_FILE").map(|path| Token::File(path.into()));
        Config {
            token: variable("WARMPOD_TOKEN").map(Token::Value).or_else(token_file),
            ca_file: variable("WARMPOD_CA_FILE").map(PathBuf::from),
            ..Config::new(url, namespace.as_deref().map_or("default", str::trim))
        }
    }
}

/// Cheap to clone: the clones share one connection and one token.
#[derive(Clone)]
pub struct Client {
    pub(crate) connection: Arc<Connection>,
    pub(crate) token: Arc<RwLock<Option<Token>>>,
    pub(crate) config: Arc<Config>,
}

impl Client {
    /// Connects when first used, and again whenever the connection breaks. It needs a Tokio runtime.
    pub fn new(mut config: Config) -> Result<Client, Error> {
        let url = config.url.trim().trim_end_matches('/');
        let scheme = if config.ca_file.is_some() { "https" } else { "http" };
        config.url = if url.contains("://") { url.into() } else { format!("{scheme}://{url}") };
        let invalid = || {
            Reason::InvalidArgument
                .because("the server's URL must look like http://HOST:7070 or https://HOST:7070")
        };
        let mut endpoint = Endpoint::from_shared(config.url.clone())
            .map_err(|_| invalid())?
            .connect_timeout(Duration::from_secs(3))
            .http2_keep_alive_interval(Duration::from_secs(10))
            .keep_alive_timeout(Duration::from_secs(10));
        match endpoint.uri().scheme_str() {
            _ if config.url.contains('@') => return Err(invalid()),
            Some("http") => {}
            Some("https") => {
                let tls = match &config.ca_file {
                    Some(path) => ClientTlsConfig::new().ca_certificate(read_ca(path)?),
                    None => ClientTlsConfig::new().with_native_roots(),
                };
                // A certificate names an IPv6 address without the URL's brackets.
                let tls = tls.domain_name(endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']));
                endpoint = endpoint.tls_config(tls).map_err(|error| {
                    Reason::InvalidArgument.because(format!("cannot set up TLS: {error:?}"))
                })?;
            }
            _ => return Err(invalid()),
        }
        let token = Arc::new(RwLock::new(config.token.take()));
        Ok(Client { connection: Arc::new(Connection::new(endpoint)), token, config: Arc::new(config) })
    }

    /// A client for another namespace, on the same connection.
    pub fn in_namespace(&self, namespace: impl Into<String>) -> Client {
        let config = Config { namespace: namespace.into(), ..Config::clone(&self.config) };
        Client { config: Arc::new(config), ..self.clone() }
    }

    /// A client for another identity, on the same connection.
    pub fn with_token(&self, token: Token) -> Client {
        Client { token: Arc::new(RwLock::new(Some(token))), ..self.clone() }
    }

    pub fn namespace(&self) -> &str {
        &self.config.namespace
    }

    pub fn token(&self) -> Option<Token> {
        self.token.read().clone()
    }

    /// For all later calls of this client and its clones, and so for the renewals of its holds.
    pub fn set_token(&self, token: Token) {
        *self.token.write() = Some(token);
    }

    /// Wraps a message with the token and the trace.
    pub(crate) fn request<T>(&self, message: T) -> Result<tonic::Request<T>, Error> {
        let mut request = tonic::Request::new(message);
        if let Some(token) = self.token() {
            let header = format!("Bearer {}", token.read()?).parse();
            let mut header: tonic::metadata::AsciiMetadataValue = header.map_err(|_| {
                Reason::InvalidArgument.because("the token must be one line of printable text")
            })?;
            header.set_sensitive(true);
            request.metadata_mut().insert("authorization", header);
        }
        if let Some(trace) = Some((self.config.traceparent)())
            .filter(|trace| !trace.is_empty())
            .and_then(|trace| trace.parse().ok())
        {
            request.metadata_mut().insert("traceparent", trace);
        }
        Ok(request)
    }
}

/// tonic would take any other file as trusting nobody, and then blame the server's certificate.
fn read_ca(path: &Path) -> Result<Certificate, Error> {
    let text = read("the CA", path)?;
    if !text.contains("-----BEGIN CERTIFICATE-----") {
        return Err(Reason::InvalidArgument.because(format!("{} holds no PEM certificate", path.display())));
    }
    Ok(Certificate::from_pem(text))
}

/// UTF-8, or the UTF-16 that PowerShell's `>` writes.
fn read(what: &str, path: &Path) -> Result<String, Error> {
    let bytes = std::fs::read(path).map_err(|error| {
        Reason::InvalidArgument.because(format!("cannot read {what} from {}: {error}", path.display()))
    })?;
    let text = match bytes.strip_prefix(&[0xff, 0xfe]) {
        Some(wide) => String::from_utf16_lossy(&Vec::from_iter(
            wide.chunks_exact(2).map(|pair| u16::from_le_bytes([pair[0], pair[1]])),
        )),
        None => String::from_utf8_lossy(&bytes).into_owned(),
    };
    Ok(text.trim_start_matches('\u{feff}').into())
}
