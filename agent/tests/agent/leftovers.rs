//! What a lease leaves in a recycled pod is either undone or found.

use std::fs::File;
use std::io::{IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{self, XattrFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::harness::{Agent, LEASE, shell, until};
use crate::recycled::{CALLER, Recycled, in_network_of};

/// As an init container would leave them, some as root.
const SEEDS: &str =
    "cd mnt; mkdir -p own/deep theirs/mounted; echo a > own/a; echo b > own/deep/b; ln -s a own/link
    echo twin > twin; ln twin theirs/twin; chmod 400 own/a; chown -hR 65531:65531 own twin; echo c > theirs/c
    echo d > of-roots-group; chown 65531 of-roots-group
    mount -t tmpfs none theirs/mounted; touch -d 2001-01-01 own/a own/deep; cd ..
    export WARMPOD_RECYCLE='[\"/mnt\", \"/mnt/theirs/mounted/\", \"/tmp\"]'";
const LISTING: &str = "find /mnt /tmp /dev/shm /dev/mqueue -printf '%p %M %U %G %n %l\\n' | sort
    stat -c '%X %Y' own/a; stat -c %Y own own/deep; lsattr -d own own/a; cat own/a own/deep/b twin /dev/termination-log";

#[test]
fn the_writable_folders_are_as_an_init_container_left_them() {
    let mut agent = Recycled { setup: SEEDS, ..Default::default() }.leased();
    let before = agent.run(LISTING);
    agent.run(
        "for top in /mnt /tmp /dev/shm /mnt/theirs/mounted; do cd $top
            mkdir -p closed/1/1 $(printf 'd/%.0s' $(seq 1500)); touch closed/1/1/f \"$(printf '\\377\\n')\"
            chmod 0 closed/1/1 closed/1 closed; mkfifo fifo; ln -s /mnt/theirs link
         done; cd /mnt
         chmod 600 own/a; echo z > own/a; ln own/a hard; chattr +d own own/a; echo z > twin; touch /dev/mqueue/q
         rm -r own/deep; ln -s /tmp own/deep; chmod 0 own twin; echo z > /dev/termination-log",
    );
    agent.recycle();
    assert_eq!(agent.run(LISTING), before);
}

#[test]
fn extended_attributes_are_as_an_init_container_left_them() {
    let set = |path: &Path, name, value: &[u8]| fs::setxattr(path, name, value, XattrFlags::empty()).unwrap();
    let names = |path: PathBuf| {
        let mut names = [0; 256];
        let length = fs::listxattr(path, &mut names).unwrap();
        let names = String::from_utf8_lossy(&names[..length]).into_owned();
        names.split_terminator('\0').filter(|name| !name.starts_with("security.")).collect::<String>()
    };
    let seed = tempfile::NamedTempFile::new().unwrap();
    set(seed.path(), "user.seed", b"1");
    let setup = format!("cp -a {} mnt/seed; chown 65531:65531 mnt/seed; {SEEDS}", seed.path().display());
    let mut agent = Recycled { setup: &setup, ..Default::default() }.leased();
    let marked = ["seed", ".", "twin", "../message"].map(|name| agent.home().join(name));
    marked.iter().for_each(|path| set(path, "user.mark", b"1"));
    // Version 2, and then the tags of the owner, the group, the mask and the others, each with the right to read.
    let entries = [1, 4, 16, 32].map(|tag| [tag, 0, 4, 0, 255, 255, 255, 255]).concat();
    set(&marked[2], "system.posix_acl_access", &[&[2, 0, 0, 0][..], &entries].concat());
    assert!(names(marked[2].clone()).contains("acl"));
    agent.recycle();
    assert_eq!(marked.map(names), ["user.seed", "", "", ""]);
}

#[test]
fn the_shared_output_keeps_no_flag_size_or_lock() {
    let mut agent = Recycled::default().leased();
    // The very description that the template's command would inherit.
    let output = |agent: &Agent| {
        let pid = Pid::from_raw(agent.pid().cast_signed()).unwrap();
        pidfd_getfd(pidfd_open(pid, PidfdFlags::empty()).unwrap(), 1, PidfdGetfdFlags::empty()).unwrap()
    };
    let look = |agent: &Agent| {
        let info = std::fs::read_to_string(format!("/proc/{}/fdinfo/1", agent.pid())).unwrap();
        (info, rustix::pipe::fcntl_getpipe_size(output(agent)).unwrap())
    };
    let before = look(&agent);
    fs::fcntl_setfl(output(&agent), fs::OFlags::NONBLOCK).unwrap();
    fs::flock(output(&agent), fs::FlockOperation::LockExclusive).unwrap();
    rustix::pipe::fcntl_setpipe_size(output(&agent), before.1 * 2).unwrap();
    assert!(look(&agent).0.contains("FLOCK"));
    agent.recycle();
    assert_eq!(look(&agent), before);
}

#[test]
fn no_process_is_left_and_process_1_is_as_it_was() {
    let mut agent = Recycled { command: &["sleep", "1000"], ..Default::default() }.leased();
    let look = "until grep -q sleep /proc/[0-9]*/comm; do :; done
        cat /proc/1/limits; taskset -p 1; ionice -p 1; nice; cat /proc/[0-9]*/comm | grep -c sleep
        out=$(dirname $(grep -l sleep /proc/[0-9]*/comm))/fd/1; stat -Lc %a $out; flock -n $out true";
    let before = agent.run(look);
    // As `kubectl exec` starts one, which is not the agent's child.
    let enter = format!("-t {} -p -S 65531 -G 65531 tail -f /dev/null", agent.pid());
    let mut visitor = Command::new("nsenter").args(enter.split(' ')).spawn().unwrap();
    agent.run(
        "until grep -q tail /proc/[0-9]*/comm; do sleep 0.01; done
         prlimit -p 1 --nofile=100: --core=0:; taskset -p 1 1; ionice -c 3 -p 1
         for thread in $(ls /proc/1/task | grep -vx 1); do renice -n 5 -p $thread; done
         chmod 0 $(dirname $(grep -l sleep /proc/[0-9]*/comm))/fd/1
         setsid sleep 1000 & kill -STOP $!
         echo 'test $1 = 0 || sh /tmp/hop $(($1 - 1)) &' > /tmp/hop; sh /tmp/hop 2000 > /dev/null 2>&1",
    );
    agent.recycle();
    assert!(!visitor.wait().unwrap().success());
    assert_eq!(agent.run(look), before);
}

#[test]
fn what_cannot_be_undone_ends_the_pods_service() {
    let cases = [
        ("renice -n 1 -p 1", "niceness"),
        ("chrt --reset-on-fork --other -p 0 1", "scheduling"),
        ("prlimit -p 1 --nofile=1000:1000", "hard limit"),
        ("ipcmk -M 4096", "System V shared memory"),
        ("ipcmk -S 1", "System V semaphore"),
        ("ipcmk -Q", "System V message queue"),
        ("mv theirs moved", "cannot be restored"),
        ("chattr +d twin", "not as it was"),
        ("rm twin", "cannot be restored"),
    ];
    for (script, cause) in cases {
        let agent = Recycled { setup: SEEDS, ..Default::default() }.leased();
        agent.run(script);
        let refusal = agent.reset(LEASE).unwrap_err();
        assert!(refusal.contains(cause), "{script}: {refusal}");
        assert_eq!(agent.reset(LEASE), Err(refusal));
        let replies = [
            agent.hook_after("lease_2", LEASE, ""),
            agent.ask("GET", "/health", &[], b""),
            agent.request("GET", "/envs", &[], b""),
        ];
        assert_eq!(replies.map(|reply| reply.status), [409, 409, 401]);
    }
}

/// The end that closes first is left in TIME_WAIT.
fn close_in_turn(first: TcpStream, mut second: TcpStream) {
    first.shutdown(Shutdown::Write).unwrap();
    second.read_to_end(&mut Vec::new()).unwrap();
    drop(second);
    (&first).read_to_end(&mut Vec::new()).unwrap();
}

fn sockets_on(agent: &Agent, port: u16) -> usize {
    agent
        .run("cat /proc/net/tcp /proc/net/tcp6")
        .lines()
        .filter(|line| line.contains(&format!(":{port:04X} ")))
        .count()
}

#[test]
fn tunnels_leave_no_trace() {
    let mut agent = Recycled::default().leased();
    for address in ["127.0.0.1:8080", "[::1]:8080"] {
        let server = in_network_of(&agent, || TcpListener::bind(address).unwrap());
        let tunnel = || {
            let reply =
                agent.request("GET", "/ports/8080", &[("connection", "upgrade"), ("upgrade", "tcp")], b"");
            (reply.connection.into_inner(), server.accept().unwrap().0)
        };
        let [(caller, served), (other_caller, other_served), (mut open, open_served)] =
            [(); 3].map(|()| tunnel());
        close_in_turn(caller, served);
        close_in_turn(other_served, other_caller);
        drop((server, open_served));
        assert!(sockets_on(&agent, 8080) >= 3);
        assert_eq!(agent.request("GET", "/ports/8081", &[("upgrade", "tcp")], b"").status, 502);
        agent.recycle();
        assert_eq!(sockets_on(&agent, 8080), 0);
        assert!(open.write_all(b"late").and_then(|()| open.read(&mut [0])).is_err());
    }
}

#[test]
fn a_lease_that_has_sent_anything_of_its_own_ends_the_pods_service() {
    let dial = || drop(TcpStream::connect((CALLER, 1)).unwrap_err());
    let send = |from, to| assert_eq!(UdpSocket::bind((from, 0)).unwrap().send_to(b"1", (to, 1)).unwrap(), 1);
    let cases: [(&(dyn Fn() + Sync), _); 3] = [
        (&dial, "TCP connection"),
        (&|| send("0.0.0.0", CALLER), "datagram"),
        (&|| send("::", "::1"), "datagram"),
    ];
    for (act, cause) in cases {
        let agent = Recycled::default().leased();
        // The agent's own dials hide none.
        assert_eq!(agent.request("GET", "/ports/8081", &[("upgrade", "tcp")], b"").status, 502);
        in_network_of(&agent, act);
        // Nor does a hook that is delivered twice.
        assert_eq!(agent.hook(LEASE, "").status, 204);
        let refusal = agent.reset(LEASE).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

/// As a process outside the container could, which no reset kills.
#[test]
fn a_socket_or_a_terminal_that_stays_open_is_found() {
    type Open = fn(&Agent) -> OwnedFd;
    let socket: Open = |agent| in_network_of(agent, || UnixDatagram::unbound().unwrap().into());
    let terminal: Open =
        |agent| File::open(format!("/proc/{}/root/dev/pts/ptmx", agent.pid())).unwrap().into();
    for (open, cause) in [(socket, "a socket is left"), (terminal, "a terminal is left")] {
        let agent = Recycled::default().leased();
        let _kept = open(&agent);
        assert_eq!(agent.reset(LEASE), Err(cause.into()));
    }
}

#[test]
fn a_socket_that_is_in_flight_to_itself_gives_up_its_name() {
    let mut agent = Recycled::default().leased();
    let name = SocketAddr::from_abstract_name("mine").unwrap();
    let socket = in_network_of(&agent, || UnixDatagram::bind_addr(&name)).unwrap();
    socket.connect_addr(&name).unwrap();
    let (mut room, itself) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [socket.as_fd()]);
    let mut rights = SendAncillaryBuffer::new(&mut room);
    assert!(rights.push(SendAncillaryMessage::ScmRights(&itself)));
    rustix::net::sendmsg(&socket, &[IoSlice::new(b"1")], &mut rights, SendFlags::empty()).unwrap();
    drop(socket);
    agent.recycle();
    in_network_of(&agent, || UnixDatagram::bind_addr(&name)).unwrap();
}

#[test]
fn a_call_from_outside_may_linger_only_on_a_port_that_was_open_when_the_lease_began() {
    let agent = Recycled { command: &["sleep", "1000"], ..Default::default() }.leased();
    let call = |server: TcpListener| {
        let caller = TcpStream::connect((agent.host, server.local_addr().unwrap().port())).unwrap();
        close_in_turn(server.accept().unwrap().0, caller);
    };
    let listen = |port| in_network_of(&agent, || TcpListener::bind(("::", port)).unwrap());
    assert_eq!(agent.reset(LEASE), Ok(()));
    let commands = listen(8080);
    // As the command might while it starts.
    in_network_of(&agent, || TcpStream::connect((CALLER, 1)).unwrap_err());
    assert_eq!(agent.hook_after("second", LEASE, "").status, 204);
    call(commands);
    assert_eq!(agent.reset("second"), Ok(()));
    assert_eq!(agent.hook_after("third", "second", "").status, 204);
    assert_eq!(agent.reset("third"), Ok(()));
    assert_eq!(agent.hook_after("fourth", "third", "").status, 204);
    call(listen(8081));
    assert_eq!(agent.reset("fourth"), Err("a TCP socket of the lease lingers".into()));
}

/// `LEASES=100000 cargo test --release many_leases -- --nocapture` measures a reset.
#[test]
fn many_leases_leave_the_agent_no_larger() {
    let leases: u32 = std::env::var("LEASES").map_or(200, |count| count.parse().unwrap());
    let mut agent = Recycled::default().leased();
    let lease = |agent: &mut Agent| {
        assert_eq!(agent.start(shell("echo 1 > file")).1.output().exit_code, 0);
        let before = agent.processor_time();
        assert_eq!(agent.reset(&agent.lease), Ok(()));
        let spent = agent.processor_time() - before;
        agent.begin_next();
        spent
    };
    (0..20).for_each(|_| _ = lease(&mut agent));
    let (descriptors, memory) = (agent.descriptors(), agent.peak_kib());
    let spent: std::time::Duration = (0..leases).map(|_| lease(&mut agent)).sum();
    println!("{:?} of CPU a reset; {memory} KiB, and then {}", spent / leases, agent.peak_kib());
    until("no descriptor is left", || agent.descriptors() <= descriptors);
    assert!(agent.peak_kib() < memory + 1024);
}
