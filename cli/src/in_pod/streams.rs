//! This process's standard streams, for bytes.

use std::io;
use std::os::fd::AsFd;

/// The stream without the standard library's lock, and without its buffer of lines.
pub fn unbuffered(stream: impl AsFd) -> io::Result<tokio::fs::File> {
    Ok(std::fs::File::from(stream.as_fd().try_clone_to_owned()?).into())
}
