//! What a lease's connections leave in the pod's network: sockets that linger, and peers that the kernel remembers.

use std::io;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::os::unix::net::UnixDatagram;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use super::netlink::{self, ANY_STATE, LISTENING, Socket};
use super::proc::read_proc;
use super::tolerated::Tolerated;
use super::verdict::{Unclean, Verdict};
use crate::strangers::is_from_pod;

const UNREADABLE: Unclean = "the pod's connections cannot be read";

pub struct Network {
    agents_port: u16,
    /// How many connections the agent has accepted.
    accepted: AtomicU64,
    /// How many had come in before it listened.
    inward_at_start: u64,
    /// How many the pod had opened when it was last found clean.
    dialled: AtomicU64,
    tolerated: Mutex<Tolerated>,
}

/// The kernel's counts of the pod's TCP connections. They cost little to read, unlike its table of sockets.
struct Opened {
    outward: u64,
    inward: u64,
}

impl Network {
    pub fn record(agents_port: u16) -> Verdict<Network> {
        let record = || -> io::Result<Network> {
            let at_start = Opened::read()?;
            let mut sockets = netlink::tcp_sockets(ANY_STATE)?;
            sockets.retain(|socket| socket.state != LISTENING);
            // A probe may be waiting to be accepted already. To count too few costs only time.
            let waiting = sockets.iter().filter(|socket| socket.local.port() == agents_port).count();
            let mut tolerated = Tolerated::new(agents_port, ephemeral_ports()?);
            tolerated.inherit(&sockets);
            tolerated.add_addresses(
                [netlink::gateways()?, netlink::neighbours()?, netlink::remembered_addresses()?].concat(),
            );
            Ok(Network {
                agents_port,
                accepted: 0.into(),
                inward_at_start: at_start.inward.saturating_sub(waiting as u64),
                dialled: at_start.outward.into(),
                tolerated: tolerated.into(),
            })
        };
        record().map_err(|_| UNREADABLE)
    }

    pub fn count_connection(&self, peer: IpAddr, local: IpAddr) {
        self.accepted.fetch_add(1, Ordering::SeqCst);
        if !is_from_pod(peer, local) {
            self.tolerated.lock().unwrap().add_addresses([peer, local]);
        }
    }

    /// What is there before a lease begins is not its doing. An error only leaves less tolerated.
    pub fn begin_lease(&self, has_command: bool) {
        let mut tolerated = self.tolerated.lock().unwrap();
        tolerated.add_addresses(netlink::neighbours().unwrap_or_default());
        if has_command {
            // The pool's probe calls the command, perhaps from an address that never calls the agent.
            tolerated.add_addresses(netlink::remembered_addresses().unwrap_or_default());
            let listeners = netlink::tcp_sockets(1 << LISTENING).unwrap_or_default();
            tolerated.commands_ports = listeners.iter().map(|listener| listener.local.port()).collect();
        }
    }

    pub fn clear(&self) -> Verdict {
        // The kernel looks for descriptors that are in flight to nobody only when a Unix socket is closed.
        drop(UnixDatagram::unbound());
        if Opened::read().map_err(|_| UNREADABLE)?.outward == self.dialled.load(Ordering::SeqCst) {
            return Ok(());
        }
        let mut sockets = netlink::tcp_sockets(ANY_STATE).map_err(|_| UNREADABLE)?;
        sockets.retain(|Socket { state, local, peer }| {
            *state != LISTENING && local.port() != self.agents_port && is_from_pod(peer.ip(), local.ip())
        });
        // Twice, since one's peer may not be free to bind until another is gone. The census finds what is left.
        for _ in 0..2 {
            sockets.retain(|socket| end_time_wait(socket).is_err());
        }
        Ok(())
    }

    pub fn compare(&self) -> Verdict {
        // In this order, a connection that comes meanwhile can only cause a look that was not needed.
        let accepted = self.accepted.load(Ordering::SeqCst);
        let now = Opened::read().map_err(|_| UNREADABLE)?;
        let has_dialled = now.outward != self.dialled.load(Ordering::SeqCst);
        if has_dialled || now.inward != self.inward_at_start + accepted {
            self.compare_sockets()?;
        }
        self.compare_peers(has_dialled)?;
        self.dialled.store(now.outward, Ordering::SeqCst);
        Ok(())
    }

    fn compare_sockets(&self) -> Verdict {
        let sockets = netlink::tcp_sockets(ANY_STATE).map_err(|_| UNREADABLE)?;
        let mut tolerated = self.tolerated.lock().unwrap();
        if !sockets.iter().all(|socket| tolerated.covers(socket)) {
            return Err("a TCP socket of the lease lingers");
        }
        tolerated.inherit(&sockets);
        Ok(())
    }

    fn compare_peers(&self, has_dialled: bool) -> Verdict {
        let mut peers = netlink::neighbours().map_err(|_| UNREADABLE)?;
        if has_dialled {
            peers.extend(netlink::remembered_addresses().map_err(|_| UNREADABLE)?);
        }
        let tolerated = self.tolerated.lock().unwrap();
        if !peers.into_iter().all(|peer| tolerated.knows(peer)) {
            return Err("the kernel remembers an address that the lease talked to");
        }
        Ok(())
    }
}

/// Dials a socket of the pod that is in TIME_WAIT, from its old peer's address. It answers with its old
/// acknowledgement, which the kernel refuses with a reset, and that ends it (RFC 1337).
fn end_time_wait(socket: &Socket) -> rustix::io::Result<()> {
    let family = if socket.local.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let dialler =
        net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    sockopt::set_socket_reuseaddr(&dialler, true)?;
    net::bind(&dialler, &socket.peer)?;
    let _ = net::connect(&dialler, &socket.local);
    Ok(())
}

impl Opened {
    fn read() -> io::Result<Opened> {
        let table = read_proc("/proc/net/snmp")?;
        let count = |name| {
            let mut rows =
                table.lines().filter(|line| line.starts_with("Tcp:")).map(str::split_ascii_whitespace);
            rows.next()?.zip(rows.next()?).find(|(found, _)| *found == name)?.1.parse().ok()
        };
        let counts = count("ActiveOpens").zip(count("PassiveOpens"));
        counts.map(|(outward, inward)| Opened { outward, inward }).ok_or(io::ErrorKind::InvalidData.into())
    }
}

fn ephemeral_ports() -> io::Result<RangeInclusive<u16>> {
    let text = read_proc("/proc/sys/net/ipv4/ip_local_port_range")?;
    let mut ports = text.split_ascii_whitespace().filter_map(|port| port.parse().ok());
    ports.next().zip(ports.next()).map(|(low, high)| low..=high).ok_or(io::ErrorKind::InvalidData.into())
}
