//! Why a call to an agent failed.

use serde_json::Value;
use warmpod_client::Reason;
use warmpod_model::clip;

const MESSAGE_LIMIT: usize = 500;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("the pods of pool {pool} have no agent: give the pool `agent: {{}}`")]
    NoAgent { pool: String },
    /// The call was not made.
    #[error("{0}")]
    Invalid(String),
    #[error("cannot reach {address}: {cause}")]
    Unreachable { address: String, cause: String },
    /// The gateway's own refusal, a caller's token that cannot be read, or the end of a recycled pod's lease.
    #[error(transparent)]
    Warmpod(#[from] warmpod_client::Error),
    /// The agent's refusal, with a code of the Connect protocol, such as `not_found`.
    #[error("{message}")]
    Refused { code: String, message: String },
    /// The agent may have acted on the call.
    #[error("the call to the agent broke off: {0}")]
    Broken(String),
    #[error("the agent's reply cannot be used: {0}")]
    Malformed(String),
}

impl Error {
    /// Whether the agent refused with this code.
    pub fn is(&self, wanted: &str) -> bool {
        matches!(self, Error::Refused { code, .. } if code == wanted)
    }

    /// From `{code, message}`. The routes that are not RPCs have the HTTP status as their code.
    pub(crate) fn refusal(status: u16, body: &Value) -> Error {
        let code = body["code"].as_str().unwrap_or(match status {
            400 => "invalid_argument",
            401 => "unauthenticated",
            403 => "permission_denied",
            404 => "not_found",
            413 | 429 | 507 => "resource_exhausted",
            502..=504 => "unavailable",
            _ => "unknown",
        });
        let message = match body["message"].as_str() {
            Some(message) if !message.trim().is_empty() => clip(message, MESSAGE_LIMIT),
            _ => format!("the call was refused with {} (HTTP {status})", clip(code, 40)),
        };
        Error::Refused { code: clip(code, 40), message }
    }

    /// From a refusal in the lease API's form.
    pub(crate) fn of_gateway(body: &Value) -> Option<Error> {
        let (reason, message) = (body["error"]["reason"].as_str()?, body["error"]["message"].as_str()?);
        Some(Reason::named(reason).because(clip(message, MESSAGE_LIMIT)).into())
    }

    pub(crate) fn malformed(why: impl ToString) -> Error {
        Error::Malformed(clip(&why.to_string(), MESSAGE_LIMIT))
    }

    pub(crate) fn broken(error: reqwest::Error) -> Error {
        Error::Broken(root_cause(&error))
    }
}

/// The layers above it only say that a request failed, and give its URL.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().unwrap_or(error).to_string()
}
