//! Removes a tree of any depth and any modes, in constant memory. No other process is alive meanwhile.

use std::ffi::OsStr;
use std::io::Result;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{self, AtFlags, Mode, OFlags, SeekFrom};
use rustix::io::Errno;

use super::folder::{for_each_name, open};

/// It never goes more than two levels down: a folder that is deeper is first moved up.
pub fn remove(parent: BorrowedFd, name: &OsStr) -> Result<()> {
    let Some(top) = remove_or_open(parent, name)? else { return Ok(()) };
    let mut moved = 0u64;
    loop {
        for_each_name(top.as_fd(), |name| {
            let Some(folder) = remove_or_open(top.as_fd(), name)? else { return Ok(()) };
            for_each_name(folder.as_fd(), |name| match remove_or_open(folder.as_fd(), name)? {
                Some(_) => move_up(folder.as_fd(), name, top.as_fd(), &mut moved),
                None => Ok(()),
            })?;
            Ok(fs::unlinkat(&top, name, AtFlags::REMOVEDIR)?)
        })?;
        match fs::unlinkat(parent, name, AtFlags::REMOVEDIR) {
            Err(Errno::NOTEMPTY) => fs::seek(&top, SeekFrom::Start(0))?,
            removed => return Ok(removed?),
        };
    }
}

/// Opens a folder that is not empty, and removes anything else.
fn remove_or_open(parent: BorrowedFd, name: &OsStr) -> Result<Option<OwnedFd>> {
    let removed = match fs::unlinkat(parent, name, AtFlags::empty()) {
        Err(Errno::ISDIR) => fs::unlinkat(parent, name, AtFlags::REMOVEDIR),
        removed => removed,
    };
    if removed != Err(Errno::NOTEMPTY) {
        return Ok(removed.map(|()| None)?);
    }
    fs::chmodat(parent, name, Mode::RWXU, AtFlags::empty())?;
    Ok(Some(open(parent, name, OFlags::DIRECTORY)?))
}

fn move_up(folder: BorrowedFd, name: &OsStr, top: BorrowedFd, moved: &mut u64) -> Result<()> {
    loop {
        *moved += 1;
        match fs::renameat_with(folder, name, top, moved.to_string(), fs::RenameFlags::NOREPLACE) {
            Err(Errno::EXIST) => {}
            renamed => return Ok(renamed?),
        }
    }
}
