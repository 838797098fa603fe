//! Makes files as a snapshot has them. No other process is alive meanwhile.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Result, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Timespec, Timestamps, UTIME_NOW, XattrFlags};

use super::folder::{for_each_name, open};
use super::snapshot::{self, Content, Entry, Snapshot, Times};
use super::verdict::Verdict;
use super::wipe;

const TIME_NOW: Timespec = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
pub const NOW: Timestamps = Timestamps { last_access: TIME_NOW, last_modification: TIME_NOW };

pub fn all(snapshot: &Snapshot) -> Verdict {
    let restored =
        snapshot.roots.iter().try_for_each(|(root, entry)| in_place(fs::CWD, root.as_ref(), entry));
    restored.map_err(|_| "a file or folder cannot be restored")
}

/// `name` is there, and is of the entry's kind.
fn in_place(parent: BorrowedFd, name: &OsStr, entry: &Entry) -> Result<()> {
    let (is_own, is_link) =
        (matches!(entry.times, Times::Any { .. }), matches!(entry.content, Content::Link(_)));
    let open_up =
        || if is_own && !is_link { fs::chmodat(parent, name, Mode::RWXU, AtFlags::empty()) } else { Ok(()) };
    open_up()?;
    match &entry.content {
        Content::Folder(entries) => {
            let folder = open(parent, name, OFlags::DIRECTORY)?;
            // First, since what is made in it inherits its ACL. An ACL also sets its mode.
            set_attributes(&folder, entry)?;
            open_up()?;
            if !matches!(entry.times, Times::None { .. }) {
                for_each_name(folder.as_fd(), |name| match entries.get(name) {
                    Some(None) => Ok(()),
                    Some(Some(entry)) if is_kept(folder.as_fd(), name, entry) => Ok(()),
                    _ => wipe::remove(folder.as_fd(), name),
                })?;
            }
            for (name, entry) in entries {
                let Some(entry) = entry else { continue };
                if entry.kept.is_none() {
                    make(folder.as_fd(), name, entry)?;
                }
                in_place(folder.as_fd(), name, entry)?;
            }
        }
        Content::File(bytes) => {
            let file = open(parent, name, OFlags::WRONLY | OFlags::TRUNC)?;
            File::from(file.try_clone()?).write_all(bytes)?;
            set_attributes(&file, entry)?;
        }
        Content::Link(_) | Content::Unread => {}
    }
    match entry.times {
        Times::Any { accessed, modified } => {
            if fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?.st_gid != entry.group {
                fs::chownat(parent, name, None, Some(Gid::from_raw(entry.group)), AtFlags::SYMLINK_NOFOLLOW)?;
            }
            if !is_link {
                fs::chmodat(parent, name, Mode::from_raw_mode(entry.mode), AtFlags::empty())?;
            }
            let times = Timestamps { last_access: accessed.unwrap_or(modified), last_modification: modified };
            Ok(fs::utimensat(parent, name, &times, AtFlags::SYMLINK_NOFOLLOW)?)
        }
        Times::OnlyNow => Ok(fs::utimensat(parent, name, &NOW, AtFlags::SYMLINK_NOFOLLOW)?),
        Times::None { .. } => Ok(()),
    }
}

/// A filesystem gives a removed inode's number to the next file, so the kind is compared too.
fn is_kept(folder: BorrowedFd, name: &OsStr, entry: &Entry) -> bool {
    let kind = FileType::from_raw_mode;
    entry.kept.as_ref().is_some_and(|kept| {
        fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
            .is_ok_and(|stat| (stat.st_ino, kind(stat.st_mode)) == (kept.inode, kind(entry.mode)))
    })
}

fn make(folder: BorrowedFd, name: &OsStr, entry: &Entry) -> rustix::io::Result<()> {
    match &entry.content {
        Content::Folder(_) => fs::mkdirat(folder, name, Mode::RWXU),
        Content::Link(target) => fs::symlinkat(target, folder, name),
        Content::File(_) | Content::Unread => open(folder, name, OFlags::CREATE | OFlags::EXCL).map(drop),
    }
}

fn set_attributes(opened: &OwnedFd, entry: &Entry) -> Result<()> {
    let now = snapshot::attributes(opened)?;
    for name in now.keys().filter(|name| !entry.attributes.contains_key(*name)) {
        fs::fremovexattr(opened, name)?;
    }
    for (name, value) in entry.attributes.iter().filter(|(name, value)| now.get(*name) != Some(value)) {
        fs::fsetxattr(opened, name, value, XattrFlags::empty())?;
    }
    Ok(())
}
