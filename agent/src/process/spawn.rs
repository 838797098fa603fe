//! Turns a request into a process, on pipes or on a terminal.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::process::Pid;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, OptionalActions};

use super::login;
use super::wire::{Config, Pty, Start};
use crate::error::{Code, Error, Result};
use crate::launch::{Stdio, Variables, launch};
use crate::lease::{Env, check_env};
use crate::user::User;

/// The agent's ends of a process's standard streams.
pub enum Streams {
    Pipes { stdin: Option<OwnedFd>, stdout: OwnedFd, stderr: OwnedFd },
    Terminal { master: OwnedFd, slave: OwnedFd },
}

/// It runs as `user`, so the pipes and the terminal are that user's, who can then open them as /dev/stdout.
pub fn spawn(start: &Start, user: &User, lease_env: &Env) -> Result<(Pid, Streams)> {
    let Config { cmd, args, envs, cwd } = &start.process;
    if cmd.is_empty() {
        return Err(Code::InvalidArgument.because("process.cmd is empty"));
    }
    check_env(envs)?;
    let folder = user.resolve(cwd.as_deref().unwrap_or_default());
    let variables = variables(start, user, &folder, lease_env);
    let mut arguments: Vec<OsString> = args.iter().map(OsString::from).collect();
    if let ("/bin/bash", [login, inline, script]) = (cmd.as_str(), &args[..])
        && [login, inline] == ["-l", "-c"]
        && let Some(path) = variables.get(&OsString::from("PATH")).and_then(|path| path.to_str())
    {
        arguments[2] = login::keep_path(path, script).into();
    }
    // E2B's SDK asks for bash in every image.
    let program = if cmd == "/bin/bash" && !Path::new(cmd).exists() { "/bin/sh" } else { cmd };
    let cannot = |error| Error::io(format_args!("cannot start {cmd}"), error);
    let launch = |stdio: Stdio| launch(program.as_ref(), &arguments, &variables, stdio);

    // This moves the whole agent, which starts one process at a time and otherwise uses only absolute paths.
    std::env::set_current_dir(&folder).map_err(|error| {
        Code::InvalidArgument.because(format!("cannot work in {}: {error}", folder.display()))
    })?;
    match start.pty {
        Some(pty) => {
            let unopened = |error| Error::io("cannot open a terminal", error);
            let (master, slave, path) = open_terminal(pty).map_err(unopened)?;
            Ok((launch(Stdio::Terminal(&path)).map_err(cannot)?, Streams::Terminal { master, slave }))
        }
        None => on_pipes(launch, start.stdin.unwrap_or(true)).map_err(cannot),
    }
}

/// A later one replaces an earlier one.
fn variables(start: &Start, user: &User, folder: &Path, lease_env: &Env) -> Variables {
    let name = user.name.as_ref();
    let own =
        [("HOME", user.home.as_os_str()), ("PWD", folder.as_os_str()), ("USER", name), ("LOGNAME", name)];
    let own = own.into_iter().chain(start.pty.map(|_| ("TERM", "xterm-256color".as_ref())));
    let given =
        lease_env.iter().chain(&start.process.envs).map(|(name, value)| (name.as_str(), value.as_ref()));
    let mut variables: Variables = std::env::vars_os().collect();
    variables.extend(own.chain(given).map(|(name, value)| (name.into(), value.to_owned())));
    variables
}

fn on_pipes(launch: impl FnOnce(Stdio) -> io::Result<Pid>, has_stdin: bool) -> io::Result<(Pid, Streams)> {
    let (input, stdin): (OwnedFd, _) = if has_stdin {
        io::pipe().map(|(reader, writer)| (reader.into(), Some(writer.into())))?
    } else {
        (File::open("/dev/null")?.into(), None)
    };
    let ((stdout, output), (stderr, errors)) = (io::pipe()?, io::pipe()?);
    let pid = launch(Stdio::These([input.as_fd(), output.as_fd(), errors.as_fd()]))?;
    Ok((pid, Streams::Pipes { stdin, stdout: stdout.into(), stderr: stderr.into() }))
}

/// Its master, its slave, and the slave's path.
fn open_terminal(wanted: Pty) -> rustix::io::Result<(OwnedFd, OwnedFd, std::ffi::CString)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags)?;
    pty::unlockpt(&master)?;
    let path = pty::ptsname(&master, Vec::new())?;
    let slave = rustix::fs::open(&path, flags.into(), rustix::fs::Mode::empty())?;
    termios::tcsetwinsize(&master, wanted.size())?;
    // Without it, erasing a character of several bytes would erase only the last.
    let mut modes = termios::tcgetattr(&slave)?;
    modes.input_modes |= InputModes::IUTF8;
    termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
    Ok((master, slave, path))
}
