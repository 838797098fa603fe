//! The agent's lines in the container's log.

use std::io::Write;

/// `eprintln!` would panic if the template's command, which shares the stream, had made it non-blocking and filled it.
pub fn log(line: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("warmpod-agent: {line}\n").as_bytes());
}
