//! Who used the CPU during a phase.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use warmpod_tests::simulation::{NODES_THREAD, SERVER_THREAD};
use warmpod_tests::{SERVICES, Stack, seconds};

use crate::machine::{Memory, busy_time, ended_children_time, process_time, settle, thread_time, threads};

pub const POSTGRES: &str = "Postgres";
const NATS: &str = "NATS";
const CALLERS: &str = "the callers";
const PODS: &str = "the pods";
const API_SERVER: &str = "API server and etcd";
const AGENTS: &str = "the agents";
const COMMANDS: &str = "the agents' commands";
const NODES: &str = "kubelets and containerd";

/// Each thread's user and CPU time, by its folder.
type Reading = HashMap<PathBuf, (&'static str, Duration)>;

pub struct Phase<'a> {
    stack: &'a Stack,
    threads: Reading,
    busy: Duration,
    began: Instant,
}

#[derive(Default)]
pub struct Profile {
    pub lasted: Duration,
    busy: Duration,
    users: HashMap<&'static str, Duration>,
}

impl<'a> Phase<'a> {
    pub fn begin(stack: &'a Stack) -> Phase<'a> {
        Phase { stack, threads: read(stack), busy: busy_time(), began: Instant::now() }
    }

    /// Lets the machine settle, prints a line for a profiler to attach on, and begins a second later.
    pub async fn announce(stack: &'a Stack, name: &str) -> Phase<'a> {
        let (busy, pid) = (settle(seconds(20)).await, stack.service("cache").id());
        println!("  TIMING {name} in 1 s: cache pid {pid} ({busy:.2} cores are busy)");
        tokio::time::sleep(seconds(1)).await;
        Phase::begin(stack)
    }

    pub fn end(self) -> Profile {
        let (lasted, busy) = (self.began.elapsed(), busy_time().saturating_sub(self.busy));
        let (now, mut users) = (read(self.stack), HashMap::new());
        for (thread, (user, time)) in &now {
            let before = self.threads.get(thread).map_or(Duration::ZERO, |(_, time)| *time);
            *users.entry(*user).or_default() += time.saturating_sub(before);
        }
        // When a process of Postgres ends, as a vacuum's does, all its time passes to its parent's count.
        let postgres = |reading: &Reading| -> Duration {
            reading.values().filter(|(user, _)| *user == POSTGRES).map(|(_, time)| *time).sum()
        };
        users.insert(POSTGRES, postgres(&now).saturating_sub(postgres(&self.threads)));
        Profile { lasted, busy, users }
    }
}

impl Profile {
    pub fn add(&mut self, other: Profile) {
        self.lasted += other.lasted;
        self.busy += other.busy;
        for (user, time) in other.users {
            *self.users.entry(user).or_default() += time;
        }
    }

    pub fn busy_cores(&self) -> f64 {
        self.busy.div_duration_f64(self.lasted)
    }

    pub fn time_of(&self, user: &str) -> Duration {
        self.users.get(user).copied().unwrap_or_default()
    }

    pub fn percent_of_a_core(&self, user: &str) -> f64 {
        100.0 * self.time_of(user).div_duration_f64(self.lasted)
    }

    /// Each user's time, in all and for each of `count` units of work.
    pub fn print(&self, phase: &str, count: usize, unit: &str) {
        let users = SERVICES.into_iter().chain([POSTGRES, NATS, CALLERS, PODS, API_SERVER]);
        let users =
            users.chain([NODES, AGENTS, COMMANDS].into_iter().filter(|user| self.users.contains_key(user)));
        let mut rows = Vec::from_iter(users.map(|user| (user, self.time_of(user))));
        rows.push(("everything else", self.busy.saturating_sub(self.users.values().sum())));
        rows.push(("the whole machine", self.busy));
        println!(
            "  CPU time, {phase}: {:.2} s with {:.2} cores busy:",
            self.lasted.as_secs_f64(),
            self.busy_cores()
        );
        for (user, time) in rows {
            let time = time.as_secs_f64();
            println!("    {user:<26}{time:>8.3} s {:>9.0} µs a {unit}", time * 1e6 / count as f64);
        }
    }

    /// Each service's CPU use in the phase, and its memory now.
    pub fn print_services(&self, stack: &Stack) {
        println!("    {:<14}% of a core   resident MiB  anonymous  file-backed     peak", "");
        let services = SERVICES.map(|name| (name, stack.service(name).id()));
        for (name, pid) in services.into_iter().chain([(NATS, stack.nats.id())]) {
            let (cpu, Memory { resident, anonymous, file_backed, peak }) =
                (self.percent_of_a_core(name), Memory::of(pid));
            println!(
                "    {name:<14}{cpu:>11.2}{resident:>15.1}{anonymous:>11.1}{file_backed:>13.1}{peak:>9.1}"
            );
        }
        println!("    {POSTGRES:<14}{:>11.2}", self.percent_of_a_core(POSTGRES));
    }
}

/// Outside Postgres and the agents that last, a thread that ends during a phase is missed, so its time goes to "everything else".
fn read(stack: &Stack) -> Reading {
    let name_of = |folder: &Path| std::fs::read_to_string(folder.join("comm")).unwrap_or_default();
    let network_of = |folder: &Path| std::fs::read_link(folder.join("ns/net")).ok();
    let network = network_of(Path::new("/proc/self"));
    // Nodes and pods have networks of their own, but mounts from the cluster's folder.
    let nodes = format!("{}/node-", std::env::var("CLUSTER_STATE").unwrap_or_default());

    let mut processes = vec![(NATS, stack.nats.id())];
    let running = SERVICES.into_iter().filter(|name| stack.service(name).is_running());
    processes.extend(running.map(|name| (name, stack.service(name).id())));
    let mut agents = Vec::new();
    for entry in std::fs::read_dir("/proc").expect("/proc is mounted").flatten() {
        let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        // The machine may run another cluster, or a Postgres of its own.
        let is_ours = || network_of(&entry.path()) == network;
        let is_on_our_node =
            || std::fs::read_to_string(entry.path().join("mountinfo")).is_ok_and(|it| it.contains(&nodes));
        match name_of(&entry.path()).trim_end() {
            "postgres" if is_ours() => processes.push((POSTGRES, pid)),
            "kube-apiserver" | "etcd" if is_ours() => processes.push((API_SERVER, pid)),
            "warmpod-example" => processes.push((PODS, pid)),
            "kubelet" | "containerd" if is_on_our_node() => processes.push((NODES, pid)),
            "warmpod-agent" if is_on_our_node() => agents.push(entry.path()),
            _ => {}
        }
    }
    let postgres = processes.iter().filter(|(user, _)| *user == POSTGRES);
    let ended = postgres.map(|(_, pid)| PathBuf::from(format!("/proc/{pid}")));
    let ended = ended.map(|process| (process.clone(), (POSTGRES, ended_children_time(&process))));
    let agents = agents.into_iter().flat_map(|agent| {
        let commands = (agent.join("children"), (COMMANDS, ended_children_time(&agent)));
        [commands, (agent.clone(), (AGENTS, process_time(&agent)))]
    });
    let mine = threads(std::process::id()).filter_map(|thread| match name_of(&thread).trim_end() {
        SERVER_THREAD => Some((PODS, thread)),
        NODES_THREAD => None,
        _ => Some((CALLERS, thread)),
    });
    (processes.iter().flat_map(|&(user, pid)| threads(pid).map(move |thread| (user, thread))))
        .chain(mine)
        .map(|(user, thread)| (thread.clone(), (user, thread_time(&thread))))
        .chain(ended)
        .chain(agents)
        .collect()
}
