//! Asks the kernel for the pod's TCP sockets.

use std::io::{self, Result};
use std::net::{IpAddr, SocketAddr};

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

pub const LISTENING: u8 = 10;
/// Every state of linux/tcp_states.h up to that of a request, which leaves out sockets that are only bound.
pub const ANY_STATE: u32 = (1 << 13) - 1;

const HEAD: usize = 16;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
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
    const TCP: u8 = 6;
    let mut sockets = Vec::new();
    for (family, length) in [(AddressFamily::INET, 4), (AddressFamily::INET6, 16)] {
        // A `struct inet_diag_req_v2`, which is answered with a `struct inet_diag_msg` for each socket.
        let request = [&[family.as_raw() as u8, TCP, 0, 0][..], &states.to_ne_bytes(), &[0; 48]].concat();
        dump(&request, |message| {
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

/// `each` gets the body of every answer, and gives `None` for one that it cannot read.
fn dump(body: &[u8], mut each: impl FnMut(&[u8]) -> Option<()>) -> Result<()> {
    let socket = net::socket_with(
        AddressFamily::NETLINK,
        SocketType::RAW,
        SocketFlags::CLOEXEC,
        Some(netlink::SOCK_DIAG),
    )?;
    let length = (HEAD + body.len()) as u32;
    let head = [
        &length.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &(REQUEST | DUMP).to_ne_bytes(),
        &[0; 8],
    ];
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
    }
}

fn short(bytes: &[u8], at: usize) -> Option<u16> {
    bytes.get(at..)?.first_chunk().copied().map(u16::from_ne_bytes)
}

fn address(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok().map(|address| address.to_canonical())
}
