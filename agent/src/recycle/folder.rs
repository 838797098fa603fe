//! Lists and opens what is in a folder, whatever a lease has made of it.

use std::ffi::OsStr;
use std::io::Result;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{self, Mode, OFlags, RawDir};

/// Reads from where the folder's descriptor stands.
pub fn for_each_name(folder: BorrowedFd, mut each: impl FnMut(&OsStr) -> Result<()>) -> Result<()> {
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut entries = RawDir::new(folder, &mut buffer);
    while let Some(entry) = entries.next() {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => each(OsStr::from_bytes(name))?,
        }
    }
    Ok(())
}

/// It never follows a link, nor waits for a FIFO's other end.
pub fn open(parent: BorrowedFd, name: &OsStr, flags: OFlags) -> rustix::io::Result<OwnedFd> {
    fs::openat(
        parent,
        name,
        flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::RUSR | Mode::WUSR,
    )
}
