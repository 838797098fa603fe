//! What a lease leaves in the network.
//!
//! A packet that leaves the pod makes an entry in the node's connection tracking, through which its receiver could
//! reach the next lease, and the kernel remembers its address. Nothing in the pod tells such a packet from one that
//! stayed inside, so a lease that has sent any of its own accord is not clean.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::net::UnixDatagram;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use super::netlink::{self, ANY_STATE, LISTENING, Socket};
use super::traffic;
use super::verdict::{Unclean, Verdict};
use crate::strangers::is_from_pod;
use crate::tunnel::DIALS;

const UNREADABLE: Unclean = "the pod's connections cannot be read";

pub struct Network {
    /// How many connections the agent has accepted, and how many had come in before it listened.
    inward: AtomicU64,
    /// How many the pod had opened when it was last found clean.
    outward: AtomicU64,
    /// When the lease began.
    sent: Mutex<Option<Sent>>,
    tolerated: Mutex<Tolerated>,
}

/// By all in the pod but the agent.
#[derive(Clone, Copy)]
struct Sent {
    dials: u64,
    datagrams: u64,
}

/// The sockets that say nothing of a lease but that it was called.
struct Tolerated {
    agents_port: u16,
    /// Those on which the template's command listened when the lease began.
    commands_ports: BTreeSet<u16>,
    /// Sockets from before the lease, by local and remote port.
    inherited: BTreeSet<(u16, u16)>,
}

impl Network {
    pub fn record(agents_port: u16) -> Verdict<Network> {
        let opened = traffic::connections().map_err(|_| UNREADABLE)?;
        let mut sockets = netlink::tcp_sockets(ANY_STATE).map_err(|_| UNREADABLE)?;
        sockets.retain(|socket| socket.state != LISTENING);
        // A probe may be waiting to be accepted already. To count too few costs only time.
        let waiting = sockets.iter().filter(|socket| socket.local.port() == agents_port).count();
        let mut tolerated = Tolerated { agents_port, commands_ports: [].into(), inherited: [].into() };
        tolerated.inherit(&sockets);
        Ok(Network {
            inward: opened.inward.saturating_sub(waiting as u64).into(),
            outward: opened.outward.into(),
            sent: None.into(),
            tolerated: tolerated.into(),
        })
    }

    pub fn count_connection(&self) {
        self.inward.fetch_add(1, SeqCst);
    }

    /// What the template's command has done until now is not the lease's doing.
    pub fn begin_lease(&self, has_command: bool) {
        *self.sent.lock().unwrap() = Sent::read().ok();
        if has_command {
            let listeners = netlink::tcp_sockets(1 << LISTENING).unwrap_or_default();
            self.tolerated.lock().unwrap().commands_ports =
                listeners.iter().map(|it| it.local.port()).collect();
        }
    }

    /// Ends what tunnels, and the command's calls to itself, have left.
    pub fn clear(&self) -> Verdict {
        // The kernel looks for descriptors that are in flight to nobody only when a Unix socket is closed.
        drop(UnixDatagram::unbound());
        if traffic::connections().map_err(|_| UNREADABLE)?.outward == self.outward.load(SeqCst) {
            return Ok(());
        }
        let mut sockets = netlink::tcp_sockets(ANY_STATE).map_err(|_| UNREADABLE)?;
        sockets
            .retain(|socket| socket.state != LISTENING && is_from_pod(socket.peer.ip(), socket.local.ip()));
        let agents_port = self.tolerated.lock().unwrap().agents_port;
        sockets.retain(|socket| socket.local.port() != agents_port);
        // Twice, since one's peer may not be free to bind until another is gone. The census finds what is left.
        for _ in 0..2 {
            sockets.retain(|socket| end_time_wait(socket).is_err());
        }
        Ok(())
    }

    pub fn compare_sent(&self) -> Verdict {
        let (before, now) = self.sent.lock().unwrap().zip(Sent::read().ok()).ok_or(UNREADABLE)?;
        if now.dials != before.dials {
            Err("the lease opened a TCP connection")
        } else if now.datagrams != before.datagrams {
            Err("the lease sent a datagram, such as a DNS query")
        } else {
            Ok(())
        }
    }

    pub fn compare_sockets(&self) -> Verdict {
        // In this order, a connection that comes meanwhile can only cause a look that was not needed.
        let accepted = self.inward.load(SeqCst);
        let now = traffic::connections().map_err(|_| UNREADABLE)?;
        if (now.inward, now.outward) == (accepted, self.outward.load(SeqCst)) {
            return Ok(());
        }
        let sockets = netlink::tcp_sockets(ANY_STATE).map_err(|_| UNREADABLE)?;
        let mut tolerated = self.tolerated.lock().unwrap();
        if !sockets.iter().all(|socket| tolerated.covers(socket)) {
            return Err("a TCP socket of the lease lingers");
        }
        tolerated.inherit(&sockets);
        self.outward.store(now.outward, SeqCst);
        Ok(())
    }
}

impl Sent {
    fn read() -> io::Result<Sent> {
        let dials = traffic::connections()?.outward.wrapping_sub(DIALS.load(SeqCst));
        Ok(Sent { dials, datagrams: traffic::datagrams()? })
    }
}

impl Tolerated {
    /// They stay tolerated, though the next command may listen elsewhere, or not yet when its lease begins.
    fn inherit(&mut self, sockets: &[Socket]) {
        let others = sockets.iter().filter(|socket| socket.local.port() != self.agents_port);
        self.inherited = others.map(|socket| (socket.local.port(), socket.peer.port())).collect();
    }

    fn covers(&self, &Socket { state, local, peer }: &Socket) -> bool {
        // With no process left, another listener is a sidecar's, whose state the agent cannot see.
        local.port() == self.agents_port
            || state != LISTENING
                && (self.inherited.contains(&(local.port(), peer.port()))
                    || self.commands_ports.contains(&local.port()) && !is_from_pod(peer.ip(), local.ip()))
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
    if let Ok(()) | Err(Errno::INPROGRESS | Errno::CONNREFUSED) = net::connect(&dialler, &socket.local) {
        DIALS.fetch_add(1, SeqCst);
    }
    Ok(())
}
