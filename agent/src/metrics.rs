//! What the container uses, from its control group and its disk.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use hyper::StatusCode;
use serde_json::{Value, json};

use crate::error::{Code, Error, Result};
use crate::http::{self, Response};
use crate::user::User;

/// Two periods of a CPU limit, so that a container at its limit shows as such.
const CPU_SAMPLE: Duration = Duration::from_millis(200);

pub async fn reply(query: &str) -> Result<Response> {
    let (user, samples) = (User::own(), !query.split('&').any(|pair| pair == "sample=false"));
    let folder = user.folder.clone();
    Ok(http::json(StatusCode::OK, &user.act(move || measure(&folder, samples)).await?))
}

fn measure(folder: &Path, samples: bool) -> Result<Value> {
    let group =
        Group { mount: "/sys/fs/cgroup".into(), membership: read("/proc/self/cgroup").unwrap_or_default() };
    let unreadable = || Code::Unimplemented.because("the container's usage is not in /sys/fs/cgroup");
    let busy = samples.then(|| group.busy_cores().ok_or_else(unreadable)).transpose()?;
    let node_cpus = rustix::thread::sched_getaffinity(None).map_or(1, |cpus| cpus.count()).into();
    let cpus = group.cpu_limit().map_or(node_cpus, |limit| limit.min(node_cpus));
    let memory = group.memory().ok_or_else(unreadable)?;
    let node_memory = read("/proc/meminfo").and_then(|text| field(&text, "MemTotal:")).map(|kib| kib << 10);
    let total = memory.limit.into_iter().chain(node_memory).min().ok_or_else(unreadable)?;
    let disk = rustix::fs::statvfs(folder).map_err(|error| Error::io("cannot measure the disk", error))?;
    Ok(json!({
        "ts": SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        "cpu_count": cpus.ceil() as u64,
        "cpu_used_pct": busy.map(|busy| (busy / cpus * 1e4).round().min(1e4) / 100.0),
        "mem_total": total,
        "mem_used": memory.used,
        "mem_cache": memory.cache,
        "mem_total_mib": total >> 20,
        "mem_used_mib": memory.used >> 20,
        "disk_used": disk.f_blocks.saturating_sub(disk.f_bfree) * disk.f_frsize,
        "disk_total": disk.f_blocks * disk.f_frsize,
    }))
}

/// The container's control group, of version 2 or 1.
struct Group {
    mount: PathBuf,
    /// The text of /proc/self/cgroup.
    membership: String,
}

#[derive(Debug, PartialEq)]
struct Memory {
    /// The working set, as the kubelet counts it: all but the cache that has not been used lately.
    used: u64,
    cache: u64,
    limit: Option<u64>,
}

impl Group {
    /// Version 2 has no controller's name. Most runtimes mount only the container's own group, so its path is not there.
    fn read(&self, controller: &str, file: &str) -> Option<String> {
        let top = self.mount.join(controller);
        let own = own_path(&self.membership, controller).and_then(|path| read(top.join(path).join(file)));
        own.or_else(|| read(top.join(file)))
    }

    fn number(&self, controller: &str, file: &str) -> Option<u64> {
        self.read(controller, file)?.trim().parse().ok()
    }

    fn cpu_time(&self) -> Option<Duration> {
        match self.read("", "cpu.stat") {
            Some(stat) => field(&stat, "usage_usec").map(Duration::from_micros),
            None => self.number("cpuacct", "cpuacct.usage").map(Duration::from_nanos),
        }
    }

    fn busy_cores(&self) -> Option<f64> {
        let (start, before) = (Instant::now(), self.cpu_time()?);
        std::thread::sleep(CPU_SAMPLE);
        Some(self.cpu_time()?.saturating_sub(before).div_duration_f64(start.elapsed()))
    }

    /// In cores. No limit is written as `max` or as -1.
    fn cpu_limit(&self) -> Option<f64> {
        let (quota, period): (u64, u64) = match self.read("", "cpu.max") {
            Some(text) => {
                let (quota, period) = text.trim().split_once(' ')?;
                (quota.parse().ok()?, period.parse().ok()?)
            }
            None => (self.number("cpu", "cpu.cfs_quota_us")?, self.number("cpu", "cpu.cfs_period_us")?),
        };
        (quota > 0 && period > 0).then(|| quota as f64 / period as f64)
    }

    fn memory(&self) -> Option<Memory> {
        let (controller, usage, limit, cache, inactive) = match self.read("", "memory.current") {
            Some(_) => ("", "memory.current", "memory.max", "file", "inactive_file"),
            None => (
                "memory",
                "memory.usage_in_bytes",
                "memory.limit_in_bytes",
                "total_cache",
                "total_inactive_file",
            ),
        };
        let stat = self.read(controller, "memory.stat").unwrap_or_default();
        Some(Memory {
            used: self.number(controller, usage)?.saturating_sub(field(&stat, inactive).unwrap_or(0)),
            cache: field(&stat, cache).unwrap_or(0),
            limit: self.number(controller, limit),
        })
    }
}

fn read(path: impl AsRef<Path>) -> Option<String> {
    std::fs::read_to_string(path).ok()
}

/// From lines such as `4:cpu,cpuacct:/a/b`, without the first slash.
fn own_path<'a>(membership: &'a str, controller: &str) -> Option<&'a str> {
    let mut lines = membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let (_, path) = lines.find(|(controllers, _)| controllers.split(',').any(|name| name == controller))?;
    Some(path.trim_start_matches('/'))
}

/// The number after `name`, in lines such as `inactive_file 4096`.
fn field(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| (words.next()? == name).then(|| words.next()?.parse().ok()))?
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn usage(membership: &str, files: &[(&str, &str)]) -> (Option<Duration>, Option<f64>, Option<Memory>) {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mount.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let group = Group { mount: mount.path().into(), membership: membership.into() };
        (group.cpu_time(), group.cpu_limit(), group.memory())
    }

    #[test]
    fn version_2_is_read_from_the_containers_own_group() {
        let files = [
            ("cpu.stat", "usage_usec 999000000\n"),
            ("pod/a/cpu.stat", "usage_usec 2000000\nuser_usec 5\n"),
            ("pod/a/cpu.max", "50000 100000\n"),
            ("pod/a/memory.current", "1000\n"),
            ("pod/a/memory.max", "max\n"),
            ("pod/a/memory.stat", "anon 600\nfile_mapped 1\nfile 400\ninactive_file 300\n"),
        ];
        let memory = Memory { used: 700, cache: 400, limit: None };
        assert_eq!(usage("0::/pod/a\n", &files), (Some(Duration::from_secs(2)), Some(0.5), Some(memory)));
    }

    #[test]
    fn version_1_is_read_where_only_the_containers_group_is_mounted() {
        let files = [
            ("cpuacct/cpuacct.usage", "3000000000\n"),
            ("cpu/cpu.cfs_quota_us", "-1\n"),
            ("cpu/cpu.cfs_period_us", "100000\n"),
            ("memory/memory.usage_in_bytes", "1000\n"),
            ("memory/memory.limit_in_bytes", "4096\n"),
            ("memory/memory.stat", "cache 1\ntotal_cache 400\ntotal_inactive_file 100\n"),
        ];
        let memory = Memory { used: 900, cache: 400, limit: Some(4096) };
        let found = usage("4:memory:/pod/a\n2:cpu,cpuacct:/pod/a\n0::/\n", &files);
        assert_eq!(found, (Some(Duration::from_secs(3)), None, Some(memory)));
    }

    #[test]
    fn no_group_gives_no_figures() {
        assert_eq!(usage("", &[]), (None, None, None));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_field_is_found_among_any_others(others in "(([a-z]+_file|file_[a-z]*|[0-9é:]*)( .{0,5})?\n){0,5}", value: u64) {
            prop_assert_eq!(field(&others, "file"), None);
            prop_assert_eq!(field(&format!("{others}file  {value} kB\n{others}"), "file"), Some(value));
        }

        #[test]
        fn a_groups_path_is_found_among_any_others(others in "([0-9:/,é]{0,5}(cpuset)?\n){0,4}", path in "[a-z][a-z:/]{0,9}") {
            let membership = format!("{others}3:cpuacct,cpu:/{path}\n");
            prop_assert_eq!(own_path(&membership, "cpu"), Some(&*path));
        }
    }
}
