//! What the kernel says of the pod, beside its files and its TCP sockets.

use std::io;

use rustix::fs::Stat;

use super::proc::read_proc;
use super::settings::{Settings, standard_streams};
use super::verdict::{Unclean, Verdict};

type Look = fn() -> io::Result<String>;

const LOOKS: [(Unclean, Look); 12] = [
    ("a connection of the holder is left", || Ok(crate::strangers::admitted().to_string())),
    ("a process is left", processes),
    ("a terminal is left", || names("/dev/pts", |_| true)),
    ("System V shared memory is left", || read_proc("/proc/sysvipc/shm")),
    ("a System V semaphore is left", || read_proc("/proc/sysvipc/sem")),
    ("a System V message queue is left", || read_proc("/proc/sysvipc/msg")),
    ("a socket is left", sockets),
    ("an IPv6 flow label is left", || read_proc("/proc/net/ip6_flowlabel")),
    ("process 1's limits, affinity or I/O priority have changed", || Ok(format!("{:?}", Settings::record()))),
    ("process 1's name, mask or pending signals have changed", status),
    ("process 1's OOM score, autogroup or core dump filter has changed", tunables),
    ("the container's standard streams have changed", streams),
];

/// A look that fails must fail the same way later: not every kernel has all that is looked at.
pub struct Census([Result<String, io::ErrorKind>; LOOKS.len()]);

impl Census {
    pub fn take() -> Census {
        Census(LOOKS.map(|(_, look)| look().map_err(|error| error.kind())))
    }

    pub fn compare(&self) -> Verdict {
        let mut looks = LOOKS.iter().zip(&self.0);
        let changed = looks.find(|((_, look), before)| look().map_err(|error| error.kind()) != **before);
        changed.map_or(Ok(()), |((unclean, _), _)| Err(unclean))
    }
}

/// The calling thread's policy, flags, niceness, time slice and clamps. Some cannot be put back, so none is.
pub fn scheduling() -> String {
    format!("{:?}", thread_priority::get_thread_scheduling_attributes())
}

pub fn processes() -> io::Result<String> {
    names("/proc", |name| name.starts_with(|first: char| first.is_ascii_digit()))
}

fn names(folder: &str, counts: fn(&str) -> bool) -> io::Result<String> {
    let names = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<String>>>()?;
    names.retain(|name| counts(name));
    Ok(names.join(" "))
}

/// How many there are of each protocol. A descriptor that is in flight keeps a Unix socket, so it shows here too.
fn sockets() -> io::Result<String> {
    let table = read_proc("/proc/net/protocols")?;
    let counts = table.lines().filter_map(|line| {
        let mut words = line.split_ascii_whitespace();
        Some([words.next()?, words.nth(1)?])
    });
    // A protocol appears when any pod of the node loads its module.
    Ok(counts.filter(|[name, count]| !name.starts_with("TCP") && *count != "0").flatten().collect())
}

fn status() -> io::Result<String> {
    lines("/proc/1/status", |line| {
        ["Name:", "Umask:", "TracerPid:", "SigPnd:", "ShdPnd:", "Mems_allowed:"]
            .iter()
            .any(|name| line.starts_with(name))
    })
}

/// The timer slack is not among them, since it takes a capability to change another process's.
fn tunables() -> io::Result<String> {
    let files = ["/proc/1/oom_score_adj", "/proc/1/autogroup", "/proc/1/coredump_filter"];
    Ok(files.map(|file| read_proc(file).unwrap_or_default()).concat())
}

fn streams() -> io::Result<String> {
    let describe = |(number, stream)| {
        let Stat { st_ino, st_mode, st_uid, st_gid, .. } = rustix::fs::fstat(stream)?;
        let size = rustix::pipe::fcntl_getpipe_size(stream);
        // Nobody empties the input, as the runtime does the others.
        let unread = (number == 0).then(|| rustix::io::ioctl_fionread(stream));
        let flags_and_locks =
            lines(&format!("/proc/1/fdinfo/{number}"), |line| !line.starts_with("pos:")).ok();
        Ok(format!(
            "{:?}",
            (st_ino, st_mode, st_uid, st_gid, size, unread, rustix::fs::fcntl_getfl(stream), flags_and_locks)
        ))
    };
    standard_streams().into_iter().enumerate().map(describe).collect()
}

fn lines(file: &str, counts: fn(&str) -> bool) -> io::Result<String> {
    Ok(read_proc(file)?.lines().filter(|line| counts(line)).collect())
}
