//! A refusal, in the form that E2B's SDKs read.

use http::StatusCode;
use warmpod_client::Reason;
use warmpod_model::clip;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub status: StatusCode,
    pub message: String,
    /// Unless it is told not to, the SDK repeats a call after 429, 502, 503 and 504.
    pub should_retry: bool,
}

impl Error {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Error {
        Error { status, message: message.into(), should_retry: false }
    }

    pub fn invalid(message: impl Into<String>) -> Error {
        Error::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unauthenticated(message: impl Into<String>) -> Error {
        Error::new(StatusCode::UNAUTHORIZED, message)
    }

    pub fn unsupported(what: impl std::fmt::Display) -> Error {
        Error::new(StatusCode::NOT_IMPLEMENTED, format!("warmpod does not support {what}"))
    }

    /// The same for one that has ended, that is somebody else's, or that never was. The SDK looks for these words.
    pub fn no_sandbox(id: &str) -> Error {
        Error::new(StatusCode::NOT_FOUND, format!("sandbox {} was not found", clip(id, 80)))
    }

    /// The same, for a call that is meant for the sandbox itself. There 404 would stand for a file.
    pub fn not_running(id: &str) -> Error {
        Error { status: StatusCode::BAD_GATEWAY, ..Error::no_sandbox(id) }
    }

    /// Of a call on one sandbox's lease.
    pub fn of_sandbox(id: &str, error: impl Into<warmpod_client::Error>) -> Error {
        let error = error.into();
        match error.reason {
            Reason::LeaseNotFound | Reason::LeaseEnded => Error::no_sandbox(id),
            _ => error.into(),
        }
    }

    /// Of a call that may come from anybody. The message could name a pod, or the lease API's address.
    pub fn for_strangers(error: impl Into<warmpod_client::Error>) -> Error {
        let error = error.into();
        let message = format!("the sandbox cannot be reached ({})", error.reason.as_str());
        Error { message, ..error.into() }
    }
}

impl From<warmpod_client::Error> for Error {
    fn from(error: warmpod_client::Error) -> Error {
        // The caller must not take a refusal of the adapter's token for one of its key.
        if matches!(error.reason, Reason::Unauthenticated | Reason::Forbidden) {
            let message = format!("the lease API refused the E2B adapter: {error}");
            return Error::new(StatusCode::INTERNAL_SERVER_ERROR, message);
        }
        let status = StatusCode::from_u16(error.reason.http_status()).unwrap_or(StatusCode::BAD_GATEWAY);
        // A create that found no pod has already waited for one.
        Error { status, message: error.to_string(), should_retry: error.reason.is_passing() }
    }
}
