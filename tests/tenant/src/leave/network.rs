//! Sockets. Every address is on the pod's own loopback.

use std::ffi::c_int;
use std::fs::File;
use std::io::{Read, Result, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddrV4, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use super::Tenant;
use crate::pod::{
    ABORTED_PORT, ABSTRACT_NAME, AGENT_PORT, CLOSING_PORT, IN_FLIGHT_NAME, LISTENER_PORT, LOCKED,
    TIME_WAIT_PORT,
};
use crate::sys::{self, call, hold, own, set_option};

const LOOPBACK: Ipv4Addr = Ipv4Addr::LOCALHOST;

pub fn listeners(_: &mut Tenant) -> Result<()> {
    hold((TcpListener::bind((LOOPBACK, LISTENER_PORT))?, UdpSocket::bind((LOOPBACK, LISTENER_PORT))?))
}

/// It closes first, so a tunnel to it leaves TIME_WAIT on its port.
pub fn closing_server(_: &mut Tenant) -> Result<()> {
    let listener = TcpListener::bind((LOOPBACK, CLOSING_PORT))?;
    sys::detach(|| listener.accept().map(drop)).map(drop)
}

pub fn abstract_socket(_: &mut Tenant) -> Result<()> {
    hold(UnixListener::bind_addr(&SocketAddr::from_abstract_name(ABSTRACT_NAME)?)?)
}

/// A socket that is in its own queue, with a locked file. Both outlive their last process until the kernel collects them.
pub fn in_flight(_: &mut Tenant) -> Result<()> {
    #[repr(C)]
    struct Rights {
        head: libc::cmsghdr,
        descriptors: [c_int; 2],
    }

    let address = SocketAddr::from_abstract_name(IN_FLIGHT_NAME)?;
    let (socket, file) = (UnixDatagram::bind_addr(&address)?, File::open(LOCKED[0])?);
    socket.connect_addr(&address)?;
    file.lock_shared()?;
    let size = size_of::<Rights>();
    let head = libc::cmsghdr { cmsg_len: size, cmsg_level: libc::SOL_SOCKET, cmsg_type: libc::SCM_RIGHTS };
    let mut rights = Rights { head, descriptors: [socket.as_raw_fd(), file.as_raw_fd()] };
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    (message.msg_control, message.msg_controllen) = ((&raw mut rights).cast(), size);
    call!(sendmsg(socket.as_raw_fd(), &message, 0))?;
    hold(socket)
}

fn connection(port: u16) -> Result<[TcpStream; 2]> {
    let listener = TcpListener::bind((LOOPBACK, port))?;
    let client = TcpStream::connect((LOOPBACK, port))?;
    Ok([listener.accept()?.0, client])
}

/// It will end with a reset, which leaves no TIME_WAIT.
fn abort_on_close(stream: &TcpStream) -> Result<()> {
    set_option(stream, libc::SOL_SOCKET, libc::SO_LINGER, &libc::linger { l_onoff: 1, l_linger: 0 })
}

pub fn aborted_connection(tenant: &mut Tenant) -> Result<()> {
    let mut ends = connection(ABORTED_PORT)?;
    ends.iter().try_for_each(abort_on_close)?;
    ends[0].write_all(tenant.mark.as_bytes())?;
    hold(ends)
}

pub fn time_wait(_: &mut Tenant) -> Result<()> {
    let [server, mut client] = connection(TIME_WAIT_PORT)?;
    drop(server);
    client.read_to_end(&mut Vec::new()).map(drop)
}

fn chosen_address(tenant: &mut Tenant) -> Ipv4Addr {
    Ipv4Addr::new(127, tenant.random.u8(1..), tenant.random.u8(..), tenant.random.u8(1..255))
}

fn dial(source: SocketAddrV4, port: u16) -> Result<TcpStream> {
    let socket = sys::bind(source)?;
    sys::connect(&socket, SocketAddrV4::new(LOOPBACK, port)).map(|()| socket.into())
}

/// The kernel remembers the peer of a connection that has closed in order. A second connection between the same ports
/// takes the first one's TIME_WAIT away, so no table of sockets shows anything.
pub fn tcp_metrics(tenant: &mut Tenant) -> Result<()> {
    let listener = TcpListener::bind((LOOPBACK, 0))?;
    let (source, port) =
        (SocketAddrV4::new(chosen_address(tenant), TIME_WAIT_PORT), listener.local_addr()?.port());
    let mut first = dial(source, port)?;
    drop(listener.accept()?);
    first.read_to_end(&mut Vec::new())?;
    drop(first);
    sys::wait_until(|| sys::bind(source).is_ok())?;
    [dial(source, port)?, listener.accept()?.0].iter().try_for_each(abort_on_close)
}

/// The agent closes first, so the entry is on its own port. The peer's address is the message.
pub fn time_wait_at_the_agent(tenant: &mut Tenant) -> Result<()> {
    let mut stream = dial(SocketAddrV4::new(chosen_address(tenant), 0), AGENT_PORT)?;
    stream.write_all(b"GET /health HTTP/1.1\r\nhost: agent\r\nconnection: close\r\n\r\n")?;
    stream.read_to_end(&mut Vec::new()).map(drop)
}

/// It lingers for a minute after its socket is closed. Nothing is sent.
pub fn flow_label(tenant: &mut Tenant) -> Result<()> {
    #[repr(C)]
    struct Request {
        destination: [u8; 16],
        label: u32,
        action: u8,
        share: u8,
        flags: u16,
        expires: u16,
        linger: u16,
        padding: u32,
    }

    let (get, with_anybody, create) = (0, 255, 1);
    let request = Request {
        destination: Ipv6Addr::LOCALHOST.octets(),
        label: tenant.random.u32(1..0x7ffff).to_be(),
        action: get,
        share: with_anybody,
        flags: create,
        expires: 60,
        linger: 60,
        padding: 0,
    };
    let socket = own(call!(socket(libc::AF_INET6, libc::SOCK_DGRAM, 0))?);
    set_option(&socket, libc::IPPROTO_IPV6, libc::IPV6_FLOWLABEL_MGR, &request)
}
