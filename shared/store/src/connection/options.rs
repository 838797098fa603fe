//! Reads the database's URL, and the variables beside it, as libpq does.

use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use crate::{Error, Result};

pub(super) fn parse(url: &str) -> Result<PgConnectOptions> {
    if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
        return Err(Error::Setup("DATABASE_URL must start with postgres:// or postgresql://".into()));
    }
    let url = Url::parse(url).map_err(invalid)?;
    let mut options = PgConnectOptions::from_url(&url).map_err(invalid)?;
    // sqlx takes a misspelt mode for `prefer`, which verifies nothing.
    if let Some(mode) = variable("PGSSLMODE").filter(|_| parameter(&url, &["sslmode", "ssl-mode"]).is_none())
    {
        let mode =
            mode.trim().parse().map_err(|error| Error::Setup(format!("PGSSLMODE is not valid: {error}")))?;
        options = options.ssl_mode(mode);
    }
    // PgBouncer refuses this start-up parameter, and Postgres's own default loses no digits.
    let options = options.extra_float_digits(None).application_name("warmpod").disable_statement_logging();
    let named = parameter(&url, &["sslrootcert", "ssl-root-cert", "ssl-ca"]);
    Ok(match named.or_else(|| variable("PGSSLROOTCERT")).as_deref() {
        // Anybody can get a certificate from the system's roots, so only its name proves anything.
        Some("system") => options.ssl_root_cert_from_pem(Vec::new()).ssl_mode(PgSslMode::VerifyFull),
        Some("") | None => {
            let usual = std::env::home_dir().map(|home| home.join(".postgresql/root.crt"));
            match usual.filter(|path| path.exists()) {
                Some(path) => verifying(options.ssl_root_cert(path)),
                None => options,
            }
        }
        Some(_) => verifying(options),
    })
}

/// With a root certificate, `require` means `verify-ca`.
fn verifying(options: PgConnectOptions) -> PgConnectOptions {
    match options.get_ssl_mode() {
        PgSslMode::Require => options.ssl_mode(PgSslMode::VerifyCa),
        _ => options,
    }
}

fn parameter(url: &Url, names: &[&str]) -> Option<String> {
    url.query_pairs().filter(|(name, _)| names.contains(&&**name)).last().map(|(_, value)| value.into())
}

/// A blank one counts as unset, as all of warmpod's do.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn invalid(error: impl std::fmt::Display) -> Error {
    Error::Setup(format!("DATABASE_URL is not valid: {error}"))
}
