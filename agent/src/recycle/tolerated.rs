//! The traces in the pod's network that say nothing of a lease but that it was called.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

use super::netlink::{LISTENING, Socket};
use crate::strangers::is_from_pod;

/// A caller beyond so many is taken for a peer of the lease.
const MAX_ADDRESSES: usize = 4096;

pub struct Tolerated {
    agents_port: u16,
    /// Those on which the template's command listened when the lease began.
    pub commands_ports: BTreeSet<u16>,
    ephemeral_ports: RangeInclusive<u16>,
    /// The pod's own, its callers', and those that the kernel knew before the lease began.
    addresses: BTreeSet<IpAddr>,
    /// Sockets from before the lease, by local and remote port.
    inherited: BTreeSet<(u16, u16)>,
}

impl Tolerated {
    pub fn new(agents_port: u16, ephemeral_ports: RangeInclusive<u16>) -> Tolerated {
        let addresses = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()].into();
        Tolerated { agents_port, commands_ports: [].into(), ephemeral_ports, addresses, inherited: [].into() }
    }

    pub fn add_addresses(&mut self, addresses: impl IntoIterator<Item = IpAddr>) {
        let room = MAX_ADDRESSES - self.addresses.len();
        self.addresses.extend(addresses.into_iter().take(room).map(|address| address.to_canonical()));
    }

    /// They stay tolerated, though the next command may listen elsewhere, or not yet when its lease begins.
    pub fn inherit(&mut self, sockets: &[Socket]) {
        let others = sockets.iter().filter(|socket| socket.local.port() != self.agents_port);
        self.inherited = others.map(|socket| (socket.local.port(), socket.peer.port())).collect();
    }

    pub fn knows(&self, address: IpAddr) -> bool {
        self.addresses.contains(&address)
    }

    pub fn covers(&self, socket: &Socket) -> bool {
        let Socket { state, local, peer } = socket;
        let is_served = |port| port == self.agents_port || self.commands_ports.contains(&port);
        if *state == LISTENING {
            // With no process left, any other is a sidecar's, whose state the agent cannot see.
            local.port() == self.agents_port
        } else if self.inherited.contains(&(local.port(), peer.port())) {
            true
        } else if is_from_pod(peer.ip(), local.ip()) {
            // Here the lease may have chosen the caller's port and address.
            let is_call = |from, to| self.ephemeral_ports.contains(&from) && is_served(to);
            (is_call(local.port(), peer.port()) || is_call(peer.port(), local.port()))
                && self.knows(local.ip())
                && self.knows(peer.ip())
        } else {
            is_served(local.port())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_call_to_the_agent_or_the_command_is_tolerated() {
        const TIME_WAIT: u8 = 6;
        let mut tolerated = Tolerated::new(49983, 32768..=60999);
        tolerated.commands_ports.insert(8000);
        for (state, local, peer, is_covered) in [
            (LISTENING, "[::]:49983", "[::]:0", true),
            (LISTENING, "0.0.0.0:8000", "0.0.0.0:0", false),
            (TIME_WAIT, "10.0.0.7:49983", "10.0.0.8:1000", true),
            (TIME_WAIT, "10.0.0.7:8000", "10.0.0.8:40000", true),
            (TIME_WAIT, "10.0.0.7:8001", "10.0.0.8:40000", false),
            (TIME_WAIT, "10.0.0.7:40000", "10.0.0.8:49983", false),
            (TIME_WAIT, "127.0.0.1:40000", "127.0.0.1:49983", true),
            (TIME_WAIT, "127.0.0.1:8080", "127.0.0.1:49983", false),
            (TIME_WAIT, "127.0.0.1:49983", "127.1.2.3:40000", false),
        ] {
            let socket = Socket { state, local: local.parse().unwrap(), peer: peer.parse().unwrap() };
            assert_eq!(tolerated.covers(&socket), is_covered, "{socket:?}");
        }
    }
}
