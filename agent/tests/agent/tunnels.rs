//! /ports/N.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};
use std::time::Duration;

use rustix::net::{AddressFamily, SocketType};

use crate::harness::{Agent, LEASE, Reply, token, until};

fn open(agent: &Agent, port: impl std::fmt::Display) -> Reply {
    agent.request("GET", &format!("/ports/{port}"), &[("connection", "upgrade"), ("upgrade", "tcp")], b"")
}

fn rest(mut stream: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn each_direction_ends_by_itself() {
    let agent = Agent::leased();
    let before = agent.descriptors();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    for caller_is_first in [true, false] {
        let reply = open(&agent, port);
        assert_eq!((reply.status, reply.header("upgrade")), (101, Some("tcp")));
        let (caller, server) = (reply.connection.into_inner(), listener.accept().unwrap().0);
        let (first, second) = if caller_is_first { (&caller, &server) } else { (&server, &caller) };
        let bytes: Vec<u8> = (0..3_000_000u32).map(|at| (at % 251) as u8).collect();
        for (mut from, to) in [(first, second), (second, first)] {
            std::thread::scope(|scope| {
                scope.spawn(|| from.write_all(&bytes).and_then(|()| from.shutdown(Shutdown::Write)).unwrap());
                assert!(rest(to) == bytes);
            });
        }
    }
    until("all is closed", || agent.descriptors() <= before);
}

#[test]
fn early_bytes_are_passed_on_and_a_silent_server_cannot_keep_a_dead_tunnel() {
    let agent = Agent::leased();
    let before = agent.descriptors();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let mut caller = agent.connect();
    let request = format!(
        "GET /ports/{port} HTTP/1.1\r\nupgrade: tcp\r\nx-access-token: {}\r\n\r\nearly",
        token(LEASE)
    );
    caller.write_all(request.as_bytes()).unwrap();
    let caller = Reply::read(caller).connection.into_inner();
    caller.shutdown(Shutdown::Write).unwrap();
    let server = listener.accept().unwrap().0;
    assert_eq!(rest(&server), b"early");
    rustix::net::sockopt::set_socket_linger(&caller, Some(Duration::ZERO)).unwrap();
    drop(caller);
    until("the tunnel is closed", || agent.descriptors() <= before);
}

#[test]
fn a_port_that_cannot_be_reached_is_refused() {
    let agent = Agent::leased();
    // Bound and not listening, so that nobody else can be listening there.
    let socket = rustix::net::socket_with(
        AddressFamily::INET,
        SocketType::STREAM,
        rustix::net::SocketFlags::CLOEXEC,
        None,
    )
    .unwrap();
    rustix::net::bind(&socket, &"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap()).unwrap();
    let closed = std::net::SocketAddr::try_from(rustix::net::getsockname(&socket).unwrap()).unwrap().port();
    let ports = [closed.to_string(), agent.port.to_string(), "0".into(), "65536".into(), "http".into()];
    assert_eq!(ports.map(|port| open(&agent, port).status), [502, 403, 400, 400, 400]);
    assert_eq!(agent.request("GET", &format!("/ports/{closed}"), &[], b"").status, 400);
}
