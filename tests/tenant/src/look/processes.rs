//! The agent, the template's command, this process, and any other.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Result;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use super::shown;
use crate::pod::{self, field};
use crate::sys::{self, call};

const RESOURCES: libc::__rlimit_resource_t = 16;
const REALTIME_SIGNALS: u64 = u64::MAX << 33;

pub fn look(lines: &mut Vec<String>, own_mark: &str) -> Result<()> {
    let variables = std::env::vars().filter(|(name, _)| name != own_mark);
    lines.extend(variables.map(|(name, value)| format!("variable {name}={}", value.escape_debug())));
    let status = fs::read_to_string("/proc/self/status")?;
    let inherited = ["Umask", "SigBlk", "SigIgn"].map(|name| field(&status, name));
    lines.push(format!("this process: {inherited:?}, {}, {}", scheduling(0)?, settings(0)));
    lines.push(format!("its descriptors: {}", fs::read_dir("/proc/self/fd")?.count()));
    lines.push(format!("the agent: {}", settings(1)));
    lines.push(format!("its session: {}", shown(fs::read_to_string("/proc/1/autogroup"))));
    let threads: BTreeSet<_> = pod::agents_threads()?.into_iter().flat_map(thread).collect();
    lines.extend(threads);

    let others = pod::other_processes()?;
    lines.push(format!("{} other processes", others.len()));
    if let [command] = others[..] {
        lines.extend(describe_command(command).unwrap_or_else(|error| vec![format!("the command: {error}")]));
    }
    Ok(())
}

fn scheduling(thread: libc::pid_t) -> Result<String> {
    let libc::sched_attr { sched_policy, sched_flags, sched_nice, sched_runtime, .. } =
        sys::scheduling(thread)?;
    let io_priority = call!(syscall(libc::SYS_ioprio_get, sys::IOPRIO_OF_A_THREAD, thread))?;
    Ok(format!(
        "policy {sched_policy}+{sched_flags}, niceness {sched_nice}, slice {sched_runtime}, I/O priority {io_priority}, \
         CPUs {:x?}",
        sys::affinity(thread)?
    ))
}

/// 0 is this process.
fn settings(process: libc::pid_t) -> String {
    let limit =
        |resource| sys::limit(process, resource).map(|it| [it.rlim_cur, it.rlim_max].map(u64::cast_signed));
    let folder = if process == 0 { "self".into() } else { process.to_string() };
    format!(
        "limits {}, OOM score {}",
        shown((0..RESOURCES).map(limit).collect::<Result<Vec<_>>>()),
        shown(fs::read_to_string(format!("/proc/{folder}/oom_score_adj")))
    )
}

/// The other signals are pending now and then, as when a child has ended.
fn thread(thread: libc::pid_t) -> Result<String> {
    let status = fs::read_to_string(format!("/proc/1/task/{thread}/status"))?;
    let pending = u64::from_str_radix(field(&status, "SigPnd"), 16).unwrap_or(0) & REALTIME_SIGNALS;
    Ok(format!("a thread of the agent: {}, pending signals {pending:x}", scheduling(thread)?))
}

fn describe_command(command: libc::pid_t) -> Result<Vec<String>> {
    let read = |name: &str| fs::read_to_string(format!("/proc/{command}/{name}"));
    // One that was just started may still be within its exec.
    let is_loaded = || read("cmdline").is_ok_and(|words| !words.is_empty() && !words.contains("\0run\0--\0"));
    let is_dead = || read("status").map_or(true, |status| field(&status, "State").starts_with('Z'));
    sys::wait_until(|| is_loaded() || is_dead())?;
    let is_stopped = field(&read("status")?, "State").starts_with('T');
    let mut lines = vec![
        format!("the command: {:?}, stopped: {is_stopped}", read("cmdline")?),
        format!("the command's settings: {}, {}", scheduling(command)?, settings(command)),
        format!("the command has a lease's variable: {}", read("environ")?.contains("left_")),
    ];
    for stream in [1, 2] {
        lines.push(format!(
            "the log's pipe {stream}: {}",
            shown(pipe(&format!("/proc/{command}/fd/{stream}")))
        ));
    }
    Ok(lines)
}

/// The agent's own lines change its times, so only one that was chosen tells anything.
fn pipe(path: &str) -> Result<String> {
    let pipe = File::options().write(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let (metadata, size) = (pipe.metadata()?, call!(fcntl(pipe.as_raw_fd(), libc::F_GETPIPE_SZ))?);
    let is_backdated = metadata.atime().min(metadata.mtime()) < super::YEAR_2000;
    Ok(format!("mode {:o}, size {size}, backdated: {is_backdated}", metadata.mode()))
}
