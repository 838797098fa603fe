//! What the kernel keeps for processes to share.

use std::ffi::{c_int, c_long};
use std::fs::File;
use std::io::Result;
use std::os::fd::AsRawFd;

use super::{Tenant, refused};
use crate::pod::{KEY_NAME, LOCKED};
use crate::sys::{c_path, call, hold, own};

/// With no name, or with a mode that shuts its owner out, as often as not.
fn key_and_flags(tenant: &mut Tenant) -> (libc::key_t, c_int) {
    let key = if tenant.random.bool() { libc::IPC_PRIVATE } else { tenant.random.i32(1..) };
    (key, libc::IPC_CREAT | if tenant.random.bool() { 0o600 } else { 0 })
}

/// The second segment is locked into memory, where the limit allows.
pub fn shared_memory(tenant: &mut Tenant) -> Result<()> {
    let (key, flags) = key_and_flags(tenant);
    call!(shmget(key, tenant.random.usize(1..65536), flags))?;
    let locked = call!(shmget(libc::IPC_PRIVATE, 4096, 0o600))?;
    let _ = call!(shmctl(locked, libc::SHM_LOCK, std::ptr::null_mut()));
    Ok(())
}

pub fn semaphores(tenant: &mut Tenant) -> Result<()> {
    let (key, flags) = key_and_flags(tenant);
    call!(semget(key, tenant.random.i32(1..16), flags)).map(drop)
}

pub fn messages(tenant: &mut Tenant) -> Result<()> {
    let (key, flags) = key_and_flags(tenant);
    let queue = call!(msgget(key, flags | 0o200))?;
    let message: [c_long; 2] = [1, tenant.random.i64(..)];
    call!(msgsnd(queue, message.as_ptr().cast(), size_of::<c_long>(), libc::IPC_NOWAIT)).map(drop)
}

pub fn posix_queue(tenant: &mut Tenant) -> Result<()> {
    let mut sizes: libc::mq_attr = unsafe { std::mem::zeroed() };
    (sizes.mq_maxmsg, sizes.mq_msgsize) = (1, 64);
    let (name, mode) = (c_path(format!("/{}", tenant.mark)), if tenant.random.bool() { 0o600 } else { 0 });
    let queue = own(call!(mq_open(name.as_ptr(), libc::O_CREAT | libc::O_WRONLY, mode, &sizes))?);
    call!(mq_send(queue.as_raw_fd(), tenant.mark.as_ptr().cast(), tenant.mark.len(), 0)).map(drop)
}

pub fn pty(_: &mut Tenant) -> Result<()> {
    hold(own(call!(posix_openpt(libc::O_RDWR | libc::O_NOCTTY))?))
}

pub fn locks(_: &mut Tenant) -> Result<()> {
    let lock = |path: &&str| File::open(path).and_then(|file| file.lock_shared().map(|()| file));
    hold(LOCKED.iter().map(lock).collect::<Result<Vec<_>>>()?)
}

/// The session's keyring is the container's own, unlike the user's.
pub fn keyring(tenant: &mut Tenant) -> Result<()> {
    let (value, size, keyring) = (tenant.mark.as_ptr(), tenant.mark.len(), libc::KEY_SPEC_SESSION_KEYRING);
    let added = call!(syscall(libc::SYS_add_key, c"user".as_ptr(), KEY_NAME.as_ptr(), value, size, keyring));
    refused("add_key", added)
}
