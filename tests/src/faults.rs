//! Real faults. Those that outlast a scenario are undone when their value is dropped.

use std::path::PathBuf;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::cluster::{SCRIPT, run};
pub use crate::link::Link;
use crate::{Kubernetes, Stack, eventually};

/// Like `run`, but other tasks go on meanwhile.
pub(crate) async fn run_aside(program: &'static str, args: &[&str]) {
    let args: Vec<String> = args.iter().map(|arg| arg.to_string()).collect();
    let task =
        tokio::task::spawn_blocking(move || run(program, &Vec::from_iter(args.iter().map(String::as_str))));
    task.await.expect("the program succeeds");
}

/// The example server in the pod of this UID.
fn server_of(pod_uid: &str) -> Option<Pid> {
    find_process("warmpod-example", &format!("POD_UID={pod_uid}"))
}

/// The agent in the pod of this UID.
pub fn agent_of(pod_uid: &str) -> Pid {
    find_process("warmpod-agent", &format!("WARMPOD_POD_UID={pod_uid}")).expect("the pod's agent runs")
}

fn find_process(program: &str, variable: &str) -> Option<Pid> {
    let is_it = |pid: &i32| {
        let read = |file| std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
        read("comm").trim_ascii() == program.as_bytes()
            && read("environ").split(|byte| *byte == 0).any(|entry| entry == variable.as_bytes())
    };
    let entries = std::fs::read_dir("/proc").expect("/proc is mounted").flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).find(is_it).map(Pid::from_raw)
}

/// Signals the example server in the pod of this UID.
pub fn signal_server(pod_uid: &str, signal: Signal) {
    kill(server_of(pod_uid).expect("the pod's server runs"), signal).expect("the server can be signalled");
}

/// A process that has stopped, such as a pod's server, while its kernel still accepts connections.
pub struct Freeze(Pid);

impl Freeze {
    /// Returns once the server has really stopped, or `None` if the pod has none.
    pub async fn of(pod_uid: &str) -> Option<Freeze> {
        Freeze::of_process(server_of(pod_uid)?).await
    }

    pub async fn of_process(pid: Pid) -> Option<Freeze> {
        kill(pid, Signal::SIGSTOP).ok()?;
        let status = || std::fs::read_to_string(format!("/proc/{pid}/status")).ok();
        eventually("the process stops", async || status().is_none_or(|status| status.contains("(stopped)")))
            .await;
        Some(Freeze(pid))
    }
}

impl Drop for Freeze {
    fn drop(&mut self) {
        // The pod may have been deleted.
        let _ = kill(self.0, Signal::SIGCONT);
    }
}

/// A part of the cluster that was killed with SIGKILL. Every stack on the cluster feels it.
pub struct Crash(Option<[&'static str; 2]>);

impl Crash {
    /// Of `postgres` or `apiserver`.
    pub async fn of(server: &'static str) -> Crash {
        run_aside(SCRIPT, &["crash", server]).await;
        Crash(Some(["revive", server]))
    }

    pub async fn of_node(node: &'static str) -> Crash {
        let number = node.trim_start_matches("node-");
        run_aside(SCRIPT, &["kill", number]).await;
        Crash(Some(["start", number]))
    }

    /// Starts it again, and waits until it answers.
    pub async fn end(mut self) {
        if let Some(remedy) = self.0.take() {
            run_aside(SCRIPT, &remedy).await;
        }
    }
}

impl Drop for Crash {
    fn drop(&mut self) {
        if let Some(remedy) = self.0 {
            run(SCRIPT, &remedy);
        }
    }
}

/// A dump of a stack's database.
pub struct Backup(PathBuf);

/// The loss of the database. The services are to be stopped or cut off while it is emptied or restored.
impl Stack {
    pub async fn back_up(&self) -> Backup {
        let file = self.folder.join("backup.dump");
        run_aside("pg_dump", &["--format=custom", "--file", &file.to_string_lossy(), &self.database_url()])
            .await;
        Backup(file)
    }

    pub async fn empty_database(&self) {
        let (url, server) = (self.database_url(), format!("{}/postgres", self.server_url()));
        let name = url.rsplit('/').next().unwrap_or_default();
        let (drop, create) =
            (format!("DROP DATABASE {name} WITH (FORCE)"), format!("CREATE DATABASE {name}"));
        run_aside("psql", &["-X", "-v", "ON_ERROR_STOP=1", "-c", &drop, "-c", &create, &server]).await;
    }

    pub async fn restore(&self, backup: &Backup) {
        self.empty_database().await;
        let (url, file) = (self.database_url(), backup.0.to_string_lossy());
        run_aside("pg_restore", &["--single-transaction", "--dbname", &url, &file]).await;
    }

    /// Runs `warmpod recover`, and returns what it prints.
    pub async fn recover(&self) -> String {
        let output = self.command(&["recover"]).env("DATABASE_URL", self.database_url()).output().await;
        let output = output.expect("the command starts");
        assert!(output.status.success(), "recover failed: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }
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

/// A break in the network, as the services see it. The kubelets still reach their pods.
pub struct Partition(String);

impl Partition {
    /// Drops every packet to a port, on any host.
    pub fn from_port(port: u16) -> Partition {
        Partition::new(format!("cut{port}"), &format!("tcp dport {port} drop"))
    }

    /// Refuses every connection to a pod, so that probes fail without waiting for their timeout.
    pub fn from_pod(ip: &str) -> Partition {
        let rule = format!("ip daddr {ip} meta l4proto tcp reject with tcp reset");
        Partition::new(format!("cut{}", ip.replace('.', "_")), &rule)
    }

    /// Refuses those to some of its ports, and lets the pod's own connections be.
    pub fn from_pod_ports(ip: &str, ports: &[u16]) -> Partition {
        let ports = Vec::from_iter(ports.iter().map(u16::to_string)).join(", ");
        let rule = format!("ip daddr {ip} tcp dport {{ {ports} }} reject with tcp reset");
        Partition::new(format!("refuse{}", ip.replace('.', "_")), &rule)
    }

    /// Drops every packet to one port of a pod, so that a call there waits, and goes through afterwards.
    pub fn stalling(ip: &str, port: u16) -> Partition {
        Partition::new(
            format!("stall{}", ip.replace('.', "_")),
            &format!("ip daddr {ip} tcp dport {port} drop"),
        )
    }

    fn new(table: String, rule: &str) -> Partition {
        let chain = format!("chain out {{ type filter hook output priority 0; {rule}; }}");
        run("nft", &[&format!("table ip {table} {{ {chain}; }}")]);
        Partition(table)
    }
}

impl Drop for Partition {
    fn drop(&mut self) {
        run("nft", &["delete", "table", "ip", &self.0]);
    }
}
