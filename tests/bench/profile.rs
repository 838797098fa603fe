//! Who used the CPU during a phase.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use warmpod_tests::simulation::SERVER_THREAD;
use warmpod_tests::{SERVICES, Stack, seconds};

use crate::machine::{Memory, busy_time, settle, thread_time, threads};

const POSTGRES: &str = "Postgres";
const NATS: &str = "NATS";
const CALLERS: &str = "the callers";
const PODS: &str = "the pods";
const API_SERVER: &str = "API server and etcd";

/// Each thread's user and CPU time, by its folder.
type Reading = HashMap<PathBuf, (&'static str, Duration)>;

pub struct Phase<'a> {
    stack: &'a Stack,
    threads: Reading,
    busy: Duration,
    began: Instant,
}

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
        let mut users = HashMap::new();
        for (thread, (user, time)) in read(self.stack) {
            let before = self.threads.get(&thread).map_or(Duration::ZERO, |(_, time)| *time);
            *users.entry(user).or_default() += time.saturating_sub(before);
        }
        Profile { lasted, busy, users }
    }
}

impl Profile {
    pub fn busy_cores(&self) -> f64 {
        self.busy.div_duration_f64(self.lasted)
    }

    fn time_of(&self, user: &str) -> Duration {
        self.users.get(user).copied().unwrap_or_default()
    }

    pub fn percent_of_a_core(&self, user: &str) -> f64 {
        100.0 * self.time_of(user).div_duration_f64(self.lasted)
    }

    pub fn print_per_lease(&self, leases: usize) {
        let others = SERVICES.iter().filter(|name| **name != "cache").chain(&[NATS]);
        let mut rows =
            ["cache", POSTGRES, CALLERS, PODS, API_SERVER].map(|user| (user, self.time_of(user))).to_vec();
        rows.push(("other services and NATS", others.map(|user| self.time_of(user)).sum()));
        rows.push(("everything else", self.busy.saturating_sub(self.users.values().sum())));
        rows.push(("the whole machine", self.busy));
        println!(
            "  CPU time in {:.2} s, with {:.2} cores busy:",
            self.lasted.as_secs_f64(),
            self.busy_cores()
        );
        for (user, time) in rows {
            let time = time.as_secs_f64();
            println!("    {user:<26}{time:>8.3} s {:>9.0} µs a lease", time * 1e6 / leases as f64);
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

/// A thread that ends during a phase is missed, so its time goes to "everything else".
fn read(stack: &Stack) -> Reading {
    let name_of = |folder: &Path| std::fs::read_to_string(folder.join("comm")).unwrap_or_default();
    let network_of = |folder: &Path| std::fs::read_link(folder.join("ns/net")).ok();
    let network = network_of(Path::new("/proc/self"));

    let mut processes = vec![(NATS, stack.nats.id())];
    let running = SERVICES.into_iter().filter(|name| stack.service(name).is_running());
    processes.extend(running.map(|name| (name, stack.service(name).id())));
    for entry in std::fs::read_dir("/proc").expect("/proc is mounted").flatten() {
        let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        // The machine may run another cluster, or a Postgres of its own.
        let is_ours = || network_of(&entry.path()) == network;
        match name_of(&entry.path()).trim_end() {
            "postgres" if is_ours() => processes.push((POSTGRES, pid)),
            "kube-apiserver" | "etcd" if is_ours() => processes.push((API_SERVER, pid)),
            "warmpod-example" => processes.push((PODS, pid)),
            _ => {}
        }
    }
    let me = std::process::id();
    let servers = threads(me).filter(|thread| name_of(thread).trim_end() == SERVER_THREAD);
    (processes.into_iter().flat_map(|(user, pid)| threads(pid).map(move |thread| (user, thread))))
        .chain(servers.map(|thread| (PODS, thread)))
        .chain([(CALLERS, format!("/proc/{me}/task/{me}").into())])
        .map(|(user, thread)| (thread.clone(), (user, thread_time(&thread))))
        .collect()
}
