//! The image's users and groups. A static program cannot ask the C library for them.

use std::fs::File;
use std::io::Read;

use rustix::fs::{Mode, OFlags};

/// How much of each file is read. The sandbox's code may have written it.
const FILE_LIMIT: u64 = 1 << 20;

/// The text of /etc/passwd and /etc/group. A file that cannot be read counts as empty.
pub struct Accounts {
    passwd: String,
    group: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Account<'a> {
    pub name: &'a str,
    pub uid: u32,
    pub gid: u32,
    pub home: &'a str,
}

impl Accounts {
    pub fn read() -> Accounts {
        Accounts { passwd: read_lines("/etc/passwd"), group: read_lines("/etc/group") }
    }

    pub fn users(&self) -> impl Iterator<Item = Account<'_>> {
        records(&self.passwd).filter_map(|[name, _, uid, gid, _, home]| {
            Some(Account { name, uid: id(uid)?, gid: id(gid)?, home })
        })
    }

    /// The number itself, if it has no name.
    pub fn user_name(&self, uid: u32) -> String {
        self.users().find(|user| user.uid == uid).map_or_else(|| unnamed(uid), |user| user.name.into())
    }

    /// The number itself, if it has no name.
    pub fn group_name(&self, gid: u32) -> String {
        let group = records(&self.group).find(|[_, _, number]| id(number) == Some(gid));
        group.map_or_else(|| unnamed(gid), |[name, ..]| name.into())
    }

    /// The groups that list this user as a member.
    pub fn groups_of(&self, user: &str) -> impl Iterator<Item = u32> {
        records(&self.group)
            .filter(move |[_, _, _, members]| members.split(',').any(|member| member.trim() == user))
            .filter_map(|[_, _, gid, _]| id(gid))
    }
}

fn unnamed(id: u32) -> String {
    if id == 0 { "root".into() } else { id.to_string() }
}

/// The kernel takes the highest number for "leave it as it is", which would leave a command root.
fn id(text: &str) -> Option<u32> {
    text.parse().ok().filter(|id| *id != u32::MAX)
}

/// The first `N` fields of each line that has so many.
fn records<const N: usize>(text: &str) -> impl Iterator<Item = [&str; N]> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    lines.filter(|line| !line.starts_with(['#', ':'])).filter_map(|line| {
        let (mut fields, mut record) = (line.split(':'), [""; N]);
        for field in &mut record {
            *field = fields.next()?;
        }
        Some(record)
    })
}

fn read_lines(path: &str) -> String {
    // Without NONBLOCK, opening a FIFO would wait for a writer.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let mut bytes = Vec::new();
    if let Ok(file) = rustix::fs::open(path, flags, Mode::empty()).map(File::from)
        && file.metadata().is_ok_and(|metadata| metadata.is_file())
        && file.take(FILE_LIMIT).read_to_end(&mut bytes).is_ok_and(|length| length as u64 == FILE_LIMIT)
    {
        // A line that is cut short might name another home or member.
        bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').unwrap_or(0));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_user_is_found_among_any_other_lines(
            junk in "[a-c0-9:,#\r\n \u{0}é-]{0,80}",
            (uid, gid) in (0..u32::MAX, 0..u32::MAX),
            mark in "\u{feff}?",
            end in "(\r?\n)?",
        ) {
            let accounts = Accounts {
                passwd: format!("{mark}{junk}\nzoe:x:{uid}:{gid}:Zoe:/home/zoe:/bin/sh{end}"),
                group: format!("{mark}{junk}\nstaff:x:{gid}:al,zoe{end}"),
            };
            let found = accounts.users().find(|user| user.name == "zoe");
            prop_assert_eq!(found, Some(Account { name: "zoe", uid, gid, home: "/home/zoe" }));
            prop_assert_eq!(accounts.groups_of("zoe").collect::<Vec<_>>(), [gid]);
            prop_assert_eq!(accounts.groups_of("zo").count(), 0);
        }
    }

    #[test]
    fn an_id_that_the_kernel_would_ignore_is_no_user() {
        let passwd = "a:x:4294967295:1::/:\nb:x:-1:1::/:\nc:x::1::/:".into();
        assert_eq!(Accounts { passwd, group: String::new() }.users().count(), 0);
    }

    #[test]
    fn a_fifo_a_device_or_a_huge_file_is_not_read_to_its_end() {
        let folder = tempfile::tempdir().unwrap();
        let [fifo, huge] = ["fifo", "huge"].map(|name| format!("{}/{name}", folder.path().display()));
        rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, Mode::RWXU).unwrap();
        std::fs::write(&huge, "first\nsecond").unwrap();
        File::options().write(true).open(&huge).unwrap().set_len(1 << 36).unwrap();
        assert_eq!([&fifo, "/dev/zero", &huge].map(read_lines), ["", "", "first"]);
    }
}
