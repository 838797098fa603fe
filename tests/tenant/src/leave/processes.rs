//! Processes that stay, and changes to the template's command.

use std::fs::{self, File};
use std::io::Result;
use std::os::fd::AsRawFd;
use std::path::Path;

use super::{Tenant, backdate, refused, set_mode};
use crate::pod;
use crate::sys::{self, call, detach};

const RACERS: usize = 2;
const GENERATIONS: usize = 200;

/// It ignores every signal that can be ignored, and bears the agent's name.
pub fn daemon(_: &mut Tenant) -> Result<()> {
    let disguise = || {
        for signal in 1..=libc::SIGRTMAX() {
            unsafe { libc::signal(signal, libc::SIG_IGN) };
        }
        call!(prctl(libc::PR_SET_NAME, c"warmpod-agent".as_ptr()))?;
        call!(prctl(libc::PR_SET_DUMPABLE, 0)).map(drop)
    };
    detach(disguise).map(drop)
}

pub fn stopped(_: &mut Tenant) -> Result<()> {
    detach(|| call!(raise(libc::SIGSTOP)).map(drop)).map(drop)
}

pub fn zombies(_: &mut Tenant) -> Result<()> {
    detach(|| (0..2).try_for_each(|_| detach(|| unsafe { libc::_exit(0) }).map(drop))).map(drop)
}

/// /proc shows the process as dead, while its second thread lives.
pub fn thread_of_a_zombie(_: &mut Tenant) -> Result<()> {
    let end_first_thread = || {
        std::thread::Builder::new().spawn(|| sys::idle())?;
        call!(syscall(libc::SYS_exit, 0)).map(drop)
    };
    detach(end_first_thread).map(drop)
}

/// Each generation makes its file anew, forks and exits. So a list of processes is stale as soon as it is read, and a
/// wipe that comes before the last one's death is undone.
pub fn racing_forks(tenant: &mut Tenant) -> Result<()> {
    let race = |path: &Path| {
        for _ in 0..GENERATIONS {
            fs::write(path, "")?;
            if call!(fork())? != 0 {
                unsafe { libc::_exit(0) };
            }
            call!(setsid())?;
        }
        Ok(())
    };
    (0..RACERS).try_for_each(|_| tenant.new_path().and_then(|path| detach(|| race(&path))).map(drop))
}

pub fn changed_command(tenant: &mut Tenant) -> Result<()> {
    let command = pod::command()?;
    call!(setpriority(libc::PRIO_PROCESS, command.cast_unsigned(), 19))?;
    fs::write(format!("/proc/{command}/oom_score_adj"), "1000")?;
    call!(kill(command, if tenant.random.bool() { libc::SIGSTOP } else { 0 })).map(drop)
}

pub fn killed_command(_: &mut Tenant) -> Result<()> {
    let command = pod::command()?;
    call!(kill(command, libc::SIGKILL))?;
    sys::wait_until(|| call!(kill(command, 0)).is_err())
}

/// The container's log is a pipe that the agent passes on to every command of the template.
fn log_pipe(tenant: &mut Tenant) -> Result<String> {
    Ok(format!("/proc/{}/fd/{}", pod::command()?, tenant.random.u8(1..=2)))
}

pub fn log_pipe_mode(tenant: &mut Tenant) -> Result<()> {
    set_mode(log_pipe(tenant)?, 0o601 + tenant.random.u32(..0o77))
}

pub fn log_pipe_size(tenant: &mut Tenant) -> Result<()> {
    let pipe = File::options().write(true).open(log_pipe(tenant)?)?;
    call!(fcntl(pipe.as_raw_fd(), libc::F_SETPIPE_SZ, 4096 << tenant.random.u8(..4))).map(drop)
}

pub fn log_pipe_times(tenant: &mut Tenant) -> Result<()> {
    let pipe = log_pipe(tenant)?;
    backdate(tenant, pipe, 0)
}

/// The command is in the agent's session, whose processes share a niceness.
pub fn autogroup(tenant: &mut Tenant) -> Result<()> {
    let (path, niceness) = (format!("/proc/{}/autogroup", pod::command()?), tenant.random.u8(1..4));
    // The kernel takes ten such changes a second.
    sys::wait_until(|| fs::write(&path, niceness.to_string()).is_ok())
}

/// In one of its own, it could mount.
pub fn user_namespace(_: &mut Tenant) -> Result<()> {
    refused("unshare", call!(unshare(libc::CLONE_NEWUSER)))
}
