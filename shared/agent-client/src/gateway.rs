//! Who calls through a gateway, and how the gateway is reached.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use reqwest::{Certificate, ClientBuilder, Url};
use warmpod_client::{Client, Config, Token};

use crate::Error;
use crate::http::build;

/// The identity for a gateway. Made from a `&Client`, it follows that client's token as it is replaced, and trusts the
/// system's CAs until [`Caller::trusting`] names others. Made from a `&Config`, it has that token and CA file.
#[derive(Clone)]
pub struct Caller {
    token: Arc<dyn Fn() -> Option<Token> + Send + Sync>,
    ca_file: Option<PathBuf>,
}

impl From<&Client> for Caller {
    fn from(client: &Client) -> Caller {
        let client = client.clone();
        Caller { token: Arc::new(move || client.token()), ca_file: None }
    }
}

impl From<&Config> for Caller {
    fn from(config: &Config) -> Caller {
        let token = config.token.clone();
        Caller { token: Arc::new(move || token.clone()), ca_file: config.ca_file.clone() }
    }
}

impl Caller {
    /// Trusts the CAs in this file instead of the system's.
    pub fn trusting(self, ca_file: Option<PathBuf>) -> Caller {
        Caller { ca_file, ..self }
    }

    /// Read for every call, since a token is rotated.
    pub(crate) fn token(&self) -> Result<Option<String>, Error> {
        Ok((self.token)().map(|token| token.read()).transpose()?)
    }

    /// The server's URL, and a client that trusts it. Like the lease API's client, it uses no HTTP proxy.
    pub fn http(&self, url: &str) -> Result<(Url, reqwest::Client), Error> {
        let base = self.url(url)?;
        let http = build(self.with_roots(reqwest::Client::builder().no_proxy(), &base)?)?;
        Ok((base, http))
    }

    /// Without a scheme, it gets `https` if there is a CA file, as the lease API's URL does.
    fn url(&self, text: &str) -> Result<Url, Error> {
        let scheme = if self.ca_file.is_some() { "https" } else { "http" };
        let text = text.trim();
        let text = if text.contains("://") { text.into() } else { format!("{scheme}://{text}") };
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && !text.contains('@')
                && (url.path(), url.query()) == ("/", None)
        };
        Url::parse(&text).ok().filter(is_plain).ok_or_else(|| {
            Error::Invalid("the gateway's URL must look like http://HOST:7080 or https://HOST:7080".into())
        })
    }

    fn with_roots(&self, builder: ClientBuilder, url: &Url) -> Result<ClientBuilder, Error> {
        Ok(match &self.ca_file {
            // Loading the system's CAs takes time, and fails where there are none.
            _ if url.scheme() == "http" => builder.tls_certs_only([]),
            Some(path) => builder.tls_certs_only(read_ca(path)?),
            None => builder,
        })
    }
}

/// A CA file's text, however it was saved.
pub fn read_pem(path: &Path) -> Result<Vec<u8>, Error> {
    let mut pem = std::fs::read(path)
        .map_err(|error| Error::Invalid(format!("cannot read the CA from {}: {error}", path.display())))?;
    // PEM is ASCII, so this drops a byte order mark and undoes the UTF-16 that PowerShell's `>` writes.
    pem.retain(|byte| byte.is_ascii() && *byte != 0);
    Ok(pem)
}

fn read_ca(path: &Path) -> Result<Vec<Certificate>, Error> {
    let certificates = Certificate::from_pem_bundle(&read_pem(path)?).ok().filter(|all| !all.is_empty());
    certificates.ok_or_else(|| Error::Invalid(format!("{} holds no PEM certificate", path.display())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_a_host_and_a_port_whose_scheme_follows_the_ca_file() {
        let plain = Caller::from(&Config::new("", ""));
        let secure = plain.clone().trusting(Some("ca.crt".into()));
        assert_eq!(plain.url(" gateway:7080/\n").unwrap().as_str(), "http://gateway:7080/");
        assert_eq!(secure.url("[::1]:7080").unwrap().as_str(), "https://[::1]:7080/");
        for bad in ["", "ftp://gateway", "http://me:secret@gateway", "gateway/path", "gateway?a", "a b"] {
            assert!(plain.url(bad).unwrap_err().to_string().contains("must look like"), "{bad}");
        }
    }
}
