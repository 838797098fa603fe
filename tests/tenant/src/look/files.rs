//! Every file on every mount that is not read-only.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::fs::{self, File, Metadata};
use std::io::{Read, Result};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{YEAR_2000, shown};
use crate::pod;
use crate::sys::{self, c_path, call, nanoseconds};

/// A new pod has far fewer, so there is no need to see more.
const MOST_FILES: usize = 100;
/// Those that `chattr` can set. The file system keeps its own among the others.
const SETTABLE_FLAGS: libc::c_int = 0x0003_80ff;

pub fn look(lines: &mut Vec<String>, earlier: &Range<i128>) -> Result<()> {
    let mounts = pod::mounts()?;
    lines.extend(mounts.iter().map(|mount| format!("mount {:?}", mount.path)));
    let mut waiting: BTreeSet<PathBuf> =
        mounts.into_iter().filter(|mount| !mount.is_read_only).map(|mount| mount.path).collect();
    for _ in 0..MOST_FILES {
        let Some(path) = waiting.pop_first() else { break };
        lines.push(format!("file {path:?}: {}", describe(&path, earlier).unwrap_or_else(|e| e.to_string())));
        if fs::symlink_metadata(&path).is_ok_and(|metadata| metadata.is_dir()) {
            waiting.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
    Ok(())
}

fn describe(path: &Path, earlier: &Range<i128>) -> Result<String> {
    let metadata = fs::symlink_metadata(path)?;
    let (mode, user, group, links) = (metadata.mode(), metadata.uid(), metadata.gid(), metadata.nlink());
    let mut parts = vec![format!("mode {mode:o}, owner {user}:{group}, {links} links")];
    parts.push(format!("attributes {}", shown(attributes(&c_path(path)))));
    // The times of root's files cannot be put back, but only be set to the present.
    let is_own = user == unsafe { libc::getuid() };
    if is_own {
        parts.push(format!("modified at {}", nanoseconds(metadata.mtime(), metadata.mtime_nsec())));
    }
    parts.extend(telling_times(&metadata, earlier));
    if metadata.is_symlink() {
        parts.push(format!("to {}", shown(fs::read_link(path))));
    } else if metadata.is_dir() || metadata.is_file() {
        // Reading must not use up the one change of the time of access that `relatime` allows.
        let flags = libc::O_NONBLOCK | if is_own { libc::O_NOATIME } else { 0 };
        let file = File::options().read(true).custom_flags(flags).open(path);
        parts.push(shown(file.and_then(|file| inside(file, &metadata))));
    }
    Ok(parts.join(", "))
}

fn telling_times(metadata: &Metadata, earlier: &Range<i128>) -> impl Iterator<Item = String> {
    let times = [
        ("read", metadata.atime(), metadata.atime_nsec()),
        ("modified", metadata.mtime(), metadata.mtime_nsec()),
        ("changed", metadata.ctime(), metadata.ctime_nsec()),
    ];
    times.into_iter().filter_map(|(what, seconds, rest)| match seconds {
        ..YEAR_2000 => Some(format!("{what} at {seconds}")),
        // /dev/mqueue keeps whole seconds, so a reset's own time may fall back among the earlier lease's.
        _ if rest == 0 => None,
        _ => earlier.contains(&nanoseconds(seconds, rest)).then(|| format!("{what} by the earlier lease")),
    })
}

fn inside(file: File, metadata: &Metadata) -> Result<String> {
    let mut hint = 0_u64;
    let _ = call!(fcntl(file.as_raw_fd(), sys::F_GET_RW_HINT, &mut hint));
    let settings = format!("flags {:x}, hint {hint}", sys::flags(&file).unwrap_or(0) & SETTABLE_FLAGS);
    if metadata.is_dir() {
        return Ok(format!("{settings}, size {}", metadata.len()));
    }
    let mut start = Vec::new();
    file.take(64).read_to_end(&mut start)?;
    Ok(format!(
        "{settings}, {} bytes in {} blocks: {}",
        metadata.len(),
        metadata.blocks(),
        start.escape_ascii()
    ))
}

fn attributes(path: &CStr) -> Result<BTreeSet<String>> {
    let mut names = [0_u8; 1024];
    let length = call!(llistxattr(path.as_ptr(), names.as_mut_ptr().cast(), names.len()))?;
    let attribute = |name: &[u8]| {
        let (name, mut value) = (CString::new(name)?, [0_u8; 1024]);
        let length = call!(lgetxattr(path.as_ptr(), name.as_ptr(), value.as_mut_ptr().cast(), value.len()))?;
        Ok(format!("{}={}", name.to_string_lossy(), value[..length.cast_unsigned()].escape_ascii()))
    };
    let names = names[..length.cast_unsigned()].split(|byte| *byte == 0);
    names.filter(|name| !name.is_empty()).map(attribute).collect()
}
