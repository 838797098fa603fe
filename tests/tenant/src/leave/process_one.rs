//! Changes to the agent's own process, which has the tenant's user ID. Every later command would inherit them.

use std::fs::File;
use std::io::{Error, Result};

use super::{Tenant, refused};
use crate::pod;
use crate::sys::{self, call};

/// The C library keeps these for itself, and lets no program block them.
const UNBLOCKABLE: [libc::c_int; 2] = [32, 33];

pub fn signals(tenant: &mut Tenant) -> Result<()> {
    let signals = (1..=libc::SIGRTMAX()).filter(|signal| !UNBLOCKABLE.contains(signal));
    tenant
        .random
        .choose_multiple(signals, 8)
        .into_iter()
        .try_for_each(|signal| call!(kill(1, signal)).map(drop))
}

pub fn proc_settings(_: &mut Tenant) -> Result<()> {
    ["oom_score_adj", "oom_adj", "coredump_filter", "comm", "mem"]
        .iter()
        .try_for_each(|name| refused(name, File::options().write(true).open(format!("/proc/1/{name}"))))
}

fn make_nicer(tenant: &mut Tenant, thread: libc::pid_t) -> Result<()> {
    let niceness = sys::scheduling(thread)?.sched_nice + tenant.random.i32(1..4);
    call!(setpriority(libc::PRIO_PROCESS, thread.cast_unsigned(), niceness)).map(drop)
}

pub fn niceness(tenant: &mut Tenant) -> Result<()> {
    make_nicer(tenant, 1)
}

/// Lowers a limit that the agent never comes near.
fn lower_limit(tenant: &mut Tenant, is_hard: bool) -> Result<()> {
    let resources = [libc::RLIMIT_MSGQUEUE, libc::RLIMIT_LOCKS, libc::RLIMIT_RTTIME, libc::RLIMIT_NOFILE];
    let resource = resources[tenant.random.usize(..resources.len())];
    let mut limit = sys::limit(1, resource)?;
    limit.rlim_cur -= tenant.random.u64(1..100);
    if is_hard {
        limit.rlim_max = limit.rlim_cur;
    }
    call!(prlimit(1, resource, &limit, std::ptr::null_mut())).map(drop)
}

pub fn hard_limit(tenant: &mut Tenant) -> Result<()> {
    lower_limit(tenant, true)
}

pub fn soft_limit(tenant: &mut Tenant) -> Result<()> {
    lower_limit(tenant, false)
}

/// Takes its first CPU away, so it needs two.
pub fn affinity(_: &mut Tenant) -> Result<()> {
    let mut words = sys::affinity(1)?;
    words.iter_mut().filter(|word| **word != 0).take(1).for_each(|word| *word &= *word - 1);
    call!(syscall(libc::SYS_sched_setaffinity, 1, words.len() * 8, words.as_ptr())).map(drop)
}

pub fn scheduler(tenant: &mut Tenant) -> Result<()> {
    let policies = [libc::SCHED_BATCH, libc::SCHED_OTHER | libc::SCHED_RESET_ON_FORK];
    let policy = policies[tenant.random.usize(..policies.len())];
    call!(sched_setscheduler(1, policy, &libc::sched_param { sched_priority: 0 })).map(drop)
}

/// Linux ignores it before 6.12.
pub fn time_slice(tenant: &mut Tenant) -> Result<()> {
    let scheduling =
        libc::sched_attr { sched_runtime: tenant.random.u64(5_000_000..9_000_000), ..sys::scheduling(1)? };
    call!(syscall(libc::SYS_sched_setattr, 1, &raw const scheduling, 0)).map(drop)
}

pub fn io_priority(tenant: &mut Tenant) -> Result<()> {
    const BEST_EFFORT: libc::c_int = 2 << 13;
    let priority = BEST_EFFORT | tenant.random.i32(5..8);
    call!(syscall(libc::SYS_ioprio_set, sys::IOPRIO_OF_A_THREAD, 1, priority)).map(drop)
}

/// A thread may end meanwhile, but not the one that has just started this command.
fn on_other_threads(mut change: impl FnMut(libc::pid_t) -> Result<()>) -> Result<()> {
    let others = pod::agents_threads()?.into_iter().filter(|thread| *thread != 1);
    let changed = others.filter_map(|thread| change(thread).ok()).count();
    if changed == 0 { Err(Error::other("no other thread could be changed")) } else { Ok(()) }
}

pub fn thread_niceness(tenant: &mut Tenant) -> Result<()> {
    on_other_threads(|thread| make_nicer(tenant, thread))
}

/// A signal that is sent to a thread which blocks it stays pending, for /proc to show.
pub fn thread_signal(tenant: &mut Tenant) -> Result<()> {
    let signal = tenant.random.i32(40..60);
    on_other_threads(|thread| call!(syscall(libc::SYS_tgkill, 1, thread, signal)).map(drop))
}
