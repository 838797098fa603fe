//! An agent in what a runtime gives the pod of a pool that recycles: a read-only root, a /dev, a user without rights,
//! no keyrings, and namespaces for IPC and the network. Its home is /mnt, and /tmp is in memory.

use std::process::Command;
use std::time::Duration;

use nix::libc;
use nix::sched::{CloneFlags, setns, unshare};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::harness::{Agent, LEASE, Pod, RESTRICTED, Reply, sign};

/// The tests' own address. It is in a network that holds only them and the pod.
pub const CALLER: &str = "192.0.2.1";
const POD: &str = "192.0.2.2";

const CONTAINER: &str = r#"
    ip link set lo up
    mkdir ../root; mount --bind -o ro / ../root; mount --bind -o ro .. ../root/opt; mount --bind . ../root/mnt
    touch ../message; chmod 666 ../message; mkfifo ../out; chown 65531:65531 ../out; exec 1<>../out
    cd ../root; mount -t proc none proc; mount -t tmpfs -o size=64m none tmp; mount -t tmpfs -o mode=755 none dev
    mkdir dev/shm dev/mqueue dev/pts; touch dev/termination-log; mknod -m 666 dev/null c 1 3; exec <dev/null
    mount -t tmpfs -o size=64m none dev/shm; mount -t mqueue none dev/mqueue; mount --bind ../message dev/termination-log
    mount -t devpts -o newinstance,ptmxmode=666 none dev/pts; ln -s pts/ptmx dev/ptmx
    root=$PWD; export WARMPOD_RECYCLE='["/mnt", "/tmp"]' HOME=/mnt
"#;

pub struct Recycled<'a> {
    /// Shell commands that run first, as root, in the folder that becomes the container's root.
    pub setup: &'a str,
    pub under: &'a str,
    pub command: &'a [&'a str],
    pub has_keyrings: bool,
}

impl Default for Recycled<'_> {
    fn default() -> Self {
        Recycled { setup: "", under: RESTRICTED, command: &[], has_keyrings: false }
    }
}

impl Recycled<'_> {
    /// It moves the test's thread to a network of its own, and takes the keyrings from it.
    pub fn leased(self) -> Agent {
        unshare(CloneFlags::CLONE_NEWNET).unwrap();
        if !self.has_keyrings {
            let calls =
                [libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key].map(|call| (call, vec![]));
            let (refuse, machine) =
                (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into());
            let filter = SeccompFilter::new(calls.into(), SeccompAction::Allow, refuse, machine.unwrap());
            seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        }
        let setup = format!("{CONTAINER}\n{}", self.setup);
        let under = format!(r#"chroot $root {} sh -c 'exec /opt/warmpod-agent "$@"'"#, self.under);
        let mut agent =
            Pod { namespaces: "--ipc --net", setup: &setup, under: &under, command: self.command }.start();
        let link = format!(
            "ip link add out type veth peer name eth0 netns {0}; ip link set out up
             ip address add {CALLER}/24 dev out
             nsenter -t {0} -n sh -ec 'ip address add {POD}/24 dev eth0; ip link set eth0 up'",
            agent.pid()
        );
        assert!(Command::new("sh").args(["-ec", &link]).status().unwrap().success());
        agent.host = POD;
        assert_eq!(agent.hook(LEASE, "").status, 204);
        agent
    }
}

/// Makes sockets as the pod's own code would.
pub fn in_network_of<T: Send>(agent: &Agent, make: impl FnOnce() -> T + Send) -> T {
    let network = std::fs::File::open(format!("/proc/{}/ns/net", agent.pid())).unwrap();
    let enter = || setns(network, CloneFlags::CLONE_NEWNET).map(|()| make()).unwrap();
    std::thread::scope(|scope| scope.spawn(enter).join().unwrap())
}

impl Agent {
    pub fn reset(&self, lease: &str) -> Result<(), String> {
        let signature = sign("reset", lease);
        let mut reply = self.ask(
            "POST",
            "/reset",
            &[("warmpod-lease-id", lease), ("warmpod-signature", &signature)],
            b"",
        );
        match reply.status {
            204 => Ok(()),
            409 => Err(reply.json()["message"].as_str().unwrap().into()),
            other => panic!("a reset got {other}"),
        }
    }

    pub fn hook_after(&self, lease: &str, previous: &str, payload: &str) -> Reply {
        let signature = sign(&format!("{lease} after {previous}"), payload);
        let headers =
            [("warmpod-lease-id", lease), ("warmpod-after", previous), ("warmpod-signature", &signature)];
        self.ask("POST", "/lease", &headers, payload.as_bytes())
    }

    /// Ends the lease, and begins the next.
    #[track_caller]
    pub fn recycle(&mut self) {
        assert_eq!(self.reset(&self.lease), Ok(()), "{}", self.log());
        self.begin_next();
    }

    pub fn begin_next(&mut self) {
        let next = format!("lease_{}", self.lease["lease_".len()..].parse::<u32>().unwrap() + 1);
        assert_eq!(self.hook_after(&next, &self.lease, "").status, 204);
        self.lease = next;
    }

    /// That of all its threads, and not of its children.
    pub fn processor_time(&self) -> Duration {
        let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(self.pid().cast_signed()));
        clock.unwrap().now().unwrap().into()
    }

    /// The output of a script that must succeed.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let output = self.sh(&format!("set -e\n{script}"));
        assert_eq!(output.exit_code, 0, "{output:?}");
        output.stdout
    }
}
