//! Why a call has no response.

use tonic::{Code, Status};
use warmpod_client::Reason;

/// Tells the proxy's own failures from the lease API's refusals. Each has a sentence that names the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// For one of the lease API's reasons. When the deadline passes without a pod, this says why there was none.
    Refused(warmpod_client::Error),
    NotShared(String),
    Deadline(String),
    /// The pod could not be reached, or broke off a call that could not be repeated.
    PodFailed(String),
    /// The agent found no server on the port.
    NotListening(String),
    /// Of the response.
    TooLarge(String),
}

impl Error {
    pub fn reason(&self) -> Reason {
        match self {
            Error::Refused(error) => error.reason,
            Error::NotShared(_) => Reason::PoolNotShared,
            Error::Deadline(_) => Reason::DeadlineExceeded,
            Error::PodFailed(_) | Error::NotListening(_) => Reason::PodFailed,
            Error::TooLarge(_) => Reason::ResponseTooLarge,
        }
    }

    pub fn code(&self) -> Code {
        self.reason().code()
    }

    pub fn message(&self) -> &str {
        match self {
            Error::Refused(warmpod_client::Error { message, .. })
            | Error::NotShared(message)
            | Error::Deadline(message)
            | Error::PodFailed(message)
            | Error::NotListening(message)
            | Error::TooLarge(message) => message,
        }
    }

    /// The caller must not take a refusal of the proxy's token for one of its own.
    pub(crate) fn of_own_call(error: warmpod_client::Error, action: &str) -> Error {
        match error.reason {
            Reason::Unauthenticated | Reason::Forbidden => {
                Reason::Internal.because(format!("the proxy may not {action}: {error}")).into()
            }
            _ => error.into(),
        }
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.message(), self.reason().as_str())
    }
}

impl std::error::Error for Error {}

impl From<warmpod_client::Error> for Error {
    fn from(error: warmpod_client::Error) -> Error {
        Error::Refused(error)
    }
}

impl From<Error> for warmpod_client::Error {
    fn from(error: Error) -> warmpod_client::Error {
        error.reason().because(error.message())
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Status {
        warmpod_client::Error::from(error).into()
    }
}
