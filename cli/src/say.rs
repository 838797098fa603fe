//! warmpod's own messages to its user, beside the output of a command.

use std::io::{IsTerminal, Write, stderr};

use crate::output::printable;

/// In one write, since the command shares standard error and would cut into the line.
pub fn say(text: &str) {
    // `exec -it` puts the terminal in raw mode, where a line feed does not return to the first column.
    let end = if stderr().is_terminal() { "\r\n" } else { "\n" };
    let _ = stderr().write_all(format!("warmpod: {}{end}", printable(text)).as_bytes());
}
