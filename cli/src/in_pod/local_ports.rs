//! The addresses that `warmpod run` gives its command for a recycled pod. The pod's own would lead to its next lease too.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use warmpod_client::Lease;
use warmpod_model::agent;

use super::forward::serve;
use super::session::Session;
use crate::connect::Link;

/// Puts a local port in the place of each of the lease's addresses but the agent's. They are served, through the agent,
/// until the result is dropped.
pub async fn localize(link: &Link, lease: &mut Lease) -> anyhow::Result<JoinSet<()>> {
    // Opened by the first connection, since the command may need no way to the pod.
    let way = Arc::new((OnceCell::new(), link.clone(), lease.id.clone()));
    let agent = move || {
        let way = way.clone();
        async move {
            let (session, link, id) = &*way;
            Ok(session.get_or_try_init(|| Session::open(link, id)).await?.agent(None))
        }
    };
    let (mut servers, mut locals) = (JoinSet::new(), BTreeMap::new());
    for address in lease.endpoints.values_mut().chain([&mut lease.address]) {
        let port = address.parse::<SocketAddr>().context("the lease has an address with no port")?.port();
        if port == agent::PORT {
            continue;
        }
        let local = match locals.get(&port) {
            Some(local) => *local,
            None => {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
                let listener = listener.context("cannot listen on 127.0.0.1")?;
                let local = listener.local_addr()?;
                servers.spawn(serve(listener, port, agent.clone()));
                local
            }
        };
        locals.insert(port, local);
        *address = local.to_string();
    }
    Ok(servers)
}
