//! The duties of process 1: to start the template's command, and to end the container.

use std::ffi::OsString;
use std::io::Write;
use std::time::Duration;

use rustix::process::{DumpableBehavior, Pid, Resource, Rlimit, Signal, getpid};

use crate::children::{Child, Children};
use crate::error::{Code, Error, Result};
use crate::launch::{Stdio, launch};
use crate::lease::Lease;
use crate::listen::Listeners;
use crate::routes::Agent;
use crate::signals;
use crate::user::User;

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
    let unwatched = |error| Error::io("cannot watch for signals", error);
    let blocked = signals::block().map_err(unwatched)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Error::io("cannot start", error))?.block_on(async {
        let lease = Lease::of_pod(&variable("WARMPOD_HOOK_PUBLIC_KEY")?)?;
        // Before any other code runs, which could take the addresses or change the user's home.
        let (listeners, user) = (Listeners::bind(port)?, User::own());
        let children = Children::reap();
        let stop = signals::watch(blocked, children).map_err(unwatched)?;
        let agent = Agent::new(&variable("WARMPOD_POD_UID")?, lease, children, listeners.port())?;
        log(format_args!("listening on port {} as {}", listeners.port(), user.name));
        let command = start(children, command).await?;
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
    let (program, arguments, variables) =
        (program.clone(), arguments.to_vec(), std::env::vars_os().collect());
    let spawn = move || match launch(&program, &arguments, &variables, Stdio::Inherited) {
        Ok(pid) => Ok((pid, ())),
        Err(error) => Err(Error::io(doing, error)),
    };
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

fn exit(code: i32) -> ! {
    if getpid().is_init() {
        // This is kill(-1). The kernel does it too, but only after it has freed the port for the code to take.
        let _ = rustix::process::kill_process_group(Pid::INIT, Signal::KILL);
    }
    std::process::exit(code)
}
