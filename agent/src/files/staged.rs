//! A file that is written under another name, and takes its own only when it is whole.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Result, Seek};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{self, AtFlags, FallocateFlags, FileType, Gid, Mode, OFlags, Stat, Uid};
use rustix::io::Errno;

use super::fault::invalid;
use super::metadata::{self, Metadata};
use super::place::{LastLink, Place, kind, require_file};

const PREFIX: &str = ".warmpod-upload-";
const REPLACES: &str = ".replaces";
const FILE_MODE: u32 = 0o644;

/// Watchers leave these names out.
pub fn is_staged(name: &OsStr) -> bool {
    name.as_bytes().starts_with(PREFIX.as_bytes())
}

/// To a watcher, the file that this one becomes is not new.
pub fn is_replacement(name: &OsStr) -> bool {
    is_staged(name) && name.as_bytes().ends_with(REPLACES.as_bytes())
}

/// A name that is removed when this is dropped, unless it was renamed.
struct Temporary {
    folder: OwnedFd,
    name: OsString,
}

impl Temporary {
    fn new(folder: &OwnedFd, replaces: bool) -> Result<Self> {
        // The time tells apart the agents that share a volume.
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let (thread, suffix) = (rustix::thread::gettid(), if replaces { REPLACES } else { "" });
        Ok(Self { folder: folder.try_clone()?, name: format!("{PREFIX}{time:x}-{thread}{suffix}").into() })
    }

    fn create_file(&self) -> rustix::io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(fs::openat(&self.folder, &self.name, flags, Mode::from(0o600))?.into())
    }

    fn rename(&self, to: &Place) -> rustix::io::Result<()> {
        fs::renameat(&self.folder, &self.name, &to.folder, &to.name)
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = fs::unlinkat(&self.folder, &self.name, AtFlags::empty());
    }
}

pub struct Staged {
    pub file: File,
    temporary: Temporary,
    place: Place,
    old: Option<Stat>,
}

impl Staged {
    pub fn begin(place: Place) -> Result<Self> {
        let old = match place.stat() {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            other => Some(other?),
        };
        if let Some(old) = &old {
            require_file(old)?;
            // A rename asks only for the right to change the folder. The owner could give itself the right to write.
            if old.st_uid != rustix::process::geteuid().as_raw() {
                place.open_file(OFlags::WRONLY)?;
            }
        }
        let mut temporary = Temporary::new(&place.folder, old.is_some())?;
        let file = match temporary.create_file() {
            // A file may be writable in a folder that is not.
            Err(Errno::ACCESS | Errno::ROFS) if old.is_some() => {
                temporary = Temporary::new(
                    &Place::find(&std::env::temp_dir().join("-"), LastLink::Keep)?.folder,
                    true,
                )?;
                temporary.create_file()?
            }
            other => other?,
        };
        Ok(Self { file, temporary, place, old })
    }

    /// With no `mode`, a file that was there keeps its own.
    pub fn commit(self, mode: Option<u32>, metadata: &Metadata) -> Result<()> {
        metadata::replace(&self.file, metadata)?;
        // As with any write, new content does not inherit the set-user-ID and set-group-ID bits.
        let final_mode = mode.or(self.old.map(|old| old.st_mode & 0o777)).unwrap_or(FILE_MODE);
        if self.old.is_some_and(|old| !self.can_stand_in_for(&old)) {
            return self.copy_in_place(mode, metadata);
        }
        match fs::fchmod(&self.file, Mode::from(final_mode)) {
            // Root without FOWNER can give a file away, and then cannot change it.
            Err(_) if self.old.is_some() => return self.copy_in_place(mode, metadata),
            // A volume such as an SMB share or a bucket gives every file the same mode.
            Err(Errno::PERM | Errno::NOTSUP | Errno::NOSYS) if mode.is_none() => {
                return Ok(self.temporary.rename(&self.place)?);
            }
            other => other?,
        }
        match self.temporary.rename(&self.place) {
            // The file is a mount point, or the user may not change its folder.
            Err(Errno::BUSY | Errno::XDEV | Errno::ACCESS | Errno::PERM | Errno::ROFS)
                if self.old.is_some() =>
            {
                return self.copy_in_place(mode, metadata);
            }
            other => other?,
        }
        // The kernel reported the mode and the content under the temporary name. Whoever watches the file, such as a
        // development server, must hear of both under its own.
        fs::fchmod(&self.file, Mode::from(final_mode))?;
        self.file.set_modified(SystemTime::now())
    }

    /// A new file must not part from the old one's other names, or lose its owner or its attributes.
    fn can_stand_in_for(&self, old: &Stat) -> bool {
        old.st_nlink == 1
            && !metadata::has_other_attributes(&self.place.real_path)
            && fs::fchown(&self.file, Some(Uid::from_raw(old.st_uid)), Some(Gid::from_raw(old.st_gid)))
                .is_ok()
    }

    /// The content is whole by now, and room is reserved first, so only a failing disk can leave a part.
    fn copy_in_place(mut self, mode: Option<u32>, metadata: &Metadata) -> Result<()> {
        let mut target = self.place.open_file(OFlags::WRONLY)?;
        let size = self.file.metadata()?.len();
        if let Err(error @ (Errno::NOSPC | Errno::DQUOT)) =
            fs::fallocate(&target, FallocateFlags::KEEP_SIZE, 0, size)
        {
            return Err(error.into());
        }
        if let Some(mode) = mode.filter(|mode| self.old.is_none_or(|old| old.st_mode & 0o7777 != *mode)) {
            fs::fchmod(&target, Mode::from(mode))?;
        }
        metadata::replace(&target, metadata)?;
        self.file.rewind()?;
        io::copy(&mut self.file, &mut target)?;
        target.set_len(size)
    }
}

/// Makes a symbolic link, in the place of any file or link that is there.
pub fn link(path: &Path, target: &str) -> Result<()> {
    let place = Place::prepare(path, LastLink::Keep)?;
    if place.stat().is_ok_and(|stat| kind(&stat) == FileType::Directory) {
        return Err(invalid("it is a directory"));
    }
    let temporary = Temporary::new(&place.folder, false)?;
    fs::symlinkat(target, &temporary.folder, &temporary.name)?;
    Ok(temporary.rename(&place)?)
}
