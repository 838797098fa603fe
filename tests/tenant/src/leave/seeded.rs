//! The files that an init container leaves for every lease, and changes to them.

use std::fs::{self, File, FileTimes};
use std::io::Result;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, symlink};

use super::{Tenant, backdate, between_ticks, files, set_mode};
use crate::sys::{self, c_path, call, set_attribute};

const NOTES: &str = "/work/notes";
const FOLDER: &str = "/work/folder";
const SEALED: &str = "/work/sealed";
const SPARE: &str = "/work/sealed/spare";
const LINK: &str = "/work/link";

pub fn seed() -> Result<()> {
    fs::create_dir(FOLDER)?;
    fs::create_dir(SEALED)?;
    for file in [NOTES, SPARE] {
        fs::write(file, "every lease finds this as it is\n")?;
    }
    set_attribute(NOTES, c"user.seeded", b"yes")?;
    set_mode(SEALED, 0o500)?;
    symlink("notes", LINK)
}

/// The size and the time stay as they were.
pub fn content(tenant: &mut Tenant) -> Result<()> {
    let file = File::options().write(true).open(NOTES)?;
    let times = FileTimes::new().set_modified(file.metadata()?.modified()?);
    file.write_all_at(tenant.mark.as_bytes(), 0)?;
    file.set_times(times)
}

pub fn blocks(tenant: &mut Tenant) -> Result<()> {
    files::allocate(tenant, NOTES)
}

pub fn attributes(tenant: &mut Tenant) -> Result<()> {
    match tenant.random.u8(..3) {
        0 => set_attribute(NOTES, c"user.seeded", tenant.mark.as_bytes()),
        1 => set_attribute(FOLDER, c"user.left", tenant.mark.as_bytes()),
        _ => call!(removexattr(c_path(NOTES).as_ptr(), c"user.seeded".as_ptr())).map(drop),
    }
}

/// A default ACL shows in no mode, and passes to every file that is made in the folder.
pub fn acl(tenant: &mut Tenant) -> Result<()> {
    const VERSION: u32 = 2;
    let [owner, user, group, mask, others] = [0x01_u16, 0x02, 0x04, 0x10, 0x20];
    let entry = |tag: u16| {
        let id = if tag == user { tenant.random.u32(1..60_000) } else { u32::MAX };
        [&tag.to_le_bytes()[..], &7_u16.to_le_bytes(), &id.to_le_bytes()].concat()
    };
    let entries = [owner, user, group, mask, others].map(entry).concat();
    set_attribute(FOLDER, c"system.posix_acl_default", &[&VERSION.to_le_bytes(), &entries[..]].concat())
}

/// What `chattr +d` sets.
pub fn flags(tenant: &mut Tenant) -> Result<()> {
    const NO_DUMP: libc::c_int = 0x40;
    let file = File::open(if tenant.random.bool() { NOTES } else { FOLDER })?;
    let flags = sys::flags(&file)? | NO_DUMP;
    call!(ioctl(file.as_raw_fd(), libc::FS_IOC_SETFLAGS, &flags)).map(drop)
}

/// The kernel keeps it with the inode, and changes none of the file's times.
pub fn write_hint(tenant: &mut Tenant) -> Result<()> {
    let (file, hint) = (File::open(NOTES)?, tenant.random.u64(1..=5));
    call!(fcntl(file.as_raw_fd(), sys::F_SET_RW_HINT, &hint)).map(drop)
}

pub fn hard_link(tenant: &mut Tenant) -> Result<()> {
    fs::hard_link(NOTES, format!("{FOLDER}/{}", tenant.mark))
}

fn unsealed(work: impl FnOnce() -> Result<()>) -> Result<()> {
    set_mode(SEALED, 0o700)?;
    work()?;
    set_mode(SEALED, 0o500)
}

pub fn sealed_folder(tenant: &mut Tenant) -> Result<()> {
    unsealed(|| fs::write(format!("{SEALED}/{}", tenant.mark), ""))
}

/// The time of access tells which files a lease has read.
pub fn read(_: &mut Tenant) -> Result<()> {
    between_ticks(|| fs::read(SPARE).map(drop))
}

pub fn change_time(_: &mut Tenant) -> Result<()> {
    between_ticks(|| unsealed(|| Ok(())))
}

pub fn times(tenant: &mut Tenant) -> Result<()> {
    let path = [NOTES, FOLDER, LINK][tenant.random.usize(..3)];
    backdate(tenant, path, libc::AT_SYMLINK_NOFOLLOW)
}

pub fn modes(tenant: &mut Tenant) -> Result<()> {
    set_mode(if tenant.random.bool() { NOTES } else { FOLDER }, [0, 0o777, 0o2700][tenant.random.usize(..3)])
}

pub fn removed(_: &mut Tenant) -> Result<()> {
    unsealed(|| fs::remove_file(SPARE))
}

/// A reset that wrote through the link would put the seed elsewhere.
pub fn swapped(tenant: &mut Tenant) -> Result<()> {
    let (path, target) =
        [(NOTES, "/tmp/notes"), (FOLDER, "/tmp"), (LINK, "folder")][tenant.random.usize(..3)];
    fs::rename(path, format!("{path}-{}", tenant.mark))?;
    symlink(target, path)
}
