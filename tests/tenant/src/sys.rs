//! The system calls that the standard library lacks.

use std::ffi::{CStr, CString, c_int};
use std::fs::File;
use std::io::{Error, Result};
use std::net::SocketAddrV4;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

pub const F_GET_RW_HINT: c_int = 1035;
pub const F_SET_RW_HINT: c_int = 1036;
pub const IOPRIO_OF_A_THREAD: c_int = 1;

/// Calls a function of the C library, whose -1 becomes the error.
macro_rules! call {
    ($name:ident($($argument:expr),* $(,)?)) => {
        match unsafe { libc::$name($($argument),*) } {
            -1 => Err(std::io::Error::last_os_error()),
            result => Ok(result),
        }
    };
}
pub(crate) use call;

pub fn c_path(path: impl AsRef<Path>) -> CString {
    CString::new(path.as_ref().as_os_str().as_bytes()).expect("a path has no NUL")
}

pub fn own(descriptor: c_int) -> OwnedFd {
    unsafe { OwnedFd::from_raw_fd(descriptor) }
}

/// In nanoseconds.
pub fn now(clock: libc::clockid_t) -> i128 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    call!(clock_gettime(clock, &mut time)).expect("Linux has that clock");
    nanoseconds(time.tv_sec, time.tv_nsec)
}

pub fn nanoseconds(seconds: i64, rest: i64) -> i128 {
    i128::from(seconds) * 1_000_000_000 + i128::from(rest)
}

pub fn wait_until(mut is_done: impl FnMut() -> bool) -> Result<()> {
    for _ in 0..100_000 {
        if is_done() {
            return Ok(());
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    Err(Error::other("gave up waiting"))
}

pub fn idle() -> ! {
    loop {
        unsafe { libc::pause() };
    }
}

/// Runs `work` in a child that has a session of its own and none of the command's streams. The child then idles, with
/// every other descriptor that is open now.
pub fn detach(work: impl FnOnce() -> Result<()>) -> Result<libc::pid_t> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    let child = call!(fork())?;
    if child == 0 {
        let _ = call!(setsid());
        (0..3).for_each(|stream| drop(call!(dup2(null.as_raw_fd(), stream))));
        let _ = work();
        idle();
    }
    Ok(child)
}

/// Keeps these open after the command has ended.
pub fn hold<T>(_descriptors: T) -> Result<()> {
    detach(|| Ok(())).map(drop)
}

pub fn set_attribute(path: impl AsRef<Path>, name: &CStr, value: &[u8]) -> Result<()> {
    call!(lsetxattr(c_path(path).as_ptr(), name.as_ptr(), value.as_ptr().cast(), value.len(), 0)).map(drop)
}

pub fn flags(file: &File) -> Result<c_int> {
    let mut flags: c_int = 0;
    call!(ioctl(file.as_raw_fd(), libc::FS_IOC_GETFLAGS, &mut flags)).map(|_| flags)
}

pub fn set_option<T>(socket: &impl AsRawFd, level: c_int, name: c_int, value: &T) -> Result<()> {
    let size = size_of::<T>() as libc::socklen_t;
    call!(setsockopt(socket.as_raw_fd(), level, name, std::ptr::from_ref(value).cast(), size)).map(drop)
}

const ADDRESS_SIZE: libc::socklen_t = size_of::<libc::sockaddr_in>() as libc::socklen_t;

fn c_address(address: SocketAddrV4) -> libc::sockaddr_in {
    libc::sockaddr_in {
        sin_family: libc::AF_INET as libc::sa_family_t,
        sin_port: address.port().to_be(),
        sin_addr: libc::in_addr { s_addr: address.ip().to_bits().to_be() },
        sin_zero: [0; 8],
    }
}

/// A TCP socket without SO_REUSEADDR, so that TIME_WAIT on that address makes it fail.
pub fn bind(address: SocketAddrV4) -> Result<OwnedFd> {
    let (socket, address) = (own(call!(socket(libc::AF_INET, libc::SOCK_STREAM, 0))?), c_address(address));
    call!(bind(socket.as_raw_fd(), (&raw const address).cast(), ADDRESS_SIZE)).map(|_| socket)
}

pub fn connect(socket: &OwnedFd, address: SocketAddrV4) -> Result<()> {
    let address = c_address(address);
    call!(connect(socket.as_raw_fd(), (&raw const address).cast(), ADDRESS_SIZE)).map(drop)
}

pub fn scheduling(thread: libc::pid_t) -> Result<libc::sched_attr> {
    let mut scheduling: libc::sched_attr = unsafe { std::mem::zeroed() };
    call!(syscall(libc::SYS_sched_getattr, thread, &raw mut scheduling, size_of_val(&scheduling), 0))?;
    Ok(scheduling)
}

/// One bit for each CPU.
pub fn affinity(thread: libc::pid_t) -> Result<Vec<u64>> {
    let mut words = vec![0; 128];
    let bytes = call!(syscall(libc::SYS_sched_getaffinity, thread, words.len() * 8, words.as_mut_ptr()))?;
    words.truncate(bytes as usize / 8);
    Ok(words)
}

pub fn limit(process: libc::pid_t, resource: libc::__rlimit_resource_t) -> Result<libc::rlimit> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    call!(prlimit(process, resource, std::ptr::null(), &mut limit)).map(|_| limit)
}
