//! The kernel's counts of what the pod has sent. They cost little to read, unlike its table of sockets.

use std::io;

use super::proc::{field, read_proc};

/// All that a process without capabilities can send beside TCP, in /proc/net/snmp and then in the other two files.
const DATAGRAMS: [(&str, &str); 5] = [
    ("Udp:", "OutDatagrams"),
    ("Udp:", "SndbufErrors"),
    ("UdpLite:", "OutDatagrams"),
    ("UdpLite:", "SndbufErrors"),
    ("Icmp:", "OutEchos"),
];
const MORE_DATAGRAMS: [&str; 6] = [
    "Udp6OutDatagrams",
    "Udp6SndbufErrors",
    "UdpLite6OutDatagrams",
    "UdpLite6SndbufErrors",
    "Icmp6OutEchos",
    "SctpOutSCTPPacks",
];

#[derive(Clone, Copy)]
pub struct Connections {
    /// Also those that were refused or never answered.
    pub outward: u64,
    pub inward: u64,
}

pub fn connections() -> io::Result<Connections> {
    let table = read_proc("/proc/net/snmp")?;
    let counts = cell(&table, "Tcp:", "ActiveOpens").zip(cell(&table, "Tcp:", "PassiveOpens"));
    counts.map(|(outward, inward)| Connections { outward, inward }).ok_or(io::ErrorKind::InvalidData.into())
}

/// A protocol that the kernel lacks has no count.
pub fn datagrams() -> io::Result<u64> {
    let optional = |path| match read_proc(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        other => other,
    };
    let table = read_proc("/proc/net/snmp")?;
    let list = optional("/proc/net/snmp6")? + &optional("/proc/net/sctp/snmp")?;
    let counts = DATAGRAMS.iter().filter_map(|(protocol, name)| cell(&table, protocol, name));
    Ok(counts.chain(MORE_DATAGRAMS.iter().filter_map(|name| field(&list, name)?.parse().ok())).sum())
}

/// A protocol has a row of names, and then a row of values.
fn cell(table: &str, protocol: &str, name: &str) -> Option<u64> {
    let mut rows = table.lines().filter(|line| line.starts_with(protocol)).map(str::split_ascii_whitespace);
    rows.next()?.zip(rows.next()?).find(|(found, _)| *found == name)?.1.parse().ok()
}
