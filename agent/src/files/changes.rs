//! Turns what inotify says of a folder into a bounded queue of changes.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::io::{Error, ErrorKind, Result};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::fs::{self, AtFlags, FileType};
use rustix::io::Errno;
use serde::Serialize;

use super::fault::{absent_as_not_found, invalid, is_absent, over_limit};
use super::place::{LastLink, Place, kind};
use super::staged::{is_replacement, is_staged};
use super::tree::for_each_name;

/// For the changes that nobody has fetched, and again for the names of the folders that are watched.
const MAX_BYTES: usize = 4 << 20;
/// About what a name costs beyond its text.
const NAME_OVERHEAD: usize = 64;
/// Twice what the kernel queues by default. One pass thus sees all that came before it, and ends even in a flood.
const EVENTS_PER_PASS: usize = 32_768;
/// NFS, SMB, CIFS and SMB2. FUSE is not here, because it is the root under Kata Containers.
const NETWORK_FILE_SYSTEMS: [u32; 4] = [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42];

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Kind {
    #[serde(rename = "EVENT_TYPE_CREATE")]
    Create,
    #[serde(rename = "EVENT_TYPE_WRITE")]
    Write,
    #[serde(rename = "EVENT_TYPE_REMOVE")]
    Remove,
    /// The old name. The new one is a `Create`.
    #[serde(rename = "EVENT_TYPE_RENAME")]
    Rename,
    #[serde(rename = "EVENT_TYPE_CHMOD")]
    Chmod,
}

#[derive(PartialEq)]
pub struct Change {
    /// From the watched folder.
    pub name: PathBuf,
    pub kind: Kind,
}

pub struct Changes {
    pub inotify: OwnedFd,
    root: PathBuf,
    recursive: bool,
    /// Each watched folder's path from the root, by its watch descriptor.
    folders: HashMap<i32, PathBuf>,
    folder_bytes: usize,
    queue: VecDeque<Change>,
    queue_bytes: usize,
    /// The cookie of the rename by which an upload is taking an old file's place.
    replacement: Option<u32>,
}

impl Changes {
    pub fn watch(path: &Path, recursive: bool, allow_network_mounts: bool) -> Result<Self> {
        let place = Place::find(path, LastLink::Follow).map_err(absent_as_not_found)?;
        if kind(&place.stat()?) != FileType::Directory {
            return Err(invalid("it is not a directory"));
        }
        let file_system = fs::fstatfs(place.open_folder()?)?.f_type as u32;
        if NETWORK_FILE_SYSTEMS.contains(&file_system) && !allow_network_mounts {
            return Err(invalid(
                "it is a network mount, whose changes may go unseen: set `allowNetworkMounts`",
            ));
        }
        let inotify =
            inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).map_err(|error| match error {
                Errno::MFILE => {
                    over_limit("descriptors, or the node's fs.inotify.max_user_instances, are used up")
                }
                other => other.into(),
            })?;
        let mut changes = Self {
            inotify,
            root: place.real_path,
            recursive,
            folders: HashMap::new(),
            folder_bytes: 0,
            queue: VecDeque::new(),
            queue_bytes: 0,
            replacement: None,
        };
        changes.add_tree(PathBuf::new(), false)?;
        Ok(changes)
    }

    pub fn pop(&mut self) -> Option<Change> {
        let change = self.queue.pop_front()?;
        self.queue_bytes -= cost(&change.name);
        Some(change)
    }

    /// Queues what the kernel has, and says whether that was all. After an error, changes are missing.
    pub fn gather(&mut self) -> Result<bool> {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(self.inotify.try_clone()?, &mut buffer);
        let mut count = 0;
        while count < EVENTS_PER_PASS || !reader.is_buffer_empty() {
            let event = match reader.next() {
                Err(Errno::AGAIN) => return Ok(true),
                other => other?,
            };
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
            self.note(event.wd(), event.events(), event.cookie(), name)?;
            count += 1;
        }
        Ok(false)
    }

    fn note(&mut self, watch: i32, flags: ReadFlags, cookie: u32, name: Option<&OsStr>) -> Result<()> {
        if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
            return Err(over_limit("changes came faster than they could be read, and some are missing"));
        }
        let Some(folder) = self.folders.get(&watch) else { return Ok(()) };
        let Some(name) = name else {
            // What happens to an inner folder itself is reported by the folder above it.
            if folder.as_os_str().is_empty() && flags.intersects(ReadFlags::IGNORED | ReadFlags::MOVE_SELF) {
                return Err(Error::new(ErrorKind::NotFound, "it was removed or moved"));
            }
            if flags.contains(ReadFlags::IGNORED) {
                self.forget(watch);
            }
            return Ok(());
        };
        if is_staged(name) {
            if flags.contains(ReadFlags::MOVED_FROM) && is_replacement(name) {
                self.replacement = Some(cookie);
            }
            return Ok(());
        }
        let kind = match flags - ReadFlags::ISDIR {
            ReadFlags::MOVED_TO if self.replacement == Some(cookie) => return Ok(()),
            ReadFlags::CREATE | ReadFlags::MOVED_TO => Kind::Create,
            ReadFlags::MOVED_FROM => Kind::Rename,
            ReadFlags::DELETE => Kind::Remove,
            other if other.contains(ReadFlags::MODIFY) => Kind::Write,
            _ => Kind::Chmod,
        };
        let name = folder.join(name);
        self.push(name.clone(), kind)?;
        if self.recursive && flags.contains(ReadFlags::ISDIR) {
            match kind {
                Kind::Create => self.add_tree(name, true)?,
                Kind::Rename => self.remove_tree(&name),
                _ => {}
            }
        }
        Ok(())
    }

    /// Like the kernel, it takes a change that repeats the last one for the same.
    fn push(&mut self, name: PathBuf, kind: Kind) -> Result<()> {
        let change = Change { name, kind };
        if self.queue.back() != Some(&change) {
            if self.queue_bytes + cost(&change.name) > MAX_BYTES {
                return Err(over_limit("over 4 MiB of changes were not fetched, and later ones are missing"));
            }
            self.queue_bytes += cost(&change.name);
            self.queue.push_back(change);
        }
        Ok(())
    }

    /// A folder may be filled before its watch begins, so what `is_new` is reported with all that is in it.
    fn add_tree(&mut self, top: PathBuf, is_new: bool) -> Result<()> {
        self.reserve(&top)?;
        let mut waiting = vec![top];
        while let Some(folder) = waiting.pop() {
            self.folder_bytes -= cost(&folder);
            match self.add_folder(&folder, is_new, &mut waiting) {
                // It has gone already, or the user may not see into it.
                Err(error)
                    if !folder.as_os_str().is_empty()
                        && (is_absent(&error) || error.kind() == ErrorKind::PermissionDenied) => {}
                other => other?,
            }
        }
        Ok(())
    }

    fn add_folder(&mut self, folder: &Path, is_new: bool, waiting: &mut Vec<PathBuf>) -> Result<()> {
        let place = Place::find(&self.root.join(folder), LastLink::Keep)?;
        let opened = place.open_folder()?;
        let changes = WatchFlags::CREATE | WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::DELETE;
        let manner = WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW | WatchFlags::EXCL_UNLINK;
        let flags = changes | WatchFlags::MOVE | WatchFlags::MOVE_SELF | manner;
        let watch =
            inotify::add_watch(&self.inotify, &place.real_path, flags).map_err(|error| match error {
                Errno::NOSPC => over_limit("the node's fs.inotify.max_user_watches is used up"),
                other => other.into(),
            })?;
        self.forget(watch);
        self.reserve(folder)?;
        self.folders.insert(watch, folder.into());
        if !self.recursive {
            return Ok(());
        }
        for_each_name(&opened, |name, listed| {
            let is_plain = listed != FileType::Directory && listed != FileType::Unknown;
            if is_staged(name) || (is_plain && !is_new) {
                return Ok(());
            }
            let Ok(stat) = fs::statat(&opened, name, AtFlags::SYMLINK_NOFOLLOW) else { return Ok(()) };
            let name = folder.join(name);
            if is_new {
                self.push(name.clone(), Kind::Create)?;
            }
            match kind(&stat) {
                FileType::RegularFile if is_new && stat.st_size > 0 => self.push(name, Kind::Write),
                FileType::Directory => self.reserve(&name).map(|()| waiting.push(name)),
                _ => Ok(()),
            }
        })
    }

    fn remove_tree(&mut self, top: &Path) {
        let within = self.folders.iter().filter(|(_, folder)| folder.starts_with(top));
        for watch in within.map(|(watch, _)| *watch).collect::<Vec<_>>() {
            let _ = inotify::remove_watch(&self.inotify, watch);
            self.forget(watch);
        }
    }

    fn reserve(&mut self, folder: &Path) -> Result<()> {
        self.folder_bytes += cost(folder);
        if self.folder_bytes > MAX_BYTES {
            return Err(over_limit("it has too many folders, whose paths may take 4 MiB in all"));
        }
        Ok(())
    }

    fn forget(&mut self, watch: i32) {
        self.folder_bytes -= self.folders.remove(&watch).map_or(0, |folder| cost(&folder));
    }
}

fn cost(name: &Path) -> usize {
    name.as_os_str().len() + NAME_OVERHEAD
}
