//! The duties of process 1: to start the template's command, and to end the container.

use std::ffi::OsString;

use rustix::process::{DumpableBehavior, Resource, Rlimit};

use crate::children::{Children, exit};
use crate::error::{Code, Error, Result};
use crate::lease::{Key, Turn};
use crate::listen::Listeners;
use crate::log::log;
use crate::recycle::Recycler;
use crate::routes::Agent;
use crate::signals;
use crate::template::Template;
use crate::tenancy::Seat;
use crate::user::User;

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
        let key = Key::parse(&variable("WARMPOD_HOOK_PUBLIC_KEY")?)?;
        // Before any other code runs, which could take the addresses or change the user's home.
        let (listeners, user) = (Listeners::bind(port)?, User::own());
        let children = Children::reap();
        let stop = signals::watch(blocked, children).map_err(unwatched)?;
        let template = Template::new(command, children);
        let recycler = Recycler::if_asked(listeners.port(), template)?;
        let doubt = recycler.as_ref().and_then(Recycler::doubt);
        let seat = Seat::new(key, children, if recycler.is_some() { Turn::First } else { Turn::Only });
        let agent = Agent::new(&variable("WARMPOD_POD_UID")?, seat, listeners.port(), recycler)?;
        log(format_args!("listening on port {} as {}", listeners.port(), user.name));
        if let Some(doubt) = doubt {
            log(format_args!("this pod will serve one lease only: {doubt}"));
        }
        template.start(agent.seat.current()?.lease.clone()).await?;
        listeners.serve(agent);
        let Ok(signal) = stop.await else { return std::future::pending().await };
        template.stop(signal).await;
        exit(0)
    })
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
