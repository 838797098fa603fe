//! `warmpod exec`: a command in the pod, with this process's streams and signals.

use std::convert::Infallible;
use std::future::pending;
use std::io::{self, ErrorKind, IsTerminal, Read};
use std::pin::pin;
use std::time::Duration;

use anyhow::Context;
use futures::{Stream, StreamExt, TryStreamExt};
use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGQUIT, SIGTERM, SIGWINCH};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;
use warmpod_agent_client::{Agent, Command, Control, Error, Event, INPUT_CHUNK, Process};

use super::args::ExecArgs;
use super::streams::unbuffered;
use super::terminal::{self, RawMode};
use crate::say::say;
use crate::signals::{self, killed_by};

/// How long the pod has to take a signal.
const SIGNAL_TIMEOUT: Duration = Duration::from_secs(10);
/// The user's way out from a command that ignores signals: this one kills it.
const LAST_SIGNAL: usize = 3;
/// What a pipe holds.
const READ_SIZE: usize = 64 << 10;

enum End {
    Exited(u8),
    /// warmpod leaves first, as if this signal had killed it.
    Left(Signal),
    /// The same, after [`LAST_SIGNAL`] signals.
    GaveUp(Signal),
}

pub async fn exec(agent: Agent, args: &ExecArgs) -> anyhow::Result<u8> {
    // A terminal would echo piped input, change its bytes and hide its end.
    let is_on_terminal = args.tty && (!args.stdin || io::stdin().is_terminal());
    if args.tty && !is_on_terminal {
        say("standard input is not a terminal, so the command gets none");
    }
    let mut signals = signals::catch(&[SIGINT, SIGQUIT, SIGTERM, SIGHUP])?;
    let resizes = signals::catch(&[SIGWINCH])?;
    let mut start = pin!(agent.start(command(args, is_on_terminal)));
    let started = tokio::select! {
        started = &mut start => started,
        Some(signal) = signals.next() => {
            if let Ok(Ok(process)) = timeout(SIGNAL_TIMEOUT, start).await {
                let _ = send(&process.control(), SIGKILL).await;
            }
            return Ok(killed_by(signal as i32));
        }
    };
    let process = match started {
        Err(error) if error.is("not_found") || error.is("permission_denied") => {
            eprintln!("error: {error}");
            return Ok(if error.is("not_found") { 127 } else { 126 });
        }
        started => started?,
    };
    let control = process.control();
    let end = async {
        let _raw = (is_on_terminal && args.stdin).then(RawMode::enter).transpose()?;
        tokio::select! {
            end = pass_output(process) => end,
            end = pass_signals(&control, signals, is_on_terminal) => end,
            end = pass_input(&control, is_on_terminal), if args.stdin => end,
            never = pass_sizes(&control, resizes), if is_on_terminal => match never {},
        }
    };
    let end = end.await;
    // The agent would let the command run on, with nobody to read its output or to end its input.
    let stop = match end {
        Ok(End::Exited(code)) => return Ok(code),
        Ok(End::GaveUp(_)) => SIGKILL,
        _ if is_on_terminal => SIGHUP,
        _ => SIGTERM,
    };
    let _ = send(&control, stop).await;
    end.map(|end| match end {
        End::Exited(code) => code,
        End::Left(signal) | End::GaveUp(signal) => killed_by(signal as i32),
    })
}

fn command(args: &ExecArgs, is_on_terminal: bool) -> Command {
    let mut command = Command::new(&args.command);
    if is_on_terminal {
        command = command.on_terminal(terminal::size());
    }
    if args.stdin {
        command = command.with_stdin();
    }
    if let Some(cwd) = &args.cwd {
        command = command.workdir(cwd);
    }
    args.env.iter().fold(command, |command, (name, value)| command.env(name, value))
}

async fn pass_output(mut process: Process) -> anyhow::Result<End> {
    let (mut stdout, mut stderr) = (unbuffered(io::stdout())?, unbuffered(io::stderr())?);
    loop {
        let written = match process.try_next().await?.context("the command's end was not told")? {
            Event::Stdout(bytes) => write(&mut stdout, &bytes).await,
            Event::Stderr(bytes) => write(&mut stderr, &bytes).await,
            Event::Exit(code) => return Ok(End::Exited(code as u8)),
        };
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(End::Left(SIGPIPE)),
            written => written.context("cannot write the command's output")?,
        }
    }
}

async fn write(stream: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).await?;
    stream.flush().await
}

async fn pass_signals(
    control: &Control,
    signals: impl Stream<Item = Signal> + Unpin,
    is_on_terminal: bool,
) -> anyhow::Result<End> {
    let mut signals = signals.zip(futures::stream::iter(1..));
    while let Some((signal, count)) = signals.next().await {
        match signal {
            // A shell on a terminal ignores SIGTERM, and the user's own terminal must be put right.
            SIGTERM | SIGHUP if is_on_terminal => return Ok(End::Left(signal)),
            _ if count == LAST_SIGNAL => return Ok(End::GaveUp(signal)),
            _ => send(control, signal).await.with_context(|| format!("cannot pass {signal} on"))?,
        }
    }
    pending().await
}

/// The signals that are sent have the same numbers on every Unix.
async fn send(control: &Control, signal: Signal) -> anyhow::Result<()> {
    match timeout(SIGNAL_TIMEOUT, control.signal(signal as i32)).await.context("the pod does not answer")? {
        // The command has just ended.
        Err(error) if error.is("not_found") => Ok(()),
        outcome => Ok(outcome?),
    }
}

/// Input that fails is not closed, since the command would take a part of it for the whole.
async fn pass_input(control: &Control, is_on_terminal: bool) -> anyhow::Result<End> {
    let (mut reads, mut batch) = (read_stdin(), Vec::new());
    let outcome = loop {
        // What was read during one call goes in the next, so that a distant pod is not fed a line at a time.
        if reads.recv_many(&mut batch, INPUT_CHUNK).await == 0 {
            if is_on_terminal {
                return Ok(End::Left(SIGHUP));
            }
            break control.close_stdin().await;
        }
        let pieces: io::Result<Vec<_>> = batch.drain(..).collect();
        if let Err(error) = control.input(&pieces.context("cannot read standard input")?.concat()).await {
            break Err(error);
        }
    };
    match outcome {
        Err(error) if !wants_no_more(&error) => Err(error).context("cannot pass standard input on"),
        _ => pending().await,
    }
}

/// Whether the command has ended, or has closed its input.
fn wants_no_more(error: &Error) -> bool {
    error.is("not_found") || error.is("failed_precondition")
}

/// On a thread, since a read of standard input cannot be cancelled.
fn read_stdin() -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, reads) = mpsc::channel(16);
    std::thread::spawn(move || {
        let mut buffer = vec![0; READ_SIZE];
        loop {
            let read = match io::stdin().read(&mut buffer) {
                Ok(0) => return,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                read => read.map(|count| buffer[..count].to_vec()),
            };
            let has_failed = read.is_err();
            if sender.blocking_send(read).is_err() || has_failed {
                return;
            }
        }
    });
    reads
}

async fn pass_sizes(control: &Control, mut resizes: impl Stream + Unpin) -> Infallible {
    while resizes.next().await.is_some() {
        // A size that is lost is no reason to end a session.
        let _ = control.resize(terminal::size()).await;
    }
    pending().await
}
