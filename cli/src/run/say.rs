//! `run`'s own messages to its user.

/// In one write, since the command shares standard error and would cut into the line.
pub fn say(text: &str) {
    let line = format!("warmpod: {text}\n");
    eprint!("{line}");
}
