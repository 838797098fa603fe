//! What both halves know of the pod, and the names under which things are left.

use std::ffi::CStr;
use std::fs;
use std::io::{Error, Result};
use std::path::PathBuf;

pub const AGENT_PORT: u16 = 49983;
pub const LISTENER_PORT: u16 = 7001;
pub const ABORTED_PORT: u16 = 7002;
pub const TIME_WAIT_PORT: u16 = 7003;
pub const CLOSING_PORT: u16 = 7004;
pub const ABSTRACT_NAME: &str = "left";
pub const IN_FLIGHT_NAME: &str = "left-in-flight";
pub const KEY_NAME: &CStr = c"left";
pub const TERMINATION_LOG: &str = "/dev/termination-log";
/// No reset replaces these, so a lock on one lasts as long as its holder.
pub const LOCKED: [&str; 2] = [TERMINATION_LOG, "/etc/hosts"];

/// What the tenant leaves would harm any other place.
pub fn check_is_recycled() -> Result<()> {
    let is_under_the_agent = fs::read_to_string("/proc/1/comm")? == "warmpod-agent\n";
    if is_under_the_agent && std::env::var_os("WARMPOD_RECYCLE").is_some() {
        return Ok(());
    }
    Err(Error::other("this runs only in a pod of a pool that has `recycle`"))
}

pub struct Mount {
    pub path: PathBuf,
    pub is_read_only: bool,
}

/// As the kernel lists them, and not as the agent was told. /proc and /sys are left out.
pub fn mounts() -> Result<Vec<Mount>> {
    let mount = |line: &str| {
        let mut fields = line.split(' ').skip(4);
        Some(Mount { path: fields.next()?.into(), is_read_only: fields.next()?.starts_with("ro") })
    };
    let is_the_kernels = |mount: &Mount| mount.path.starts_with("/proc") || mount.path.starts_with("/sys");
    let table = fs::read_to_string("/proc/self/mountinfo")?;
    Ok(table.lines().filter_map(mount).filter(|mount| !is_the_kernels(mount)).collect())
}

fn numbers_in(folder: &str) -> Result<Vec<libc::pid_t>> {
    Ok(fs::read_dir(folder)?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}

/// All but the agent and this one.
pub fn other_processes() -> Result<Vec<libc::pid_t>> {
    let mut processes = numbers_in("/proc")?;
    processes.retain(|process| ![1, std::process::id().cast_signed()].contains(process));
    Ok(processes)
}

/// They come and go, so a call on one may fail.
pub fn agents_threads() -> Result<Vec<libc::pid_t>> {
    numbers_in("/proc/1/task")
}

/// The template's command.
pub fn command() -> Result<libc::pid_t> {
    let is_idle = |process: &libc::pid_t| {
        fs::read(format!("/proc/{process}/cmdline")).is_ok_and(|words| words.ends_with(b"\0idle\0"))
    };
    other_processes()?.into_iter().find(is_idle).ok_or_else(|| Error::other("the command does not run"))
}

/// A line of a `status` file under /proc.
pub fn field<'a>(status: &'a str, name: &str) -> &'a str {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or_default().trim()
}
