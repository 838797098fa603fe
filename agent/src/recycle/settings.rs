//! What a process of the same user can set on process 1, and on the streams that the template's command shares with it.

use std::os::fd::BorrowedFd;

use ioprio::{Priority, Target};
use rustix::fs::{self, Gid, Mode, OFlags, Stat};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use rustix::{pipe, stdio};

use super::restore::NOW;
use super::verdict::Verdict;

const RESOURCES: [Resource; 16] = {
    use Resource::*;
    [
        Cpu, Fsize, Data, Stack, Core, Rss, Nproc, Nofile, Memlock, As, Locks, Sigpending, Msgqueue, Nice,
        Rtprio, Rttime,
    ]
};

/// Of the main thread, which is the only one that outlasts a lease.
#[derive(Debug)]
pub struct Settings {
    limits: [Rlimit; RESOURCES.len()],
    affinity: Option<CpuSet>,
    io_priority: Option<Priority>,
}

impl Settings {
    pub fn record() -> Settings {
        Settings {
            limits: RESOURCES.map(getrlimit),
            affinity: sched_getaffinity(Some(Pid::INIT)).ok(),
            io_priority: ioprio::get_priority(main_thread()).ok(),
        }
    }

    pub fn restore(&self) -> Verdict {
        let now = Settings::record();
        for ((resource, limit), now) in RESOURCES.into_iter().zip(self.limits).zip(now.limits) {
            if limit != now {
                setrlimit(resource, limit).map_err(|_| "a hard limit of process 1 was lowered")?;
            }
        }
        if let Some(affinity) = self.affinity.filter(|_| self.affinity != now.affinity) {
            sched_setaffinity(Some(Pid::INIT), &affinity).map_err(|_| "process 1's affinity has changed")?;
        }
        if let Some(priority) = self.io_priority.filter(|_| self.io_priority != now.io_priority) {
            ioprio::set_priority(main_thread(), priority)
                .map_err(|_| "process 1's I/O priority has changed")?;
        }
        Ok(())
    }
}

fn main_thread() -> Target {
    Target::Process(ioprio::Pid::from_raw(1))
}

pub fn standard_streams() -> [BorrowedFd<'static>; 3] {
    [stdio::stdin(), stdio::stdout(), stdio::stderr()]
}

pub struct Streams(Vec<Stream>);

struct Stream {
    flags: OFlags,
    stat: Stat,
    pipe_size: Option<usize>,
}

impl Streams {
    pub fn record() -> Verdict<Streams> {
        let record = |fd| {
            let pipe_size = pipe::fcntl_getpipe_size(fd).ok();
            Ok(Stream { flags: fs::fcntl_getfl(fd)?, stat: fs::fstat(fd)?, pipe_size })
        };
        let streams: rustix::io::Result<_> = standard_streams().into_iter().map(record).collect();
        streams.map(Streams).map_err(|_| "the container's standard streams cannot be read")
    }

    pub fn restore(&self) -> Verdict {
        let restored = self.0.iter().enumerate().try_for_each(|(number, stream)| stream.restore(number));
        restored.map_err(|_| "the container's standard streams cannot be restored")
    }
}

impl Stream {
    fn restore(&self, number: usize) -> rustix::io::Result<()> {
        let fd = standard_streams()[number];
        let now = fs::fstat(fd)?;
        if (now.st_mode, now.st_gid) != (self.stat.st_mode, self.stat.st_gid) {
            fs::fchown(fd, None, Some(Gid::from_raw(self.stat.st_gid)))?;
            fs::fchmod(fd, Mode::from_raw_mode(self.stat.st_mode))?;
        }
        fs::fcntl_setfl(fd, self.flags)?;
        if let Some(size) = self.pipe_size {
            pipe::fcntl_setpipe_size(fd, size)?;
            // It fails only where a lease could not have set them either.
            let _ = fs::futimens(fd, &NOW);
        }
        // Its locks, its owner and its signal go with the old description. Most runtimes let the user open a new one.
        let flags = (self.flags & OFlags::RWMODE) | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let Ok(fresh) = fs::open(format!("/proc/1/fd/{number}"), flags, Mode::empty()) else { return Ok(()) };
        fs::fcntl_setfl(&fresh, self.flags)?;
        [stdio::dup2_stdin, stdio::dup2_stdout, stdio::dup2_stderr][number](&fresh)
    }
}
