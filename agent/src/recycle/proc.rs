//! Reads the files of /proc.

use std::fs::File;
use std::io::{self, Read};

/// A file of /proc. It claims to be empty, so `fs::read` would begin with reads too small for a line.
pub fn read_proc(path: &str) -> io::Result<String> {
    let mut bytes = Vec::with_capacity(8192);
    File::open(path)?.take(u64::MAX).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// The value on the line that begins with `name`.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}
