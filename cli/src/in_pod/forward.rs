//! `warmpod port-forward`: each connection to a local port becomes a tunnel to a port in the pod.

use std::future::ready;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::io::copy_bidirectional_with_sizes;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use warmpod_agent_client::Agent;
use warmpod_model::agent::DIALS_AT_ONCE;

use super::ports::Forward;
use crate::output;
use crate::say::say;

const BUFFER: usize = 64 << 10;
/// An accept fails at once, again and again, while the process is out of files.
const AFTER_FAILURE: Duration = Duration::from_millis(500);

/// Goes on until a signal ends the process.
pub async fn forward(agent: Agent, addresses: &[IpAddr], forwards: &[Forward]) -> anyhow::Result<u8> {
    // A connection takes two files, and a shell's soft limit may be as low as 256.
    let _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
    let (mut lines, mut servers) = (Vec::new(), Vec::new());
    for &Forward { mut local, remote } in forwards {
        for &ip in addresses {
            let wanted = SocketAddr::new(ip, local);
            let listener =
                TcpListener::bind(wanted).await.with_context(|| format!("cannot listen on {wanted}"))?;
            let address = listener.local_addr()?;
            local = address.port();
            lines.push(format!("Forwarding from {address} -> {remote}"));
            servers.push(serve(listener, remote, || ready(Ok(agent.clone()))));
        }
    }
    output::print(&lines.join("\n"))?;
    futures::future::join_all(servers).await;
    Ok(0)
}

pub async fn serve<A>(listener: TcpListener, port: u16, agent: impl Fn() -> A)
where
    A: Future<Output = anyhow::Result<Agent>> + Send + 'static,
{
    let dials = Arc::new(Semaphore::new(DIALS_AT_ONCE));
    loop {
        match listener.accept().await {
            Ok((connection, _)) => drop(tokio::spawn(relay(connection, agent(), port, dials.clone()))),
            Err(error) => {
                say(&format!("cannot accept a connection for port {port}: {error}"));
                tokio::time::sleep(AFTER_FAILURE).await;
            }
        }
    }
}

async fn relay(
    mut connection: TcpStream,
    agent: impl Future<Output = anyhow::Result<Agent>>,
    port: u16,
    dials: Arc<Semaphore>,
) {
    let _ = connection.set_nodelay(true);
    let tunnel = async {
        let _turn = dials.acquire().await;
        anyhow::Ok(agent.await?.connect_port(port).await?)
    };
    let is_whole = match tunnel.await {
        // A client that hangs up abruptly is too common to tell of.
        Ok(mut tunnel) => {
            copy_bidirectional_with_sizes(&mut connection, &mut tunnel, BUFFER, BUFFER).await.is_ok()
        }
        Err(error) => {
            say(&format!("cannot forward a connection to port {port}: {error:#}"));
            false
        }
    };
    if !is_whole {
        // A reset, so that the client does not take the part that it has for the whole.
        let _ = connection.set_zero_linger();
    }
}
