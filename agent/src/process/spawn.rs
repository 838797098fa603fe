//! Turns a request into a process, on pipes or on a terminal.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use super::login;
use super::wire::{Config, Pty, Start};
use crate::error::{Code, Error, Result};
use crate::lease::{Env, check_env};
use crate::user::User;

/// The agent's ends of a process's standard streams.
pub enum Streams {
    Pipes { stdin: Option<OwnedFd>, stdout: OwnedFd, stderr: OwnedFd },
    Terminal { master: OwnedFd, slave: OwnedFd },
}

/// It runs as `user`, so the pipes and the terminal are that user's, who can then open them as /dev/stdout.
pub fn spawn(start: &Start, user: &User, lease_env: &Env) -> Result<(u32, Streams)> {
    let command = command(start, user, lease_env)?;
    let cannot = |error| Error::io(format_args!("cannot start {}", start.process.cmd), error);
    match start.pty {
        Some(pty) => on_terminal(command, pty, cannot),
        None => on_pipes(command, start.stdin.unwrap_or(true)).map_err(cannot),
    }
}

fn command(start: &Start, user: &User, lease_env: &Env) -> Result<Command> {
    let Config { cmd, args, envs, cwd } = &start.process;
    if cmd.is_empty() {
        return Err(Code::InvalidArgument.because("process.cmd is empty"));
    }
    check_env(envs)?;
    let folder = user.resolve(cwd.as_deref().unwrap_or_default());
    // The kernel gives the same errors for the folder as for the program. The dot asks for the right to enter it.
    let wanted = std::fs::metadata(folder.join(".")).map_err(|error| {
        Code::InvalidArgument.because(format!("cannot work in {}: {error}", folder.display()))
    })?;
    // E2B's SDK asks for bash in every image.
    let lacks_bash = cmd == "/bin/bash" && !Path::new(cmd).exists();
    let mut command = Command::new(if lacks_bash { "/bin/sh" } else { cmd });
    match &args[..] {
        [l, c, script] if cmd == "/bin/bash" && l == "-l" && c == "-c" => {
            let path = envs.get("PATH").or(lease_env.get("PATH")).cloned().or(std::env::var("PATH").ok());
            command.args([l, c, &login::keep_path(&path.unwrap_or_default(), script)])
        }
        _ => command.args(args),
    };
    // Told of a folder, a static program's standard library forks, which is slower than its posix_spawn.
    if !std::fs::metadata(".").is_ok_and(|here| (here.dev(), here.ino()) == (wanted.dev(), wanted.ino())) {
        command.current_dir(&folder);
    }
    command.env("PWD", &folder).env("HOME", &user.home).env("USER", &user.name).env("LOGNAME", &user.name);
    command.envs(start.pty.map(|_| ("TERM", "xterm-256color"))).envs(lease_env).envs(envs);
    Ok(command)
}

fn on_pipes(mut command: Command, has_stdin: bool) -> std::io::Result<(u32, Streams)> {
    command.stdin(if has_stdin { Stdio::piped() } else { Stdio::null() });
    let ((stdout, to_stdout), (stderr, to_stderr)) = (std::io::pipe()?, std::io::pipe()?);
    let mut child = command.stdout(to_stdout).stderr(to_stderr).process_group(0).spawn()?;
    let stdin = child.stdin.take().map(OwnedFd::from);
    Ok((child.id(), Streams::Pipes { stdin, stdout: stdout.into(), stderr: stderr.into() }))
}

fn on_terminal(
    command: Command,
    pty: Pty,
    cannot: impl Fn(std::io::Error) -> Error,
) -> Result<(u32, Streams)> {
    let no_terminal = |error| Code::ResourceExhausted.because(format!("cannot open a terminal: {error}"));
    let (master, slave) = pty_process::blocking::open().map_err(no_terminal)?;
    rustix::termios::tcsetwinsize(&master, pty.size()).map_err(|error| cannot(error.into()))?;
    // Without it, erasing a character of several bytes would leave all but its last.
    let mut modes = rustix::termios::tcgetattr(&master).map_err(|error| cannot(error.into()))?;
    modes.input_modes |= rustix::termios::InputModes::IUTF8;
    rustix::termios::tcsetattr(&master, rustix::termios::OptionalActions::Now, &modes)
        .map_err(|error| cannot(error.into()))?;
    let kept = slave.as_fd().try_clone_to_owned().map_err(&cannot)?;
    let child = pty_process::blocking::Command::from(command).spawn(slave).map_err(|error| match error {
        pty_process::Error::Io(error) => cannot(error),
        other => cannot(std::io::Error::other(other.to_string())),
    })?;
    Ok((child.id(), Streams::Terminal { master: master.into(), slave: kept }))
}
