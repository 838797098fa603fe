//! Makes, moves and removes files and folders.

use std::ffi::OsStr;
use std::io::{self, Error, ErrorKind, Result};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::fault::{invalid, is_absent, over_limit};
use super::metadata;
use super::place::{FOLDER_MODE, LastLink, Place, kind, open_folder};
use super::staged::Staged;

/// Each level of a walk holds a descriptor and some stack.
pub const MAX_DEPTH: usize = 128;

pub fn too_deep() -> Error {
    over_limit(format!("its folders are more than {MAX_DEPTH} deep"))
}

/// Calls `each` with the names in a folder, in no order. A name's type may be unknown.
pub fn for_each_name(folder: impl AsFd, mut each: impl FnMut(&OsStr, FileType) -> Result<()>) -> Result<()> {
    for entry in Dir::new(folder.as_fd().try_clone_to_owned()?)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name != "." && name != ".." {
            each(name, entry.file_type())?;
        }
    }
    Ok(())
}

pub fn make_folder(path: &Path, mode: Option<u32>) -> Result<()> {
    let place = Place::prepare(path, LastLink::Follow)?;
    // With a mode to come, the folder is private until it has it.
    match fs::mkdirat(&place.folder, &place.name, Mode::from(mode.map_or(FOLDER_MODE, |_| 0o700))) {
        Err(Errno::EXIST) if kind(&place.stat()?) != FileType::Directory => {
            return Err(invalid("it exists, and is not a directory"));
        }
        other => other?,
    }
    if let Some(mode) = mode {
        fs::fchmod(place.open_folder()?, Mode::from(mode))?;
    }
    Ok(())
}

pub fn rename(source: &Path, destination: &Path) -> Result<()> {
    let from = Place::find(source, LastLink::Keep)?;
    let stat = from.stat()?;
    let to = Place::prepare(destination, LastLink::Keep)?;
    match fs::renameat(&from.folder, &from.name, &to.folder, &to.name) {
        // One volume is mounted twice. To copy the file and remove the source would remove the copy.
        Err(Errno::XDEV)
            if to.stat().is_ok_and(|to| (to.st_dev, to.st_ino) == (stat.st_dev, stat.st_ino)) =>
        {
            Ok(())
        }
        // In a pod, /tmp and the home are often different volumes.
        Err(Errno::XDEV) if kind(&stat) == FileType::RegularFile => {
            let mut file = from.open_file(OFlags::RDONLY)?;
            let mut staged = Staged::begin(to)?;
            io::copy(&mut file, &mut staged.file)?;
            staged.commit(Some(stat.st_mode & 0o777), &metadata::read(&from.real_path)?)?;
            Ok(fs::unlinkat(&from.folder, &from.name, AtFlags::empty())?)
        }
        Err(Errno::XDEV) => {
            Err(invalid("only a file can move between volumes or out of the image: run `mv`"))
        }
        other => Ok(other?),
    }
}

/// Removes a link and not what it leads to. To remove what is not there succeeds.
pub fn remove(path: &Path) -> Result<()> {
    let place = match Place::find(path, LastLink::Keep) {
        Err(error) if is_absent(&error) => return Ok(()),
        other => other?,
    };
    if place.name == "." {
        return Err(invalid("it is the root, or ends in '..'"));
    }
    remove_name(place.folder.as_fd(), &place.name, 0)
}

/// The standard library's `remove_dir_all` recurses without a limit, so a deep enough tree would overflow the stack.
fn remove_name(folder: BorrowedFd, name: &OsStr, depth: usize) -> Result<()> {
    let removed = (|| {
        if kind(&fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?) != FileType::Directory {
            return Ok(fs::unlinkat(folder, name, AtFlags::empty())?);
        }
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        // An empty folder can be removed without the right to read it.
        if fs::unlinkat(folder, name, AtFlags::REMOVEDIR).is_ok() {
            return Ok(());
        }
        let inner = open_folder(folder, name)?;
        for_each_name(&inner, |name, _| remove_name(inner.as_fd(), name, depth + 1))?;
        Ok(fs::unlinkat(folder, name, AtFlags::REMOVEDIR)?)
    })();
    removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
