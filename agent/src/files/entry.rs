//! What the caller is told of a file, and of all that is in a folder.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{ErrorKind, Result};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::{self, AtFlags, FileType, Stat};
use rustix::io::Errno;
use serde::Serialize;

use super::fault::{absent_as_not_found, invalid, is_absent, over_limit};
use super::metadata::{self, Metadata};
use super::place::{LastLink, Place, kind, open_folder};
use super::tree::{MAX_DEPTH, for_each_name, too_deep};
use crate::accounts::Accounts;

/// About 60,000 entries with paths of a usual length.
const MAX_LISTING_BYTES: usize = 16 << 20;
/// No entry is smaller, so a folder with too many names is refused before they are all read.
const LEAST_ENTRY_BYTES: usize = 128;
/// glibc maps a block of over 32 MiB by itself, and gives it back when it is freed. It would keep a smaller one, and
/// the idle agent with it. Only the pages that are written cost memory.
const OWN_MAPPING_BYTES: usize = 33 << 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    name: String,
    path: String,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    kind: Option<&'static str>,
    /// Protobuf's JSON writes a 64-bit number as text.
    size: String,
    mode: u32,
    permissions: String,
    owner: String,
    group: String,
    modified_time: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_symlink: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    symlink_target: Option<String>,
    /// What the link itself holds, which a copy of it needs. E2B has no such field.
    #[serde(skip_serializing_if = "Option::is_none")]
    symlink_text: Option<String>,
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    metadata: Metadata,
}

/// Makes entries. It lives for one call, so that it sees the accounts of that moment.
pub struct Describer {
    accounts: Accounts,
    names: HashMap<(u32, u32), (String, String)>,
}

impl Describer {
    pub fn new() -> Self {
        Self { accounts: Accounts::read(), names: HashMap::new() }
    }

    pub fn describe(&mut self, path: &Path) -> Result<Entry> {
        let place = Place::find(path, LastLink::Keep).map_err(absent_as_not_found)?;
        self.entry(path, &place.real_path, &place.stat()?)
    }

    /// A link has the type, the mode and the metadata of what it leads to.
    fn entry(&mut self, path: &Path, real_path: &Path, stat: &Stat) -> Result<Entry> {
        let is_symlink = kind(stat) == FileType::Symlink;
        let text = is_symlink.then(|| link_text(real_path)).transpose()?;
        let (target_path, target) =
            match text.as_ref().map(|text| (text, Place::find(real_path, LastLink::Follow))) {
                None => (real_path.into(), *stat),
                Some((_, Ok(place))) => (place.real_path.clone(), place.stat().unwrap_or(*stat)),
                // It leads nowhere, or nowhere that we may go, so it stands for itself.
                Some((text, Err(_))) => (real_path.with_file_name(text), *stat),
            };
        let (owner, group) = self
            .names
            .entry((stat.st_uid, stat.st_gid))
            .or_insert_with(|| (self.accounts.user_name(stat.st_uid), self.accounts.group_name(stat.st_gid)));
        Ok(Entry {
            name: path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into(),
            path: path.to_string_lossy().into(),
            kind: match kind(&target) {
                FileType::RegularFile => Some("FILE_TYPE_FILE"),
                FileType::Directory => Some("FILE_TYPE_DIRECTORY"),
                _ if is_symlink => Some("FILE_TYPE_SYMLINK"),
                _ => None,
            },
            size: stat.st_size.to_string(),
            mode: target.st_mode & 0o777,
            permissions: permissions(stat.st_mode),
            owner: owner.clone(),
            group: group.clone(),
            modified_time: timestamp(stat.st_mtime, stat.st_mtime_nsec as u32),
            is_symlink,
            symlink_target: is_symlink.then(|| target_path.to_string_lossy().into()),
            symlink_text: text,
            metadata: match kind(&target) {
                FileType::Symlink => Metadata::new(),
                _ => metadata::read(&target_path)?,
            },
        })
    }
}

fn link_text(link: &Path) -> Result<String> {
    let place = Place::find(link, LastLink::Keep)?;
    match fs::readlinkat(&place.folder, &place.name, Vec::new()) {
        // The link has been replaced.
        Err(Errno::INVAL) => Err(Errno::NOENT.into()),
        text => Ok(text?.to_string_lossy().into()),
    }
}

/// As `ls -l` writes them.
fn permissions(mode: u32) -> String {
    let mut text = String::from(match FileType::from_raw_mode(mode) {
        FileType::RegularFile => '-',
        FileType::Directory => 'd',
        FileType::Symlink => 'l',
        FileType::Fifo => 'p',
        FileType::Socket => 's',
        FileType::CharacterDevice => 'c',
        FileType::BlockDevice => 'b',
        FileType::Unknown => '?',
    });
    for (shift, special, letter) in [(6, 0o4000, 's'), (3, 0o2000, 's'), (0, 0o1000, 't')] {
        let has = |bit: u32| mode >> shift & bit != 0;
        text.push(if has(4) { 'r' } else { '-' });
        text.push(if has(2) { 'w' } else { '-' });
        text.push(match (mode & special != 0, has(1)) {
            (true, true) => letter,
            (true, false) => letter.to_ascii_uppercase(),
            (false, true) => 'x',
            (false, false) => '-',
        });
    }
    text
}

/// A file can claim any time, but one that a client cannot parse would fail the whole listing.
fn timestamp(seconds: i64, nanoseconds: u32) -> String {
    const LAST_SECOND_OF_9999: i64 = 253_402_300_799;
    let since_1970 =
        Duration::new(seconds.clamp(0, LAST_SECOND_OF_9999) as u64, nanoseconds.min(999_999_999));
    humantime::format_rfc3339(SystemTime::UNIX_EPOCH + since_1970).to_string()
}

/// The whole reply to ListDir: depth first, by name. It follows no link but `path` itself.
pub fn list(path: &Path, depth: usize) -> Result<Vec<u8>> {
    let place = Place::find(path, LastLink::Follow).map_err(absent_as_not_found)?;
    if kind(&place.stat()?) != FileType::Directory {
        return Err(invalid("it is not a directory"));
    }
    let json = Vec::with_capacity(OWN_MAPPING_BYTES);
    let mut listing = Listing { describer: Describer::new(), json, waiting: 0, depth };
    listing.json.extend(br#"{"entries":["#);
    listing.add_folder(&place.open_folder()?, path, &place.real_path, 1)?;
    listing.json.pop_if(|last| *last == b',');
    listing.json.extend(b"]}");
    Ok(listing.json)
}

struct Listing {
    describer: Describer,
    json: Vec<u8>,
    /// The least that the names which are read and not yet written will add.
    waiting: usize,
    depth: usize,
}

impl Listing {
    fn add_folder(&mut self, folder: &OwnedFd, path: &Path, real_path: &Path, level: usize) -> Result<()> {
        let mut names = Vec::<OsString>::new();
        for_each_name(folder, |name, _| {
            names.push(name.into());
            self.waiting += name.len() + LEAST_ENTRY_BYTES;
            if level > MAX_DEPTH { Err(too_deep()) } else { self.check_size() }
        })?;
        names.sort_unstable();
        for name in names {
            self.waiting -= name.len() + LEAST_ENTRY_BYTES;
            match self.add_name(folder, &path.join(&name), &real_path.join(&name), level) {
                // It was removed or replaced since its name was read.
                Err(error) if is_absent(&error) => {}
                other => other?,
            }
        }
        Ok(())
    }

    fn add_name(&mut self, folder: &OwnedFd, path: &Path, real_path: &Path, level: usize) -> Result<()> {
        let name = path.file_name().unwrap_or_default();
        let stat = fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
        serde_json::to_writer(&mut self.json, &self.describer.entry(path, real_path, &stat)?)?;
        self.json.push(b',');
        self.check_size()?;
        if level == self.depth || kind(&stat) != FileType::Directory {
            return Ok(());
        }
        match open_folder(folder, name) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                Err(std::io::Error::new(error.kind(), format!("'{}': {error}", path.display())))
            }
            inner => self.add_folder(&inner?, path, real_path, level + 1),
        }
    }

    fn check_size(&self) -> Result<()> {
        if self.json.len() + self.waiting > MAX_LISTING_BYTES {
            return Err(over_limit(
                "its listing is over the limit of 16 MiB: list less of it, or run `find`",
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn permissions_are_written_as_ls_writes_them() {
        let texts = [0o100644, 0o041777, 0o106750, 0o010600, 0o104644].map(permissions);
        assert_eq!(texts, ["-rw-r--r--", "drwxrwxrwt", "-rwsr-s---", "prw-------", "-rwSr--r--"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_time_becomes_one_that_can_be_parsed(seconds: i64, shift in 0..64, nanoseconds: u32) {
            prop_assert!(humantime::parse_rfc3339(&timestamp(seconds >> shift, nanoseconds)).is_ok());
        }
    }
}
