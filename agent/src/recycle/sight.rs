//! Whether the agent can see all that a lease can change. The pool's template was checked, but an admission webhook
//! may have changed the pod since.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use linux_keyutils::{KeyError, KeyRing, KeyRingIdentifier};
use rustix::process::getpid;

use super::proc::{field, read_proc};
use super::snapshot::Snapshot;
use super::verdict::Verdict;
use super::{census, mounts};

/// What a runtime may mount for a container, and a reset restores.
const DEVICES: [&str; 13] = [
    "/dev",
    "/dev/shm",
    "/dev/mqueue",
    "/dev/termination-log",
    "/dev/pts",
    // In a user namespace, where it cannot make them.
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    // CRI-O's, for a user that the image lacks.
    "/etc/passwd",
    "/etc/group",
];
/// The kernel gives the node's own namespaces fixed numbers, that of the network since Linux 6.18.
const NODES_NAMESPACES: [(&str, &str); 2] = [("ipc", "ipc:[4026531839]"), ("net", "net:[4026531833]")];

pub struct Writable {
    pub folders: Vec<PathBuf>,
    pub devices: Vec<PathBuf>,
    /// Also those that are not writable.
    pub mount_points: BTreeSet<PathBuf>,
}

pub fn check(folders: &[PathBuf]) -> Verdict<Writable> {
    if !getpid().is_init() || census::processes().ok().as_deref() != Some("1") {
        return Err("the agent is not process 1, alone in its container");
    }
    check_rights(&read_proc("/proc/1/status").map_err(|_| "/proc cannot be read")?)?;
    for (kind, of_node) in NODES_NAMESPACES {
        if std::fs::read_link(format!("/proc/1/ns/{kind}")).is_ok_and(|own| own == Path::new(of_node)) {
            return Err("the pod shares a namespace with its node");
        }
    }
    // A user's keyring outlasts its processes, and is the same in all of the node's pods.
    match KeyRing::from_special_id(KeyRingIdentifier::User, false) {
        Err(KeyError::PermissionDenied | KeyError::Unknown(nix::libc::ENOSYS)) => check_mounts(folders),
        _ => Err("no seccomp profile keeps the container from the kernel's keyrings"),
    }
}

fn check_rights(status: &str) -> Verdict {
    let is_zero = |name| field(status, name).is_some_and(|value| value.bytes().all(|digit| digit == b'0'));
    if field(status, "Uid:").is_none_or(|ids| ids.split_whitespace().any(|id| id == "0")) {
        Err("the container runs as root")
    } else if !is_zero("CapPrm:") {
        Err("the container has capabilities")
    } else if field(status, "NoNewPrivs:") != Some("1") {
        Err("the container allows privilege escalation")
    } else {
        Ok(())
    }
}

fn check_mounts(named: &[PathBuf]) -> Verdict<Writable> {
    let mounts = read_proc("/proc/1/mountinfo").ok().and_then(|table| mounts::parse(&table));
    let mounts = mounts.ok_or("the container's mounts cannot be read")?;
    if mounts.get(Path::new("/")).is_none_or(|root| root.is_writable) {
        return Err("the container's root is writable");
    }
    if mounts.get(Path::new("/dev/mqueue")).is_none_or(|mount| mount.kind != "mqueue") {
        return Err("/dev/mqueue does not show the pod's message queues");
    }
    // A runtime follows links in a mount's path, such as /var/run, and takes a relative one from the root.
    let find =
        |folder| Path::new("/").join(folder).canonicalize().ok().filter(|found| mounts.contains_key(found));
    let named: Option<BTreeSet<PathBuf>> = named.iter().map(find).collect();
    let named = named.ok_or("a folder in WARMPOD_RECYCLE is no mount point")?;
    let mount_points: BTreeSet<PathBuf> = mounts.keys().cloned().collect();
    let (mut folders, mut devices) = (Vec::new(), Vec::new());
    for (point, mount) in mounts.into_iter().filter(|(_, mount)| mount.is_writable) {
        if named.contains(&point) {
            folders.push(point);
        } else if DEVICES.iter().any(|device| point == Path::new(device)) {
            devices.push(point);
        } else if mount.kind != "proc" && !is_beyond_change(point, &mount_points) {
            return Err("the container can write to a volume that is not in WARMPOD_RECYCLE");
        }
    }
    Ok(Writable { folders, devices, mount_points })
}

/// As /etc/hosts is, a mount that another hides, or /dev/null where it masks a file of /proc.
fn is_beyond_change(point: PathBuf, mount_points: &BTreeSet<PathBuf>) -> bool {
    let identity = |path: &Path| rustix::fs::stat(path).map(|stat| (stat.st_dev, stat.st_ino));
    identity(&point) == Err(rustix::io::Errno::NOENT)
        || identity(&point) == identity(Path::new("/dev/null"))
        || Snapshot::take(vec![point], mount_points.clone()).is_ok_and(|snapshot| snapshot.is_beyond_change())
}
