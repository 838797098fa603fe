//! Real faults. Those that outlast a scenario are undone when their value is dropped.

use std::net::SocketAddr;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::cluster::{SCRIPT, run};
use crate::process::free_port;
use crate::{Kubernetes, eventually};

/// Signals the example server in the pod of this UID.
pub fn signal_server(pod_uid: &str, signal: Signal) {
    let variable = format!("POD_UID={pod_uid}");
    let is_it = |pid: &i32| {
        let read = |file| std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
        read("comm") == b"warmpod-example\n"
            && read("environ").split(|byte| *byte == 0).any(|entry| entry == variable.as_bytes())
    };
    let entries = std::fs::read_dir("/proc").expect("/proc is mounted").flatten();
    let pid = entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .find(is_it)
        .expect("the pod's server runs");
    kill(Pid::from_raw(pid), signal).expect("the server can be signalled");
}

/// A node without power.
pub struct PowerCut(&'static str);

impl PowerCut {
    pub fn of(node: &'static str) -> PowerCut {
        let number = node.trim_start_matches("node-");
        run(SCRIPT, &["kill", number]);
        PowerCut(number)
    }

    /// Switches it on again, and waits until it takes pods.
    pub async fn end(self, kubernetes: &Kubernetes) {
        let node = format!("nodes/node-{}", self.0);
        drop(self);
        let untainted =
            async || kubernetes.get(&node).await.is_some_and(|node| node["spec"]["taints"].is_null());
        eventually("the node is back", async || kubernetes.calls_ready(&node).await && untainted().await)
            .await;
    }
}

impl Drop for PowerCut {
    fn drop(&mut self) {
        run(SCRIPT, &["start", self.0]);
    }
}

pub struct Cordon(String);

impl Cordon {
    pub async fn of(kubernetes: &Kubernetes, node: &str) -> Cordon {
        kubernetes.patch(&format!("nodes/{node}"), json!({"spec": {"unschedulable": true}})).await;
        Cordon(node.into())
    }
}

impl Drop for Cordon {
    fn drop(&mut self) {
        run("kubectl", &["uncordon", &self.0]);
    }
}

/// Drops every packet from the services to a port, on all pods. The kubelets still reach them.
pub struct Partition(String);

impl Partition {
    pub fn from_port(port: u16) -> Partition {
        let table = format!("cut{port}");
        let chain = format!("chain out {{ type filter hook output priority 0; tcp dport {port} drop; }}");
        run("nft", &[&format!("table ip {table} {{ {chain}; }}")]);
        Partition(table)
    }
}

impl Drop for Partition {
    fn drop(&mut self) {
        run("nft", &["delete", "table", "ip", &self.0]);
    }
}

/// A TCP relay. Cutting it looks like a crash of the server: connections break, and new ones are refused.
pub struct Link {
    pub address: SocketAddr,
    up: watch::Sender<bool>,
}

impl Link {
    pub(crate) async fn to(server: &'static str) -> Link {
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let (up, mut state) = watch::channel(true);
        tokio::spawn(async move {
            while state.wait_for(|up| *up).await.is_ok() {
                tokio::select! {
                    () = relay(address, server) => {}
                    _ = state.wait_for(|up| !up) => {}
                }
            }
        });
        Link { address, up }
    }

    pub fn set_up(&self, up: bool) {
        self.up.send_replace(up);
    }
}

async fn relay(address: SocketAddr, server: &'static str) {
    let listener = TcpListener::bind(address).await.expect("the port is free");
    let mut connections = tokio::task::JoinSet::new();
    while let Ok((mut client, _)) = listener.accept().await {
        connections.spawn(async move {
            let mut server = TcpStream::connect(server).await?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
}
