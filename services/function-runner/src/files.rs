//! Reads a text file as editors and shells save one.

use std::io::{Error, ErrorKind};
use std::path::Path;

/// UTF-8, or the UTF-16 that Windows PowerShell's `>` writes. The result has no byte order mark.
pub fn read_text(path: &Path) -> std::io::Result<String> {
    let bytes = std::fs::read(path)?;
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        String::from_utf16(&Vec::from_iter(pairs.iter().copied().map(unit))).ok().filter(|_| rest.is_empty())
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    let text = text.ok_or_else(|| Error::new(ErrorKind::InvalidData, "it is not text in UTF-8 or UTF-16"))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}
