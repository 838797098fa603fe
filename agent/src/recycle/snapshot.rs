//! All that can be seen of the files under some mount points. It serves both to restore them and to compare them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::buffer::{SpareCapacity, spare_capacity};
use rustix::fs::{self, Access, AtFlags, CWD, FileType, IFlags, OFlags, Stat, Timespec};
use rustix::io::Errno;
use rustix::process::{Gid, Uid, getegid, geteuid, getgroups};

use super::folder::{for_each_name, open};
use super::verdict::Verdict;

const MAX_BYTES: u64 = 32 << 20;
const MAX_ENTRIES: usize = 10_000;
const MAX_DEPTH: usize = 64;

pub struct Snapshot {
    pub roots: Vec<(PathBuf, Entry)>,
    mount_points: BTreeSet<PathBuf>,
}

#[derive(PartialEq)]
pub struct Entry {
    pub mode: u32,
    pub user: u32,
    pub group: u32,
    pub times: Times,
    pub attributes: Attributes,
    /// Those of `chattr`.
    flags: Option<IFlags>,
    /// `None` for what a reset removes and makes anew, which leaves nothing of the old inode to think about.
    pub kept: Option<Kept>,
    pub content: Content,
}

pub type Attributes = BTreeMap<OsString, Vec<u8>>;

/// What the agent may do with an entry's times, and so what a lease may do with the entry.
#[derive(PartialEq)]
pub enum Times {
    /// It is the user's own. A link has no time of access here, since to read it sets that.
    Any { accessed: Option<Timespec>, modified: Timespec },
    /// It is another's, which the user may write to.
    OnlyNow,
    /// It is another's. Whatever is done to it all the same, such as a rename, moves this time.
    None { changed: Timespec },
}

/// An inode that cannot be made anew: a mount point, another user's or group's, one with several names, or a folder of such.
#[derive(PartialEq)]
pub struct Kept {
    pub inode: u64,
    links: u64,
    /// On ext4, a folder that has grown never shrinks.
    size: i64,
    blocks: i64,
}

#[derive(PartialEq)]
pub enum Content {
    /// A mount point within it is `None`.
    Folder(BTreeMap<OsString, Option<Entry>>),
    File(Vec<u8>),
    Link(CString),
    /// A device, a FIFO, a socket, or what the user cannot change.
    Unread,
}

impl Snapshot {
    pub fn take(roots: Vec<PathBuf>, mount_points: BTreeSet<PathBuf>) -> Verdict<Snapshot> {
        let mut reader = Reader::new(&mount_points);
        let roots = roots.into_iter().map(|root| reader.root(&root).map(|entry| (root, entry)));
        let roots = roots.collect::<io::Result<_>>().map_err(|error| match error.kind() {
            io::ErrorKind::QuotaExceeded => {
                "the writable folders start with over 32 MiB, 10,000 entries or 64 levels"
            }
            _ => "the writable folders start with something that cannot be read",
        })?;
        Ok(Snapshot { roots, mount_points })
    }

    pub fn compare(&self) -> io::Result<()> {
        let mut reader = Reader::new(&self.mount_points);
        let same = |(root, entry): &(PathBuf, Entry)| {
            if reader.root(root)? == *entry { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
        };
        self.roots.iter().try_for_each(same)
    }

    pub fn is_beyond_change(&self) -> bool {
        self.roots.iter().all(|(_, entry)| entry.is_beyond_change())
    }
}

impl Entry {
    fn is_beyond_change(&self) -> bool {
        matches!(self.times, Times::None { .. })
            && match &self.content {
                Content::Folder(entries) => entries.values().flatten().all(Entry::is_beyond_change),
                _ => true,
            }
    }
}

struct Reader<'a> {
    mount_points: &'a BTreeSet<PathBuf>,
    user: Uid,
    /// Those that the user can give a file.
    groups: Vec<Gid>,
    bytes: u64,
    entries: usize,
}

impl<'a> Reader<'a> {
    fn new(mount_points: &'a BTreeSet<PathBuf>) -> Self {
        let groups = getgroups().unwrap_or_default().into_iter().chain([getegid()]).collect();
        Reader { mount_points, user: geteuid(), groups, bytes: 0, entries: 0 }
    }

    fn root(&mut self, path: &Path) -> io::Result<Entry> {
        self.entry(CWD, path.as_ref(), path, 0, false)
    }

    fn entry(
        &mut self,
        parent: BorrowedFd,
        name: &OsStr,
        path: &Path,
        depth: usize,
        is_removable: bool,
    ) -> io::Result<Entry> {
        self.entries += 1;
        within_limit(self.entries <= MAX_ENTRIES && depth <= MAX_DEPTH)?;
        let stat = fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let kind = FileType::from_raw_mode(stat.st_mode);
        let may = |access| fs::accessat(parent, name, access, AtFlags::empty()).is_ok();
        let is_own = stat.st_uid == self.user.as_raw();
        let can_change = is_own || (kind != FileType::Symlink && may(Access::WRITE_OK));
        // Reading another's entry sets its time of access as a lease's reading would have, and so hides that.
        let open = || open(parent, name, if is_own { OFlags::NOATIME } else { OFlags::empty() });
        let (content, opened) = match kind {
            FileType::Directory if can_change || may(Access::EXEC_OK) => {
                let folder = open()?;
                (self.folder(folder.as_fd(), path, depth, can_change)?, Some(folder))
            }
            FileType::RegularFile if can_change => {
                self.bytes = self.bytes.saturating_add(stat.st_size.cast_unsigned());
                within_limit(self.bytes <= MAX_BYTES)?;
                let (mut file, mut bytes) = (File::from(open()?), Vec::new());
                file.read_to_end(&mut bytes)?;
                (Content::File(bytes), Some(file.into()))
            }
            FileType::RegularFile => {
                let _ = open().and_then(|file| rustix::io::read(file, &mut [0]));
                (Content::Unread, None)
            }
            FileType::Symlink => (Content::Link(fs::readlinkat(parent, name, Vec::new())?), None),
            _ => (Content::Unread, None),
        };
        let can_be_made = match &content {
            Content::Folder(entries) => {
                entries.values().all(|entry| entry.as_ref().is_some_and(|it| it.kept.is_none()))
            }
            Content::File(_) | Content::Link(_) => stat.st_nlink == 1,
            Content::Unread => false,
        };
        let is_in_group = self.groups.contains(&Gid::from_raw(stat.st_gid));
        Ok(Entry {
            mode: stat.st_mode,
            user: stat.st_uid,
            group: stat.st_gid,
            times: times(&stat, is_own, can_change),
            attributes: opened.as_ref().map(attributes).transpose()?.unwrap_or_default(),
            flags: opened.and_then(|opened| fs::ioctl_getflags(opened).ok()).map(|flags| flags & SETTABLE),
            kept: (!(is_own && is_in_group && is_removable && can_be_made)).then(|| kept(&stat)),
            content,
        })
    }

    fn folder(
        &mut self,
        folder: BorrowedFd,
        path: &Path,
        depth: usize,
        can_change: bool,
    ) -> io::Result<Content> {
        let mut entries = BTreeMap::new();
        for_each_name(folder, |name| {
            let path = path.join(name);
            let is_here = !self.mount_points.contains(&path);
            let entry =
                is_here.then(|| self.entry(folder, name, &path, depth + 1, can_change)).transpose()?;
            entries.insert(name.into(), entry);
            Ok(())
        })?;
        Ok(Content::Folder(entries))
    }
}

/// All but those by which a filesystem says how it has stored a folder or a file: indexed, in extents, or inline.
const SETTABLE: IFlags = IFlags::from_bits_retain(!(0x1000 | 0x8_0000 | 0x1000_0000));

fn within_limit(is_within: bool) -> io::Result<()> {
    if is_within { Ok(()) } else { Err(io::ErrorKind::QuotaExceeded.into()) }
}

fn times(stat: &Stat, is_own: bool, can_change: bool) -> Times {
    let time = |tv_sec, nanoseconds| Timespec { tv_sec, tv_nsec: nanoseconds as _ };
    if is_own {
        let is_link = FileType::from_raw_mode(stat.st_mode) == FileType::Symlink;
        let accessed = (!is_link).then(|| time(stat.st_atime, stat.st_atime_nsec));
        Times::Any { accessed, modified: time(stat.st_mtime, stat.st_mtime_nsec) }
    } else if can_change {
        Times::OnlyNow
    } else {
        Times::None { changed: time(stat.st_ctime, stat.st_ctime_nsec) }
    }
}

#[allow(clippy::useless_conversion, reason = "the count of links is narrower on ARM")]
fn kept(stat: &Stat) -> Kept {
    Kept { inode: stat.st_ino, links: stat.st_nlink.into(), size: stat.st_size, blocks: stat.st_blocks }
}

/// The extended attributes, among which are the ACLs.
pub fn attributes(opened: &OwnedFd) -> io::Result<Attributes> {
    let names = match whole(|buffer| fs::flistxattr(opened, buffer)) {
        Err(Errno::NOTSUP) => Vec::new(),
        names => names?,
    };
    let names = names.split(|byte| *byte == 0).filter(|name| !name.is_empty()).map(OsStr::from_bytes);
    names.map(|name| Ok((name.into(), whole(|buffer| fs::fgetxattr(opened, name, buffer))?))).collect()
}

/// Linux gives at most 64 KiB of names, or of one value.
fn whole(read: impl Fn(SpareCapacity<u8>) -> rustix::io::Result<usize>) -> rustix::io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(64 << 10);
    read(spare_capacity(&mut bytes))?;
    bytes.shrink_to_fit();
    Ok(bytes)
}
