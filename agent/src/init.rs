//! The duties of process 1: to start the template's command, and to end the container.

use std::ffi::{OsString, c_int};
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use rustix::process::{DumpableBehavior, Pid, Resource, Rlimit, Signal, getpid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::{Cause, Origin, Sent};
use tokio::sync::oneshot;

use crate::children::{Child, Children};
use crate::error::{Code, Error, Result};
use crate::lease::Lease;
use crate::listen::Listeners;
use crate::routes::Agent;
use crate::user::User;

/// A runtime sends the image's STOPSIGNAL, which is SIGQUIT for nginx and SIGWINCH for httpd.
const STOP_SIGNALS: [c_int; 7] = [SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGWINCH];
/// How long the template's command has to end.
const GRACE: Duration = Duration::from_secs(2);
/// More than the agent's limits add up to. Some runtimes give 1,024.
const DESCRIPTORS: u64 = 16384;

/// It returns only if the agent cannot start.
pub fn run(port: u16, command: &[OsString]) -> Result<()> {
    // No process without CAP_SYS_PTRACE can then read the agent's memory or descriptors, whatever its user.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .map_err(|error| Error::io("cannot hide the agent's memory", error))?;
    allow_descriptors().map_err(|error| Error::io("cannot raise the limit on open files", error))?;
    let stop = stop_signal().map_err(|error| Error::io("cannot watch for signals", error))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Error::io("cannot start", error))?.block_on(async {
        let lease = Lease::of_pod(&variable("WARMPOD_HOOK_PUBLIC_KEY")?)?;
        // Before any other code runs, which could take the addresses or change the user's home.
        let (listeners, user) = (Listeners::bind(port)?, User::own());
        let children = Children::reap()?;
        let agent = Agent::new(&variable("WARMPOD_POD_UID")?, lease, children, listeners.port())?;
        log(format_args!("listening on port {} as {}", listeners.port(), user.name));
        let command = start(children, command).await?;
        // Commands start sooner in the agent's own folder. Should this fail, they only start later.
        let _ = std::env::set_current_dir(&user.folder);
        listeners.serve(agent);
        tokio::select! {
            code = early_failure(command.as_ref(), agent.lease) => exit(code),
            Ok(signal) = stop => {
                if let Some(command) = &command && command.signal_alone(signal).is_ok() {
                    let _ = tokio::time::timeout(GRACE, command.ended()).await;
                }
                exit(0)
            }
        }
    })
}

/// `eprintln!` would panic if the template's command, which shares the stream, had made it non-blocking and filled it.
pub fn log(line: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("warmpod-agent: {line}\n").as_bytes());
}

fn variable(name: &str) -> Result<String> {
    let missing =
        |_| format!("{name} is not set: the agent runs in the pods of a pool that has `agent: {{}}`");
    std::env::var(name).map_err(missing).map_err(|why| Code::InvalidArgument.because(why))
}

fn allow_descriptors() -> rustix::io::Result<()> {
    let Rlimit { current, maximum } = rustix::process::getrlimit(Resource::Nofile);
    let current = current.map(|current| current.max(DESCRIPTORS).min(maximum.unwrap_or(u64::MAX)));
    rustix::process::setrlimit(Resource::Nofile, Rlimit { current, maximum })
}

async fn start(children: &Children, command: &[OsString]) -> Result<Option<Child>> {
    let Some((program, arguments)) = command.split_first() else { return Ok(None) };
    let doing = format!("cannot start the template's command, {}", program.display());
    let mut command = Command::new(program);
    command.args(arguments);
    let spawn = move || Ok((command.spawn().map_err(|error| Error::io(doing, error))?.id(), ()));
    Ok(Some(children.spawn(&User::own(), spawn).await?.0))
}

/// A pod whose command has failed must not be leased. One that is leased holds its holder's work, so it stays.
async fn early_failure(command: Option<&Child>, lease: &Lease) -> i32 {
    if let Some(command) = command {
        let end = command.ended().await;
        log(format_args!("the template's command ended with {end}"));
        if end.shell_code() != 0 && !lease.is_granted() {
            return end.shell_code();
        }
    }
    std::future::pending().await
}

/// Handlers, because children would inherit the blocked signals that a signalfd needs.
fn stop_signal() -> std::io::Result<oneshot::Receiver<Signal>> {
    let mut signals = SignalsInfo::<WithOrigin>::new(STOP_SIGNALS)?;
    let (sender, receiver) = oneshot::channel();
    std::thread::Builder::new().spawn(move || {
        let origin = signals.forever().find(|origin| !getpid().is_init() || is_from_outside(origin));
        origin.and_then(|origin| Signal::from_named_raw(origin.signal)).map(|signal| sender.send(signal))
    })?;
    Ok(receiver)
}

/// The kernel names a sender outside the PID namespace as process 0, and lets no process claim `kill` as its cause.
fn is_from_outside(origin: &Origin) -> bool {
    origin.cause == Cause::Sent(Sent::User) && origin.process.is_some_and(|sender| sender.pid == 0)
}

fn exit(code: i32) -> ! {
    if getpid().is_init() {
        // This is kill(-1). The kernel does it too, but only after it has freed the port for the code to take.
        let _ = rustix::process::kill_process_group(Pid::INIT, Signal::KILL);
    }
    std::process::exit(code)
}
