//! What Linux says of the machine's load, and of a process's CPU time and memory.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tokio::time::sleep;
use warmpod_tests::{PATIENCE, SERVICES, Stack, cluster, seconds};

use crate::size;

/// The unit of /proc/stat.
const TICK: Duration = Duration::from_millis(10);
const SETTLING_WINDOW: Duration = Duration::from_millis(500);
/// In cores. Kubernetes is never quite at rest.
const QUIET: f64 = 0.4;

/// Of all cores together, since boot.
pub fn busy_time() -> Duration {
    let stat = std::fs::read_to_string("/proc/stat").expect("/proc is mounted");
    let ticks: Vec<u64> = stat.split_whitespace().skip(1).map_while(|field| field.parse().ok()).collect();
    let [user, nice, system, _idle, _iowait, irq, softirq, ..] = ticks[..] else {
        panic!("/proc/stat starts with the CPU times")
    };
    TICK.mul_f64((user + nice + system + irq + softirq) as f64)
}

/// Waits until the machine is quiet, or `patience` is over. Returns how many cores were last busy.
pub async fn settle(patience: Duration) -> f64 {
    let give_up = Instant::now() + size(patience, Duration::ZERO);
    loop {
        let (began, before) = (Instant::now(), busy_time());
        sleep(SETTLING_WINDOW).await;
        let cores = busy_time().saturating_sub(before).div_duration_f64(began.elapsed());
        if cores < QUIET || Instant::now() >= give_up {
            return cores;
        }
    }
}

/// So that one part's pods are not being stopped while the next is timed.
pub fn wait_until_no_pod_is_left() {
    let began = Instant::now();
    while !cluster::run("kubectl", &["get", "pods", "--all-namespaces", "--output=name"]).is_empty() {
        assert!(began.elapsed() < PATIENCE, "the benchmarks need a cluster that has no other pods");
        std::thread::sleep(seconds(1));
    }
}

/// The folders of a process's threads; none if it has ended.
pub fn threads(pid: u32) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Exact, unlike the ticks in `stat`.
pub fn thread_time(folder: &Path) -> Duration {
    let text = std::fs::read_to_string(folder.join("schedstat")).unwrap_or_default();
    Duration::from_nanos(text.split(' ').next().and_then(|nanos| nanos.parse().ok()).unwrap_or_default())
}

/// With its threads that have ended.
pub fn process_time(folder: &Path) -> Duration {
    user_and_system_time(folder, 11)
}

/// Of the children that the process has seen end.
pub fn ended_children_time(folder: &Path) -> Duration {
    user_and_system_time(folder, 13)
}

/// Two fields of `stat`, counted from after the name, which may have spaces.
fn user_and_system_time(folder: &Path, first: usize) -> Duration {
    let stat = std::fs::read_to_string(folder.join("stat")).unwrap_or_default();
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(first).take(2);
    TICK * fields.filter_map(|ticks| ticks.parse::<u32>().ok()).sum::<u32>()
}

/// The most that any one service has had resident, in MiB.
pub fn highest_peak(stack: &Stack) -> f64 {
    SERVICES.iter().map(|name| Memory::of(stack.service(name).id()).peak).fold(0.0, f64::max)
}

/// In MiB.
pub struct Memory {
    pub resident: f64,
    pub anonymous: f64,
    pub file_backed: f64,
    /// The most that was resident since the process started.
    pub peak: f64,
}

impl Memory {
    pub fn of(pid: u32) -> Memory {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).expect("the process runs");
        let field = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name));
            let kib = line.and_then(|rest: &str| rest.trim_end_matches("kB").trim().parse::<f64>().ok());
            kib.unwrap_or_else(|| panic!("a process's status has {name}")) / 1024.0
        };
        let [resident, anonymous, file_backed, peak] =
            ["VmRSS:", "RssAnon:", "RssFile:", "VmHWM:"].map(field);
        Memory { resident, anonymous, file_backed, peak }
    }
}
