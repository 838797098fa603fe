//! A TCP relay that can be cut, or turned to another server.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::eventually;
use crate::process::free_port;

/// Cutting it looks like a crash of the server: connections break, and new ones are refused.
pub struct Link {
    pub address: SocketAddr,
    route: watch::Sender<Route>,
}

#[derive(Clone)]
struct Route {
    server: String,
    up: bool,
}

impl Link {
    /// It has a thread of its own, so a test that blocks does not hold the services up.
    pub async fn to(server: &str) -> Link {
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let (route, routes) = watch::channel(Route { server: server.into(), up: true });
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a runtime can be made").block_on(follow(address, routes));
        });
        eventually("the link is up", async || TcpStream::connect(address).await.is_ok()).await;
        Link { address, route }
    }

    pub fn set_up(&self, up: bool) {
        self.route.send_if_modified(|route| std::mem::replace(&mut route.up, up) != up);
    }

    /// Returns once no more bytes can pass.
    pub async fn cut(&self) {
        self.set_up(false);
        eventually("the link is down", async || TcpStream::connect(self.address).await.is_err()).await;
    }

    pub(crate) fn turn_to(&self, server: &str) {
        self.route.send_replace(Route { server: server.into(), up: true });
    }
}

async fn follow(address: SocketAddr, mut routes: watch::Receiver<Route>) {
    loop {
        let Route { server, up } = routes.borrow_and_update().clone();
        tokio::select! {
            () = relay(address, &server), if up => {}
            changed = routes.changed() => if changed.is_err() { return },
        }
    }
}

async fn relay(address: SocketAddr, server: &str) {
    // A child of this process holds the port between its fork and its exec.
    let Ok(listener) = TcpListener::bind(address).await else {
        return tokio::time::sleep(Duration::from_millis(20)).await;
    };
    let mut connections = JoinSet::new();
    while let Ok((mut client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let server = server.to_owned();
        connections.spawn(async move {
            let mut server = TcpStream::connect(server).await?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
}
