//! Finds what a path names, one name at a time.
//!
//! The kernel lets the agent open its own `/proc/self/mem`, `environ` and `fd/*`, which it refuses to the sandbox's
//! code. That code could plant a link to one of them where the holder will read or write. So the kernel never follows
//! a link for us: we read each link's text, and never enter a process's folder under `/proc`. `openat2` would not do,
//! because it cannot refuse `mem`, and gVisor lacks it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Error, ErrorKind, Result};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

use super::fault::invalid;

/// These two are the kernel's own limits.
const MAX_LINKS: usize = 40;
pub const MAX_PATH_BYTES: usize = 4096;

pub const FOLDER_MODE: u32 = 0o755;

/// A name in an open folder. There may be nothing of that name yet.
pub struct Place {
    pub folder: OwnedFd,
    pub name: OsString,
    /// It has no links in it, but for the last name.
    pub real_path: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LastLink {
    Follow,
    Keep,
}

impl Place {
    pub fn find(path: &Path, last_link: LastLink) -> Result<Self> {
        Self::walk(path, last_link, false)
    }

    /// Makes the folders above it.
    pub fn prepare(path: &Path, last_link: LastLink) -> Result<Self> {
        Self::walk(path, last_link, true)
    }

    fn walk(path: &Path, last_link: LastLink, make_folders: bool) -> Result<Self> {
        let mut folder = enter(fs::CWD, "/".as_ref())?;
        let mut real_path = PathBuf::from("/");
        let mut ahead: Vec<OsString> = steps(path).rev().collect();
        let mut links = 0;
        while let Some(name) = ahead.pop() {
            if name == "/" || name == ".." {
                folder = enter(&folder, &name)?;
                if name == "/" {
                    real_path = "/".into();
                } else {
                    real_path.pop();
                }
                continue;
            }
            refuse_process_folder(&folder, &name)?;
            let is_last = ahead.is_empty();
            if !is_last || last_link == LastLink::Follow {
                match fs::readlinkat(&folder, &name, Vec::new()) {
                    Ok(_) if links == MAX_LINKS => return Err(invalid("it leads through too many links")),
                    Ok(target) => {
                        links += 1;
                        ahead.extend(steps(Path::new(OsStr::from_bytes(target.as_bytes()))).rev());
                        continue;
                    }
                    Err(Errno::NOENT) if make_folders && !is_last => {
                        match fs::mkdirat(&folder, &name, Mode::from(FOLDER_MODE)) {
                            Ok(()) | Err(Errno::EXIST) => {}
                            Err(error) => return Err(error.into()),
                        }
                    }
                    Err(Errno::INVAL | Errno::NOENT) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            real_path.push(&name);
            if real_path.as_os_str().len() >= MAX_PATH_BYTES {
                return Err(Errno::NAMETOOLONG.into());
            }
            if is_last {
                return Ok(Self { folder, name, real_path });
            }
            folder = enter(&folder, &name)?;
        }
        Ok(Self { folder, name: ".".into(), real_path })
    }

    pub fn stat(&self) -> Result<Stat> {
        Ok(fs::statat(&self.folder, &self.name, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    /// Opens a regular file, and nothing else: a FIFO would block, and to open a device can have effects.
    pub fn open_file(&self, access: OFlags) -> Result<File> {
        require_file(&self.stat()?)?;
        let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = fs::openat(&self.folder, &self.name, flags, Mode::empty())?;
        // The name may have been given to something else meanwhile.
        require_file(&fs::fstat(&file)?)?;
        Ok(file.into())
    }

    /// Opens it as a folder whose names can be read.
    pub fn open_folder(&self) -> Result<OwnedFd> {
        open_folder(&self.folder, &self.name)
    }
}

pub fn open_folder(parent: impl AsFd, name: &OsStr) -> Result<OwnedFd> {
    refuse_process_folder(&parent, name)?;
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(fs::openat(parent, name, flags, Mode::empty())?)
}

pub fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub fn require_file(stat: &Stat) -> Result<()> {
    match kind(stat) {
        FileType::RegularFile => Ok(()),
        FileType::Directory => Err(invalid("it is a directory")),
        _ => Err(invalid("it is not a regular file")),
    }
}

fn steps(path: &Path) -> impl DoubleEndedIterator<Item = OsString> {
    path.components().filter(|step| *step != Component::CurDir).map(|step| step.as_os_str().to_owned())
}

fn enter(folder: impl AsFd, name: &OsStr) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(fs::openat(folder, name, flags, Mode::empty())?)
}

/// Every process is refused, because each of the agent's threads has a folder under a number of its own.
fn refuse_process_folder(folder: impl AsFd, name: &OsStr) -> Result<()> {
    if name.as_bytes().iter().all(u8::is_ascii_digit) && fs::fstatfs(folder)?.f_type == fs::PROC_SUPER_MAGIC {
        let message = "it leads into a process's folder under /proc, which only a command may use";
        return Err(Error::new(ErrorKind::PermissionDenied, message));
    }
    Ok(())
}
