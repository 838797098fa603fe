//! Why a call is refused, and how the caller is told.

use std::io;

use hyper::StatusCode;
use rustix::io::Errno;
use serde_json::{Value, json};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The Connect protocol's codes, and two that only a plain route tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    InvalidArgument,
    Unauthenticated,
    PermissionDenied,
    NotFound,
    AlreadyExists,
    Aborted,
    FailedPrecondition,
    ResourceExhausted,
    DiskFull,
    DeadlineExceeded,
    Unimplemented,
    NothingListens,
    Internal,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { code: self, message: message.into() }
    }

    fn name_and_status(self) -> (&'static str, StatusCode) {
        match self {
            Code::InvalidArgument => ("invalid_argument", StatusCode::BAD_REQUEST),
            Code::Unauthenticated => ("unauthenticated", StatusCode::UNAUTHORIZED),
            Code::PermissionDenied => ("permission_denied", StatusCode::FORBIDDEN),
            Code::NotFound => ("not_found", StatusCode::NOT_FOUND),
            Code::AlreadyExists => ("already_exists", StatusCode::CONFLICT),
            Code::Aborted => ("aborted", StatusCode::CONFLICT),
            Code::FailedPrecondition => ("failed_precondition", StatusCode::BAD_REQUEST),
            Code::ResourceExhausted => ("resource_exhausted", StatusCode::TOO_MANY_REQUESTS),
            Code::DiskFull => ("resource_exhausted", StatusCode::INSUFFICIENT_STORAGE),
            Code::DeadlineExceeded => ("deadline_exceeded", StatusCode::GATEWAY_TIMEOUT),
            Code::Unimplemented => ("unimplemented", StatusCode::NOT_IMPLEMENTED),
            Code::NothingListens => ("unavailable", StatusCode::BAD_GATEWAY),
            Code::Internal => ("internal", StatusCode::INTERNAL_SERVER_ERROR),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub code: Code,
    pub message: String,
}

impl Error {
    /// `doing` is what failed, such as "cannot read /a".
    pub fn io(doing: impl std::fmt::Display, error: impl Into<io::Error>) -> Error {
        let error = error.into();
        let code = match Errno::from_io_error(&error) {
            Some(Errno::NOENT) => Code::NotFound,
            Some(Errno::EXIST) => Code::AlreadyExists,
            Some(Errno::ACCESS | Errno::PERM | Errno::ROFS) => Code::PermissionDenied,
            Some(Errno::NOSPC | Errno::DQUOT) => Code::DiskFull,
            Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE) => Code::ResourceExhausted,
            Some(Errno::ISDIR | Errno::NOTDIR | Errno::NOTEMPTY | Errno::LOOP) => Code::InvalidArgument,
            Some(Errno::INVAL | Errno::NAMETOOLONG | Errno::TOOBIG | Errno::NOEXEC) => Code::InvalidArgument,
            None if error.kind() == io::ErrorKind::InvalidInput => Code::InvalidArgument,
            _ => Code::Internal,
        };
        code.because(format!("{doing}: {error}"))
    }

    pub fn as_connect(&self) -> Value {
        json!({"code": self.code.name_and_status().0, "message": self.message})
    }

    /// For a route that is no RPC, whose code is its status.
    pub fn as_plain(&self) -> Value {
        json!({"code": self.status().as_u16(), "message": self.message})
    }

    pub fn status(&self) -> StatusCode {
        self.code.name_and_status().1
    }
}
