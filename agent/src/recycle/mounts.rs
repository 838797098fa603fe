//! The container's mounts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

#[derive(Debug, PartialEq)]
pub struct Mount {
    pub kind: String,
    pub is_writable: bool,
}

/// By their mount points, from the text of /proc/self/mountinfo. Of two at one point, the later hides the earlier.
pub fn parse(table: &str) -> Option<BTreeMap<PathBuf, Mount>> {
    let mount = |line: &str| {
        let (own, filesystem) = line.split_once(" - ")?;
        let mut words = own.split(' ').skip(4);
        let (point, options) = (unescape(words.next()?)?, words.next()?);
        let kind = filesystem.split(' ').next()?.into();
        Some((point, Mount { kind, is_writable: !options.split(',').any(|option| option == "ro") }))
    };
    table.lines().map(mount).collect()
}

/// The kernel writes a space as `\040`.
fn unescape(word: &str) -> Option<PathBuf> {
    let mut parts = word.split('\\');
    let mut bytes = Vec::from(parts.next()?);
    for part in parts {
        let (code, rest) = part.split_at_checked(3)?;
        bytes.push(u8::from_str_radix(code, 8).ok()?);
        bytes.extend(rest.bytes());
    }
    Some(OsString::from_vec(bytes).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_top_mount_of_a_point_counts_and_a_broken_table_is_refused() {
        let table = "1 0 0:1 / /my\\040work ro,relatime shared:1 - ext4 /dev/vda rw\n\
                     2 1 0:2 / /my\\040work rw,errors=remount-ro - tmpfs none rw\n";
        let top = Mount { kind: "tmpfs".into(), is_writable: true };
        assert_eq!(parse(table), Some([("/my work".into(), top)].into()));
        assert_eq!(parse("1 0 0:1 / /a\\0 rw - tmpfs none rw"), None);
    }
}
