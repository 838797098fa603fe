//! The commands that work in a leased pod, through its agent.

mod args;
mod copy;
mod exec;
mod forward;
mod local_ports;
mod ports;
mod session;
mod streams;
mod terminal;

use warmpod_runtime::variable;

pub use self::args::PodCommand;
pub use self::local_ports::localize;
pub use self::session::Session;
use crate::connect::Link;
use crate::output::{self, Format};

/// Returns the exit code.
pub async fn act(link: &Link, command: PodCommand, format: Format) -> anyhow::Result<u8> {
    let open = async |named: Option<String>| {
        let lease = named.or_else(|| variable("WARMPOD_LEASE_ID"));
        let lease = lease.unwrap_or_else(|| refuse("name a lease, or run this under `warmpod run`"));
        Session::open(link, &lease).await
    };
    match command {
        PodCommand::Exec(args) => {
            let session = open(args.lease.clone()).await?;
            session.hold_during(exec::exec(session.agent(args.user.as_deref()), &args)).await
        }
        PodCommand::Cp { source, destination, user } => {
            let (lease, route) = copy::route(&source, &destination).unwrap_or_else(|why| refuse(why));
            let session = open(lease).await?;
            session.hold_during(copy::copy(session.agent(user.as_deref()), route)).await
        }
        PodCommand::PortForward { words, addresses } => {
            let (lease, forwards) = ports::forwards(&words).unwrap_or_else(|why| refuse(&why));
            let session = open(lease).await?;
            session.hold_during(forward::forward(session.agent(None), &addresses, &forwards)).await
        }
        PodCommand::Url { lease, port, ttl } => {
            anyhow::ensure!(
                link.gateway.is_some(),
                "only a gateway makes previews: give --gateway or WARMPOD_GATEWAY_URL"
            );
            let preview = open(lease).await?.agent(None).preview(port, ttl).await?;
            output::print(&output::document(&preview, format)?.unwrap_or(preview.url))?;
            Ok(0)
        }
    }
}

/// Exits as for any other wrong command line.
fn refuse(why: &str) -> ! {
    clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{why}\n")).exit()
}
