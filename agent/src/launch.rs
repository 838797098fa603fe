//! Starts a program with no signal blocked. The standard library's children would inherit the agent's blocked signals.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, OsString, c_int};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use nix::fcntl::OFlag;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::signal::SigSet;
use nix::sys::stat::Mode;
use rustix::fs::Access;
use rustix::io::Errno;
use rustix::process::Pid;

pub type Variables = BTreeMap<OsString, OsString>;

const NEW_SESSION: PosixSpawnFlags =
    PosixSpawnFlags::from_bits_retain(nix::libc::POSIX_SPAWN_SETSID as c_int);
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub enum Stdio<'a> {
    /// The agent's.
    Inherited,
    /// Input, output and errors. The program leads a new session, so it cannot prompt on the container's terminal.
    These([BorrowedFd<'a>; 3]),
    /// A terminal's path. The program leads a new session, which gets its terminal by opening it.
    Terminal(&'a CStr),
}

/// The program starts in the agent's current folder, with the calling thread's user.
pub fn launch(
    program: &OsStr,
    arguments: &[OsString],
    variables: &Variables,
    stdio: Stdio,
) -> io::Result<Pid> {
    let words = std::iter::once(program).chain(arguments.iter().map(OsString::as_os_str));
    let words = words.map(|word| CString::new(word.as_bytes())).collect::<Result<Vec<_>, _>>()?;
    let pairs = variables
        .iter()
        .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()));
    let pairs = pairs.collect::<Result<Vec<_>, _>>()?;
    let file = find(program, variables.get(OsStr::new("PATH")).map_or(DEFAULT_PATH.as_ref(), |path| path))?;

    let mut actions = PosixSpawnFileActions::init()?;
    let leadership = match stdio {
        Stdio::Inherited => PosixSpawnFlags::empty(),
        Stdio::These(streams) => {
            (0..).zip(streams).try_for_each(|(number, fd)| actions.add_dup2(fd.as_raw_fd(), number))?;
            NEW_SESSION
        }
        Stdio::Terminal(path) => {
            actions.add_open(0, path, OFlag::O_RDWR, Mode::empty())?;
            actions.add_dup2(0, 1)?;
            actions.add_dup2(0, 2)?;
            NEW_SESSION
        }
    };
    let mut attributes = PosixSpawnAttr::init()?;
    attributes.set_sigmask(&SigSet::empty())?;
    attributes.set_sigdefault(&SigSet::all())?;
    attributes.set_flags(
        leadership | PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF,
    )?;
    let pid = posix_spawn(&file, &actions, &attributes, &words, &pairs)?;
    Ok(Pid::from_raw(pid.as_raw()).expect("no child is process 0"))
}

/// `posix_spawnp` would search the agent's PATH instead of the program's.
fn find(program: &OsStr, path: &OsStr) -> io::Result<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return Ok(program.into());
    }
    let files =
        || std::env::split_paths(path).map(|folder| folder.join(program)).filter(|file| file.is_file());
    let runnable = files().find(|file| rustix::fs::access(file, Access::EXEC_OK).is_ok());
    runnable.or_else(|| files().next()).ok_or(Errno::NOENT.into())
}
