//! What a lease's connections leave in the pod's network: sockets that linger, and peers that the kernel remembers.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::os::unix::net::UnixDatagram;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use super::netlink::{self, ANY_STATE, LISTENING, Socket};
use super::{Unclean, Verdict, read_proc};
use crate::listen::is_from_pod;

const UNREADABLE: Unclean = "the pod's connections cannot be read";
/// A caller beyond so many is taken for a peer of the lease.
const MAX_ADDRESSES: usize = 4096;

pub struct Network {
    /// How many connections the agent has accepted.
    accepted: AtomicU64,
    at_start: Opened,
    /// When the pod was last found clean.
    checked: Mutex<Opened>,
    tolerated: Mutex<Tolerated>,
}

/// The kernel's counts of the pod's TCP connections. They cost little to read, unlike its table of sockets.
#[derive(Clone, Copy)]
struct Opened {
    outward: u64,
    inward: u64,
}

/// The traces that say nothing of a lease but that it was called.
#[derive(Clone)]
struct Tolerated {
    agents_port: u16,
    /// Those on which the template's command listened when the lease began.
    commands_ports: BTreeSet<u16>,
    ephemeral_ports: RangeInclusive<u16>,
    /// The pod's own, its callers', and those that an init container left.
    addresses: BTreeSet<IpAddr>,
    /// What an init container left, by local and remote port.
    inherited: BTreeSet<(u16, u16)>,
}

impl Network {
    pub fn record(agents_port: u16) -> Verdict<Network> {
        let record = || -> io::Result<Network> {
            let mut addresses = BTreeSet::from([Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
            addresses.extend(netlink::remembered_addresses()?);
            let mut at_start = Opened::read()?;
            let sockets = netlink::tcp_sockets(ANY_STATE)?;
            // A probe may be waiting to be accepted already. To count too few costs only time.
            let waiting =
                sockets.iter().filter(|it| it.local.port() == agents_port && it.state != LISTENING).count();
            at_start.inward = at_start.inward.saturating_sub(waiting as u64);
            let inherited = sockets.iter().filter(|socket| socket.state != LISTENING);
            let tolerated = Tolerated {
                agents_port,
                commands_ports: BTreeSet::new(),
                ephemeral_ports: ephemeral_ports()?,
                addresses,
                inherited: inherited.map(|socket| (socket.local.port(), socket.peer.port())).collect(),
            };
            Ok(Network {
                accepted: 0.into(),
                at_start,
                checked: at_start.into(),
                tolerated: tolerated.into(),
            })
        };
        record().map_err(|_| UNREADABLE)
    }

    pub fn count_connection(&self, peer: IpAddr, local: IpAddr) {
        self.accepted.fetch_add(1, Ordering::SeqCst);
        let addresses = &mut self.tolerated.lock().unwrap().addresses;
        if !is_from_pod(peer, local) && addresses.len() < MAX_ADDRESSES {
            addresses.extend([peer.to_canonical(), local.to_canonical()]);
        }
    }

    pub fn note_listeners(&self) {
        let listeners = netlink::tcp_sockets(1 << LISTENING).unwrap_or_default();
        self.tolerated.lock().unwrap().commands_ports = listeners.iter().map(|it| it.local.port()).collect();
    }

    pub fn clear(&self) -> Verdict {
        // The kernel looks for descriptors that are in flight to nobody only when a Unix socket is closed.
        drop(UnixDatagram::unbound());
        if self.has_dialled()? {
            // Twice, since a connection's end may not be free to bind until another's trace is gone.
            for _ in 0..2 {
                let sockets = netlink::tcp_sockets(ANY_STATE).map_err(|_| UNREADABLE)?;
                let agents_port = self.tolerated.lock().unwrap().agents_port;
                let within = |it: &&Socket| {
                    it.state != LISTENING
                        && it.local.port() != agents_port
                        && is_from_pod(it.peer.ip(), it.local.ip())
                };
                if sockets.iter().filter(within).filter(|socket| end_time_wait(socket).is_err()).count() == 0
                {
                    break;
                }
            }
        }
        Ok(())
    }

    pub fn compare_sockets(&self) -> Verdict {
        // In this order, a connection that comes meanwhile can only cause a look that was not needed.
        let accepted = self.accepted.load(Ordering::SeqCst);
        let now = Opened::read().map_err(|_| UNREADABLE)?;
        if now.outward == self.checked.lock().unwrap().outward
            && now.inward == self.at_start.inward + accepted
        {
            return Ok(());
        }
        let sockets = netlink::tcp_sockets(ANY_STATE).map_err(|_| UNREADABLE)?;
        let mut tolerated = self.tolerated.lock().unwrap();
        if !sockets.iter().all(|socket| tolerated.covers(socket)) {
            return Err("a TCP socket of the lease lingers");
        }
        tolerated.learn(&sockets);
        Ok(())
    }

    pub fn compare_peers(&self) -> Verdict {
        let now = Opened::read().map_err(|_| UNREADABLE)?;
        if std::mem::replace(&mut *self.checked.lock().unwrap(), now).outward == now.outward {
            return Ok(());
        }
        let remembered = netlink::remembered_addresses().map_err(|_| UNREADABLE)?;
        let tolerated = self.tolerated.lock().unwrap();
        if remembered.iter().all(|address| tolerated.addresses.contains(address)) {
            Ok(())
        } else {
            Err("the kernel remembers an address that the lease connected to")
        }
    }

    fn has_dialled(&self) -> Verdict<bool> {
        Ok(Opened::read().map_err(|_| UNREADABLE)?.outward != self.checked.lock().unwrap().outward)
    }
}

impl Tolerated {
    fn covers(&self, socket: &Socket) -> bool {
        let Socket { state, local, peer } = socket;
        let is_served = |port| port == self.agents_port || self.commands_ports.contains(&port);
        if *state == LISTENING {
            local.port() == self.agents_port
        } else if self.inherited.contains(&(local.port(), peer.port())) {
            true
        } else if is_from_pod(peer.ip(), local.ip()) {
            let is_call = |from, to| self.ephemeral_ports.contains(&from) && is_served(to);
            (is_call(local.port(), peer.port()) || is_call(peer.port(), local.port()))
                && [local, peer].iter().all(|end| self.addresses.contains(&end.ip()))
        } else {
            is_served(local.port())
        }
    }

    /// What was tolerated once stays so, though the next command may listen elsewhere, or not yet when its lease begins.
    fn learn(&mut self, sockets: &[Socket]) {
        let others = sockets.iter().filter(|socket| socket.local.port() != self.agents_port);
        self.inherited = others.map(|socket| (socket.local.port(), socket.peer.port())).collect();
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
