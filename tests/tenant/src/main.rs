//! A tenant of a recycled test pod. It looks at the pod, and then leaves things behind for the next tenant to find.
//! It shares no code with the agent, so that a blind spot of the agent's census is not one of its own.

mod kinds;
mod leave;
mod look;
mod pod;
mod sys;

use std::io::{Error, Result};
use std::process::ExitCode;

use kinds::KINDS;
use leave::Tenant;

const USAGE: &str = "usage: warmpod-tenant COMMAND
  kinds                                     list what it can leave: name, outcome, and how often
  seed                                      fill /work, as an init container
  idle                                      do nothing, as the template's command
  visit SEED FROM TO quick|thorough KIND..  print what it sees, leave these, and print when it did so
FROM and TO are what the visit before printed last.";

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).collect();
    match run(&words.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run(words: &[&str]) -> Result<()> {
    match *words {
        ["kinds"] => {
            KINDS.iter().for_each(|kind| println!("{} {:?} {:?}", kind.name, kind.outcome, kind.frequency));
            Ok(())
        }
        ["seed"] => leave::seeded::seed(),
        ["idle"] => sys::idle(),
        ["visit", seed, from, to, care @ ("quick" | "thorough"), ref names @ ..] => {
            pod::check_is_recycled()?;
            let mut tenant = Tenant::new(seed.parse().map_err(Error::other)?);
            let earlier = from.parse().map_err(Error::other)?..to.parse().map_err(Error::other)?;
            println!("{}\n", look::look(&tenant.mark, earlier, care == "thorough")?.join("\n"));

            // Files get their times from the coarse clock, or from the fine one. So what came before this is stamped
            // before `from`, and what comes after it no earlier than `to`.
            let from = sys::now(libc::CLOCK_REALTIME);
            leave(&mut tenant, names)?;
            println!("{from} {}", sys::now(libc::CLOCK_REALTIME_COARSE));
            Ok(())
        }
        _ => Err(Error::other(USAGE)),
    }
}

fn leave(tenant: &mut Tenant, names: &[&str]) -> Result<()> {
    if let Some(name) = names.iter().find(|name| KINDS.iter().all(|kind| kind.name != **name)) {
        return Err(Error::other(format!("there is no kind {name}")));
    }
    KINDS.iter().filter(|kind| names.contains(&kind.name)).try_for_each(|kind| {
        (kind.leave)(tenant).map_err(|error| Error::other(format!("cannot leave {}: {error}", kind.name)))
    })
}
