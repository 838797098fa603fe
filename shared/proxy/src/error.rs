use std::collections::HashMap;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

/// Why a call has no response. Each has a sentence that names the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// For one of the lease API's reasons. When the deadline passes without a pod, this says why there was none.
    Refused(warmpod_client::Error),
    NotShared(String),
    Deadline(String),
    /// The pod could not be reached, or broke off a call that could not be repeated.
    PodFailed(String),
    /// Of the response.
    TooLarge(String),
}

impl Error {
    fn kind(&self) -> (&'static str, Code, u16) {
        match self {
            Error::Refused(error) => (error.reason.as_str(), error.reason.code(), error.reason.http_status()),
            Error::NotShared(_) => ("POOL_NOT_SHARED", Code::FailedPrecondition, 409),
            Error::Deadline(_) => ("DEADLINE_EXCEEDED", Code::DeadlineExceeded, 504),
            Error::PodFailed(_) => ("POD_FAILED", Code::Unavailable, 502),
            Error::TooLarge(_) => ("RESPONSE_TOO_LARGE", Code::ResourceExhausted, 502),
        }
    }

    /// A stable name, such as POOL_NOT_FOUND.
    pub fn reason(&self) -> &'static str {
        self.kind().0
    }

    pub fn code(&self) -> Code {
        self.kind().1
    }

    pub fn http_status(&self) -> u16 {
        self.kind().2
    }

    pub fn message(&self) -> &str {
        match self {
            Error::Refused(warmpod_client::Error { message, .. })
            | Error::NotShared(message)
            | Error::Deadline(message)
            | Error::PodFailed(message)
            | Error::TooLarge(message) => message,
        }
    }

    /// In the form of the lease API's refusals.
    pub fn json(&self) -> serde_json::Value {
        let code = match self {
            Error::Refused(error) => return error.json(),
            Error::NotShared(_) => "FAILED_PRECONDITION",
            Error::Deadline(_) => "DEADLINE_EXCEEDED",
            Error::PodFailed(_) => "UNAVAILABLE",
            Error::TooLarge(_) => "RESOURCE_EXHAUSTED",
        };
        serde_json::json!({"error": {"code": code, "reason": self.reason(), "message": self.message()}})
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.message(), self.reason())
    }
}

impl std::error::Error for Error {}

impl From<warmpod_client::Error> for Error {
    fn from(error: warmpod_client::Error) -> Error {
        Error::Refused(error)
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Status {
        if let Error::Refused(error) = error {
            return error.into();
        }
        let details = ErrorDetails::with_error_info(error.reason(), "warmpod.dev", HashMap::new());
        Status::with_error_details(error.code(), error.message(), details)
    }
}
