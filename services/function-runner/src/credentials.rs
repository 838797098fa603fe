//! The mounted dockerconfigjson and CA. No error quotes either file.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use serde_json::Value;

use crate::args::RegistryArgs;
use crate::files::read_text;
use crate::image::Image;

pub struct Credentials {
    /// For the pods' pull secret.
    pub text: String,
    /// By registry, or by path in one.
    logins: Vec<(String, Login)>,
}

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
}

impl Login {
    /// As the value of an Authorization header.
    pub fn basic(&self) -> String {
        format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", self.user, self.password)))
    }
}

impl Credentials {
    /// `None` unless private registries are enabled.
    pub fn read(args: &RegistryArgs) -> Result<Option<Credentials>, String> {
        let path = &args.registry_auth_secret_path;
        let read = || read_text(path).map_err(|error| error.to_string()).and_then(Credentials::parse);
        let credentials = args.enable_private_registries.then(read).transpose();
        credentials.map_err(|why| format!("cannot use the registry credentials in {}: {why}", path.display()))
    }

    pub fn parse(text: String) -> Result<Credentials, String> {
        let file: Value = serde_json::from_str(&text).map_err(|error| format!("it is not JSON: {error}"))?;
        let entries = file["auths"].as_object().ok_or("it has no \"auths\", as a dockerconfigjson has")?;
        let mut logins = Vec::new();
        for (key, entry) in entries {
            let scope = scope(key);
            let login = login(entry).map_err(|why| format!("the entry for {scope} {why}"))?;
            logins.extend(login.map(|login| (scope, login)));
        }
        Ok(Credentials { text, logins })
    }

    /// The most specific entry, so the one that a kubelet tries first.
    pub fn login(&self, image: &Image) -> Option<Login> {
        let repository = image.repository();
        let fitting = self.logins.iter().filter(|(scope, _)| fits(scope, &repository));
        let best = fitting.max_by_key(|(scope, _)| (!scope.starts_with('*'), scope.len()));
        best.map(|(_, login)| login.clone())
    }
}

/// `https://index.docker.io/v1/` is `docker.io`.
fn scope(key: &str) -> String {
    let key = key.trim().to_lowercase();
    let key = key.rsplit("://").next().unwrap_or_default().trim_end_matches('/');
    let mut parts = Vec::from_iter(key.split('/'));
    if matches!(parts.get(1), Some(&("v1" | "v2"))) {
        parts.remove(1);
    }
    if matches!(parts[0], "index.docker.io" | "registry-1.docker.io") {
        parts[0] = "docker.io";
    }
    parts.join("/")
}

fn fits(scope: &str, repository: &str) -> bool {
    let (scope, repository) = match scope.strip_prefix("*.") {
        Some(domain) => match repository.split_once('.') {
            Some((label, rest)) if !label.contains('/') => (domain, rest),
            _ => return false,
        },
        None => (scope, repository),
    };
    repository.strip_prefix(scope).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn login(entry: &Value) -> Result<Option<Login>, &'static str> {
    let field = |name: &str| entry[name].as_str().filter(|value| !value.is_empty());
    if let Some(auth) = field("auth") {
        // The `base64` command wraps its lines.
        let packed = auth.replace(|c: char| c.is_whitespace() || c == '=', "");
        let pair = BASE64_STANDARD_NO_PAD.decode(packed).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let (user, password) = pair
            .as_deref()
            .and_then(|pair| pair.split_once(':'))
            .ok_or("has an \"auth\" that is not USER:PASSWORD in base64")?;
        return Ok(Some(Login { user: user.into(), password: password.into() }));
    }
    let pair = field("username").zip(field("password"));
    Ok(pair.map(|(user, password)| Login { user: user.into(), password: password.into() }))
}

/// The PEM text of the CAs to trust beside the system's, if that is enabled.
pub fn read_authorities(args: &RegistryArgs) -> Result<Option<String>, String> {
    let folder = &args.tls_secret_path;
    let read = || match read_text(&folder.join("ca.crt")).or_else(|_| read_text(&folder.join("ca.pem"))) {
        Ok(text) if text.contains("-----BEGIN CERTIFICATE-----") => Ok(text),
        Ok(_) => Err(format!("the CA in {} is not a PEM certificate", folder.display())),
        Err(error) => Err(format!("cannot read ca.crt or ca.pem in {}: {error}", folder.display())),
    };
    args.enable_private_registries_tls.then(read).transpose()
}
