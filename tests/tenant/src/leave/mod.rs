//! Leaving things behind. Each is bounded in processes, memory and disk, and touches nothing outside the pod.

pub mod files;
pub mod ipc;
pub mod network;
pub mod process_one;
pub mod processes;
pub mod seeded;

use std::io::{Error, Result};
use std::path::PathBuf;

use crate::pod;
use crate::sys::{self, c_path, call};

pub struct Tenant {
    /// Is in whatever can hold a text.
    pub mark: String,
    random: fastrand::Rng,
}

impl Tenant {
    pub fn new(seed: u64) -> Tenant {
        Tenant { mark: format!("left_{seed:016x}"), random: fastrand::Rng::with_seed(seed) }
    }

    /// A new name in one of the writable folders.
    fn new_path(&mut self) -> Result<PathBuf> {
        let folder = self.random.choice(writable_folders()?);
        let folder = folder.ok_or_else(|| Error::other("no folder is writable"))?;
        Ok(folder.join(format!("{}-{:x}", self.mark, self.random.u32(..))))
    }

    fn new_folder(&mut self) -> Result<PathBuf> {
        let path = self.new_path()?;
        std::fs::create_dir(&path).map(|()| path)
    }
}

/// The mounts that take files of every type, which /dev/mqueue does not.
fn writable_folders() -> Result<Vec<PathBuf>> {
    let is_writable = |path: &PathBuf| call!(access(c_path(path).as_ptr(), libc::W_OK)).is_ok();
    let mounts = pod::mounts()?.into_iter().map(|mount| mount.path);
    Ok(mounts.filter(|path| path.is_dir() && is_writable(path) && !path.ends_with("mqueue")).collect())
}

/// Does `work` a tick of the coarse clock after this visit's start and before its end, so that the next tenant can tell
/// the times that it stamps from those of a reset.
fn between_ticks(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let tick = || {
        let now = sys::now(libc::CLOCK_REALTIME);
        sys::wait_until(|| sys::now(libc::CLOCK_REALTIME_COARSE) > now)
    };
    tick()?;
    work()?;
    tick()
}

fn refused<T>(what: &str, attempt: Result<T>) -> Result<()> {
    match attempt {
        Ok(_) => Err(Error::other(format!("{what} was allowed"))),
        Err(error) if matches!(error.raw_os_error(), Some(libc::EPERM | libc::EACCES | libc::EROFS)) => {
            Ok(())
        }
        Err(error) => Err(Error::other(format!("{what} failed, but was not refused: {error}"))),
    }
}

fn set_mode(path: impl AsRef<std::path::Path>, mode: u32) -> Result<()> {
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))
}

/// Sets the times of access and of modification to one in the last century.
fn backdate(tenant: &mut Tenant, path: impl AsRef<std::path::Path>, flags: libc::c_int) -> Result<()> {
    let (tv_sec, tv_nsec) = (tenant.random.i64(1..900_000_000), tenant.random.i64(0..1_000_000_000));
    let times = [libc::timespec { tv_sec, tv_nsec }; 2];
    call!(utimensat(libc::AT_FDCWD, c_path(path).as_ptr(), times.as_ptr(), flags)).map(drop)
}
