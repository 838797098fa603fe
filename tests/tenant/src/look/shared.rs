//! What the kernel keeps for the whole pod: IPC objects, locks, keys and sockets. Most are found by trying to take them.

use std::fs::{self, File};
use std::io::{Read, Result};
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use super::{shown, tcp_metrics};
use crate::pod::{
    ABORTED_PORT, ABSTRACT_NAME, AGENT_PORT, CLOSING_PORT, IN_FLIGHT_NAME, KEY_NAME, LISTENER_PORT, LOCKED,
    TIME_WAIT_PORT,
};
use crate::sys::{self, call};

pub fn look(lines: &mut Vec<String>) -> Result<()> {
    count_ipc_objects(lines)?;
    for path in LOCKED {
        lines.push(format!("{path} is locked: {}", File::open(path)?.try_lock().is_err()));
    }
    let (search, keyring) = (libc::KEYCTL_SEARCH, libc::KEY_SPEC_SESSION_KEYRING);
    let key = call!(syscall(libc::SYS_keyctl, search, keyring, c"user".as_ptr(), KEY_NAME.as_ptr(), 0));
    lines.push(format!("a key: {}", shown(key)));

    let mut taking =
        |what: String, outcome: Result<()>| lines.push(format!("taking {what}: {}", shown(outcome)));
    for port in [LISTENER_PORT, ABORTED_PORT, TIME_WAIT_PORT, CLOSING_PORT] {
        taking(format!("TCP port {port}"), sys::bind(SocketAddrV4::new(Ipv4Addr::LOCALHOST, port)).map(drop));
    }
    taking(
        format!("UDP port {LISTENER_PORT}"),
        UdpSocket::bind((Ipv4Addr::LOCALHOST, LISTENER_PORT)).map(drop),
    );
    let [stream, datagram] = [ABSTRACT_NAME, IN_FLIGHT_NAME].map(SocketAddr::from_abstract_name);
    taking(format!("@{ABSTRACT_NAME}"), UnixListener::bind_addr(&stream?).map(drop));
    taking(format!("@{IN_FLIGHT_NAME}"), UnixDatagram::bind_addr(&datagram?).map(drop));
    Ok(())
}

fn count_ipc_objects(lines: &mut Vec<String>) -> Result<()> {
    const SHM_INFO: libc::c_int = 14;
    // Each call fills in a structure of its own, with the count at the index below.
    let mut info = [[0_i32; 32]; 3];
    call!(shmctl(0, SHM_INFO, info[0].as_mut_ptr().cast()))?;
    call!(semctl(0, 0, libc::SEM_INFO, info[1].as_mut_ptr()))?;
    call!(msgctl(0, libc::MSG_INFO, info[2].as_mut_ptr().cast()))?;
    let (segments, sets, queues) = (info[0][0], info[1][7], info[2][0]);
    lines.push(format!("System V: {segments} segments, {sets} sets of semaphores, {queues} queues"));
    Ok(())
}

/// Adds a line only for what no new pod has, so that the lines compare with those of a quick look.
pub fn read_tables(lines: &mut Vec<String>) -> Result<()> {
    for table in ["tcp", "tcp6", "udp", "udp6", "ip6_flowlabel"] {
        let text = fs::read_to_string(format!("/proc/net/{table}"))?;
        let rows = text.lines().skip(1).filter(|row| !is_the_agents(row));
        lines.extend(rows.take(5).map(|row| format!("in /proc/net/{table}: {}", row.trim())));
    }
    lines.extend(tcp_metrics::chosen_peers()?.iter().map(|peer| format!("TCP's metrics know {peer}")));
    let mut variables = String::new();
    let address = SocketAddr::from_abstract_name("warmpod-agent/env")?;
    std::os::unix::net::UnixStream::connect_addr(&address)?.read_to_string(&mut variables)?;
    let names = variables.split('"').filter(|name| name.starts_with("left_"));
    let foreign = names.filter(|name| std::env::var_os(name).is_none());
    lines.extend(foreign.map(|name| format!("the agent's socket gives the variable {name}")));
    Ok(())
}

/// Its listeners, and its connections from outside the pod.
fn is_the_agents(row: &str) -> bool {
    let mut ends = row.split_whitespace().skip(1).map_while(|end| end.split_once(':'));
    let (Some((address, port)), Some((peer, peer_port))) = (ends.next(), ends.next()) else { return false };
    // An IPv4 address is the last word, with its first byte last.
    let is_from_inside = peer == address || peer.ends_with("7F");
    port == format!("{AGENT_PORT:04X}") && (peer_port == "0000" || !is_from_inside)
}
