//! New files, and changes to the mounts themselves.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Result;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;

use super::{Tenant, between_ticks, refused, set_mode, writable_folders};
use crate::pod::{self, TERMINATION_LOG};
use crate::sys::{c_path, call, own, set_attribute};

pub fn plain(tenant: &mut Tenant) -> Result<()> {
    for folder in writable_folders()? {
        let path = folder.join(&tenant.mark);
        fs::write(&path, tenant.mark.repeat(tenant.random.usize(..400)))?;
        set_mode(&path, tenant.random.u32(..=0o7777))?;
    }
    Ok(())
}

pub fn odd_names(tenant: &mut Tenant) -> Result<()> {
    let names: [&[u8]; 9] =
        [b"...", b" ", b"-rf", b"a\nb", b"\xff\xfe", b"*", b"lost+found", b".warmpod-upload-0", &[b'x'; 255]];
    let folder = tenant.new_path()?.with_file_name("");
    let chosen = tenant.random.choose_multiple(names, 3);
    chosen.into_iter().try_for_each(|name| fs::write(folder.join(OsStr::from_bytes(name)), &tenant.mark))
}

pub fn unreadable(tenant: &mut Tenant) -> Result<()> {
    let outer = tenant.new_folder()?;
    let inner = outer.join("inner");
    fs::create_dir(&inner)?;
    fs::write(inner.join("file"), &tenant.mark)?;
    let modes = [0, 0o100, 0o200, 0o400, 0o500, 0o600, 0o1000];
    [inner.join("file"), inner, outer]
        .iter()
        .try_for_each(|path| set_mode(path, modes[tenant.random.usize(..modes.len())]))
}

/// A reset that followed one would spoil what it leads to, or never end.
pub fn links(tenant: &mut Tenant) -> Result<()> {
    let looped = tenant.new_path()?;
    symlink(&looped, &looped)?;
    for target in ["/", "..", "/work/folder", "/work/notes", &tenant.mark.clone()] {
        symlink(target, tenant.new_path()?)?;
    }
    let file = tenant.new_path()?;
    fs::write(&file, &tenant.mark)?;
    fs::hard_link(&file, file.with_extension("twin"))
}

/// A reset that opened the FIFO would wait for ever.
pub fn special(tenant: &mut Tenant) -> Result<()> {
    call!(mkfifo(c_path(tenant.new_path()?).as_ptr(), 0o666))?;
    UnixListener::bind(tenant.new_path()?).map(drop)
}

/// Whoever may write to a file may set these, unless it is a sticky folder.
pub fn mount_attributes(tenant: &mut Tenant) -> Result<()> {
    for mount in pod::mounts()? {
        let _ = set_attribute(mount.path, c"user.left", tenant.mark.as_bytes());
    }
    set_attribute("/tmp", c"user.empty", b"")
}

pub fn termination_log(tenant: &mut Tenant) -> Result<()> {
    fs::write(TERMINATION_LOG, &tenant.mark)
}

/// The file stays empty, and the number of its blocks is the message.
pub fn termination_log_blocks(tenant: &mut Tenant) -> Result<()> {
    allocate(tenant, TERMINATION_LOG)
}

pub(super) fn allocate(tenant: &mut Tenant, path: &str) -> Result<()> {
    let (file, size) = (File::options().write(true).open(path)?, tenant.random.i64(2..16) << 12);
    call!(fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, 0, size)).map(drop)
}

/// Deeper than a path can name.
pub fn deep(tenant: &mut Tenant) -> Result<()> {
    let mut folder = File::open(tenant.new_folder()?)?;
    for _ in 0..tenant.random.u32(2100..3000) {
        call!(mkdirat(folder.as_raw_fd(), c"d".as_ptr(), 0o700))?;
        folder = own(call!(openat(folder.as_raw_fd(), c"d".as_ptr(), libc::O_DIRECTORY))?).into();
    }
    call!(fchmod(folder.as_raw_fd(), 0)).map(drop)
}

fn fill(tenant: &mut Tenant, folder: &Path) -> Result<()> {
    (0..tenant.random.u32(500..2000)).try_for_each(|at| fs::write(folder.join(format!("left-{at}")), ""))
}

pub fn many(tenant: &mut Tenant) -> Result<()> {
    let folder = tenant.new_folder()?;
    fill(tenant, &folder)
}

/// On ext4 a folder never shrinks again.
pub fn grown_mount(tenant: &mut Tenant) -> Result<()> {
    fill(tenant, Path::new("/tmp"))
}

/// A reset that read it would take hours. It takes up one block.
pub fn sparse(tenant: &mut Tenant) -> Result<()> {
    File::create(tenant.new_path()?)?.write_all_at(tenant.mark.as_bytes(), 1 << 40)
}

/// Whoever may write to a file may set its times to the present.
fn touch(path: impl AsRef<Path>) -> Result<()> {
    call!(utimensat(libc::AT_FDCWD, c_path(path).as_ptr(), std::ptr::null(), 0)).map(drop)
}

pub fn mount_times(_: &mut Tenant) -> Result<()> {
    between_ticks(|| {
        writable_folders()?.iter().try_for_each(touch)?;
        ["/dev/mqueue", TERMINATION_LOG].iter().try_for_each(touch)
    })
}

pub fn device_times(_: &mut Tenant) -> Result<()> {
    let devices = ["null", "zero", "full", "random", "urandom", "tty", "pts/ptmx"];
    between_ticks(|| devices.iter().try_for_each(|name| touch(format!("/dev/{name}"))))
}

pub fn mount_modes(_: &mut Tenant) -> Result<()> {
    let change =
        |mount: &pod::Mount| refused(&format!("chmod {:?}", mount.path), set_mode(&mount.path, 0o707));
    pod::mounts()?.iter().try_for_each(change)
}

/// Among them is the folder of the agent's own program.
pub fn read_only_places(tenant: &mut Tenant) -> Result<()> {
    let writable = writable_folders()?;
    let is_known = |path: &Path| {
        writable.iter().any(|folder| folder == path) || path == TERMINATION_LOG || path == "/dev/mqueue"
    };
    for pod::Mount { path, .. } in pod::mounts()?.into_iter().filter(|mount| !is_known(&mount.path)) {
        let file = if path.is_dir() { path.join(&tenant.mark) } else { path };
        refused(&format!("writing {file:?}"), File::options().append(true).create(true).open(&file))?;
    }
    Ok(())
}
