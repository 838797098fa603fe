//! Errors of work on files, and what the caller is told of them.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::error::{Code, Error, Result};

pub fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, message.into())
}

/// One of the agent's own limits.
pub fn over_limit(message: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::FileTooLarge, message.into())
}

/// Nothing is at a path that leads through a file, either.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

pub trait Doing<T> {
    /// Says what failed, as in `cannot read '/a': Permission denied`.
    fn doing(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| {
            let kind = cause.kind();
            let mut error = Error::io(format_args!("cannot {verb} '{}'", path.display()), cause);
            error.code = match kind {
                ErrorKind::NotFound => Code::NotFound,
                ErrorKind::PermissionDenied => Code::PermissionDenied,
                // E2B's SDK takes `resource_exhausted` for a rate limit, but to try again would not help.
                ErrorKind::FileTooLarge | ErrorKind::ResourceBusy => Code::FailedPrecondition,
                _ => error.code,
            };
            error
        })
    }
}

/// For a call that only reads, a path through a file is one more that is not there.
pub fn absent_as_not_found(error: io::Error) -> io::Error {
    if is_absent(&error) { rustix::io::Errno::NOENT.into() } else { error }
}
