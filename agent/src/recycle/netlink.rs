//! Asks the kernel for the pod's TCP sockets, and for the peers that it remembers.

use std::io::{self, Result};
use std::net::{IpAddr, SocketAddr};

use rustix::net::{self, AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

pub const LISTENING: u8 = 10;
/// Every state of linux/tcp_states.h up to that of a request, which leaves out sockets that are only bound.
pub const ANY_STATE: u32 = (1 << 13) - 1;

const HEAD: usize = 16;
const REQUEST: u16 = 1;
const DUMP: u16 = 0x300;
const ERROR: u16 = 2;
const DONE: u16 = 3;

#[derive(Clone, Copy, Debug)]
pub struct Socket {
    pub state: u8,
    pub local: SocketAddr,
    pub peer: SocketAddr,
}

/// `states` has a bit for each. To ask for listeners alone spares the kernel a walk of the whole node's connections.
pub fn tcp_sockets(states: u32) -> Result<Vec<Socket>> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const TCP: u8 = 6;
    let mut sockets = Vec::new();
    for (family, length) in [(AddressFamily::INET, 4), (AddressFamily::INET6, 16)] {
        // A `struct inet_diag_req_v2`, which is answered with a `struct inet_diag_msg` for each socket.
        let request = [&[family.as_raw() as u8, TCP, 0, 0][..], &states.to_ne_bytes(), &[0; 48]].concat();
        ask(Some(netlink::SOCK_DIAG), SOCK_DIAG_BY_FAMILY, DUMP, &request, |message| {
            let end = |port: usize, ip: usize| {
                let port = u16::from_be_bytes(*message.get(port..)?.first_chunk()?);
                Some(SocketAddr::new(address(message.get(ip..ip + length)?)?, port))
            };
            sockets.push(Socket { state: *message.get(1)?, local: end(4, 8)?, peer: end(6, 24)? });
            Some(())
        })?;
    }
    Ok(sockets)
}

/// Both addresses of each entry of `ip tcp_metrics`, which a connection leaves however it was closed.
pub fn remembered_addresses() -> Result<Vec<IpAddr>> {
    const CONTROLLER: u16 = 16;
    const GET_FAMILY: [u8; 4] = [3, 1, 0, 0];
    const GET_METRICS: [u8; 4] = [1, 1, 0, 0];
    const ADDRESSES: [u16; 4] = [1, 2, 11, 12];
    let name = [&GET_FAMILY[..], &16u16.to_ne_bytes(), &2u16.to_ne_bytes(), b"tcp_metrics\0"].concat();
    let mut family = 0;
    ask(Some(netlink::GENERIC), CONTROLLER, 0, &name, |message| {
        family = short(attributes(message, 4).find(|(kind, _)| *kind == 1)?.1, 0)?;
        Some(())
    })?;
    let mut addresses = Vec::new();
    ask(Some(netlink::GENERIC), family, DUMP, &GET_METRICS, |message| {
        for (_, value) in attributes(message, 4).filter(|(kind, _)| ADDRESSES.contains(kind)) {
            addresses.push(address(value)?);
        }
        Some(())
    })?;
    Ok(addresses)
}

/// Those of `ip neighbour`, which any packet to the pod's own link leaves. The kernel itself sends to IPv6's groups.
pub fn neighbours() -> Result<Vec<IpAddr>> {
    const GET_NEIGHBOURS: u16 = 30;
    const DESTINATION: u16 = 1;
    let mut addresses = routing_addresses(GET_NEIGHBOURS, DESTINATION)?;
    addresses.retain(|address| !(address.is_unspecified() || address.is_ipv6() && address.is_multicast()));
    Ok(addresses)
}

pub fn gateways() -> Result<Vec<IpAddr>> {
    const GET_ROUTES: u16 = 26;
    const GATEWAY: u16 = 5;
    routing_addresses(GET_ROUTES, GATEWAY)
}

/// One attribute of every row of a table. A `struct ndmsg` and a `struct rtmsg` are of one length.
fn routing_addresses(table: u16, attribute: u16) -> Result<Vec<IpAddr>> {
    let (request, mut addresses) = ([0; 12], Vec::new());
    ask(None, table, DUMP, &request, |message| {
        let values = attributes(message, request.len()).filter(|(kind, _)| *kind == attribute);
        addresses.extend(values.filter_map(|(_, value)| address(value)));
        Some(())
    })?;
    Ok(addresses)
}

/// `each` gets the body of every answer, and gives `None` for one that it cannot read.
fn ask(
    protocol: Option<Protocol>,
    kind: u16,
    flags: u16,
    body: &[u8],
    mut each: impl FnMut(&[u8]) -> Option<()>,
) -> Result<()> {
    let socket = net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, protocol)?;
    let length = (HEAD + body.len()) as u32;
    let head = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &(REQUEST | flags).to_ne_bytes(), &[0; 8]];
    net::send(&socket, &[&head.concat(), body].concat(), SendFlags::empty())?;
    let unreadable = || io::Error::from(io::ErrorKind::InvalidData);
    // The most that the kernel sends at once.
    let mut buffer = Vec::with_capacity(32 << 10);
    loop {
        buffer.clear();
        net::recv(&socket, rustix::buffer::spare_capacity(&mut buffer), RecvFlags::DONTWAIT)?;
        let mut rest = &buffer[..];
        while let Some(length) = rest.first_chunk().map(|length| u32::from_ne_bytes(*length) as usize) {
            let body = rest.get(HEAD..length).ok_or_else(unreadable)?;
            match short(rest, 4) {
                Some(DONE) if body.starts_with(&[0; 4]) => return Ok(()),
                Some(DONE | ERROR) => return Err(unreadable()),
                _ => each(body).ok_or_else(unreadable)?,
            }
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
        if flags != DUMP {
            return Ok(());
        }
    }
}

/// The kinds and values that follow the first `start` bytes of a message.
fn attributes(message: &[u8], start: usize) -> impl Iterator<Item = (u16, &[u8])> {
    let mut rest = message.get(start..).unwrap_or_default();
    std::iter::from_fn(move || {
        let length = usize::from(short(rest, 0)?);
        let attribute = (short(rest, 2)?, rest.get(4..length)?);
        rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some(attribute)
    })
}

fn short(bytes: &[u8], at: usize) -> Option<u16> {
    bytes.get(at..)?.first_chunk().copied().map(u16::from_ne_bytes)
}

fn address(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok().map(|address| address.to_canonical())
}
