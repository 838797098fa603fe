//! What `ip tcp_metrics` shows: the peers of connections that have ended. Anybody may read it, over netlink.

use std::fs::File;
use std::io::{Error, Read, Result, Write};
use std::net::Ipv4Addr;

use crate::sys::{call, own};

/// Those on the loopback, but for its usual address.
pub fn chosen_peers() -> Result<Vec<Ipv4Addr>> {
    let (get_family, family_id, family_name, get_metrics, peer) = (3, 1, 2, 1, 1);
    let mut socket = File::from(own(call!(socket(libc::AF_NETLINK, libc::SOCK_RAW, libc::NETLINK_GENERIC))?));
    let name = [&head(16, family_name), &b"tcp_metrics\0"[..]].concat();
    let reply = ask(&mut socket, libc::GENL_ID_CTRL as u16, 0, get_family, &name)?;
    let [low, high, ..] = values(&reply, head(6, family_id)).next().ok_or(Error::other("no tcp_metrics"))?;
    // The first part of the list has more than a test pod has peers.
    let list = ask(&mut socket, u16::from_ne_bytes([low, high]), libc::NLM_F_DUMP, get_metrics, &[])?;
    let peers = values(&list, head(8, peer)).map(Ipv4Addr::from);
    Ok(peers.filter(|peer| peer.is_loopback() && *peer != Ipv4Addr::LOCALHOST).collect())
}

/// Of an attribute.
fn head(length: u16, kind: u16) -> [u8; 4] {
    let ([a, b], [c, d]) = (length.to_ne_bytes(), kind.to_ne_bytes());
    [a, b, c, d]
}

/// The word after each such head.
fn values(reply: &[u8], head: [u8; 4]) -> impl Iterator<Item = [u8; 4]> {
    reply.as_chunks().0.windows(2).filter(move |words| words[0] == head).map(|words| words[1])
}

fn ask(socket: &mut File, family: u16, flags: i32, command: u8, attributes: &[u8]) -> Result<Vec<u8>> {
    let (length, flags) = (20 + attributes.len() as u32, (libc::NLM_F_REQUEST | flags) as u16);
    let parts: [&[u8]; 6] = [
        &length.to_ne_bytes(),
        &family.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
        &[command, 1, 0, 0],
        attributes,
    ];
    socket.write_all(&parts.concat())?;
    let mut reply = vec![0; 32 << 10];
    let length = socket.read(&mut reply)?;
    reply.truncate(length);
    Ok(reply)
}
