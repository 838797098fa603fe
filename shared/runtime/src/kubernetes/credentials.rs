//! Loads a kubeconfig's credentials as kubectl does, and keeps them out of errors.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::client::middleware::AuthLayer;
use kube::client::{AuthError, ConfigExt};
use kube::config::{AuthInfo, ExecConfig, KubeconfigError};
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{Error::InconsistentKeys, InconsistentKeys::KeyMismatch};
use secrecy::ExposeSecret;

use super::token_file::TokenFile;

pub struct Credentials {
    pub header: Option<AuthLayer>,
    pub token_file: Option<Arc<TokenFile>>,
    pub tls: rustls::ClientConfig,
}

impl Credentials {
    pub fn load(config: &kube::Config) -> anyhow::Result<Credentials> {
        let mut config = config.clone();
        let token_file = take_token_file(&mut config.auth_info)?;
        let header = config.auth_layer().map_err(|error| match error {
            kube::Error::Auth(error) => explain(error, config.auth_info.exec.as_ref()),
            other => other.into(),
        })?;
        let certificate = client_certificate(&config.auth_info)?;
        if header.is_some() || certificate.is_some() {
            // Or kube would run the plugin again, to see whether it gives a certificate.
            config.auth_info = AuthInfo::default();
        }
        let mut tls = config.rustls_client_config()?;
        if let Some(certificate) = certificate {
            tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certificate));
        }
        Ok(Credentials { header, token_file, tls })
    }
}

/// A token in the kubeconfig itself comes before the file, and the file before a plugin.
fn take_token_file(user: &mut AuthInfo) -> anyhow::Result<Option<Arc<TokenFile>>> {
    let Some(file) = user.token_file.take_if(|_| user.token.is_none()) else { return Ok(None) };
    user.exec = None;
    Ok(Some(Arc::new(TokenFile::open(file.into())?)))
}

/// kube refuses a certificate of X.509's version 1, which `openssl x509 -req` makes and the API server takes.
fn client_certificate(user: &AuthInfo) -> anyhow::Result<Option<CertifiedKey>> {
    let chain = read(user.client_certificate_data.as_deref(), user.client_certificate.as_deref());
    let key =
        read(user.client_key_data.as_ref().map(ExposeSecret::expose_secret), user.client_key.as_deref());
    let (chain, key) = match (chain, key) {
        (None, None) => return Ok(None),
        (Some(chain), Some(key)) => (
            chain.context("cannot read the kubeconfig's client-certificate")?,
            key.context("cannot read the kubeconfig's client-key")?,
        ),
        _ => anyhow::bail!("the kubeconfig's user needs both client-certificate and client-key, or neither"),
    };
    // The parser's own errors quote the text.
    let chain = CertificateDer::pem_slice_iter(&chain).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain.filter(|chain| !chain.is_empty());
    let chain = chain.context("the kubeconfig's client-certificate is not a certificate in PEM")?;
    let key = PrivateKeyDer::from_pem_slice(&key).ok().and_then(|key| any_supported_type(&key).ok());
    let key =
        key.context("the kubeconfig's client-key is not an unencrypted RSA, ECDSA or Ed25519 key in PEM")?;
    let pair = CertifiedKey::new(chain, key);
    anyhow::ensure!(
        pair.keys_match() != Err(InconsistentKeys(KeyMismatch)),
        "the kubeconfig's client-key does not belong to its client-certificate"
    );
    Ok(Some(pair))
}

fn read(base64: Option<&str>, file: Option<&str>) -> Option<anyhow::Result<Vec<u8>>> {
    let decode = |text: &str| BASE64_STANDARD.decode(String::from_iter(text.split_whitespace()));
    let inline =
        base64.filter(|text| !text.is_empty()).map(|text| decode(text).ok().context("it is not base64"));
    // The file is not named, because a common slip is to paste the key itself there.
    inline.or_else(|| file.filter(|name| !name.is_empty()).map(|file| Ok(std::fs::read(file)?)))
}

/// kube's own messages quote a plugin's standard output, which holds the credential.
pub fn explain(error: AuthError, plugin: Option<&ExecConfig>) -> anyhow::Error {
    let program = plugin.and_then(|plugin| plugin.command.as_deref()).unwrap_or_default();
    let why = match error {
        AuthError::AuthExecStart(error) => {
            let hint = plugin.and_then(|plugin| plugin.install_hint.as_deref());
            format!("{program} cannot be run: {error}\n{}", hint.unwrap_or("Install it, or put it on PATH."))
        }
        AuthError::AuthExecRun { cmd, out } => {
            format!("{cmd} failed with {}\n{}", out.status, String::from_utf8_lossy(&out.stderr))
        }
        AuthError::AuthExecParse(_) => format!("{program} printed something other than an ExecCredential"),
        other => return other.into(),
    };
    anyhow!("the kubeconfig's credential plugin {}", why.trim_end())
}

/// The parser's own message quotes the lines around a typo, which may hold a token.
pub fn without_credentials(error: KubeconfigError) -> anyhow::Error {
    match error {
        KubeconfigError::Parse(error) => anyhow!("the kubeconfig is not valid: {}", error.without_snippet()),
        other => other.into(),
    }
}
