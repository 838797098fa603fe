//! What the sandbox's code, which has the agent's user, cannot do to the agent.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};

use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Agent, LEASE, Pod, RESTRICTED, Reply, shell, token, until};

/// With what runtimes give by default, less the NET_RAW that warmpod drops.
const ROOT: &str = "setpriv --bounding-set -all,+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid,\
    +setpcap,+net_bind_service,+sys_chroot,+mknod,+audit_write,+setfcap";

fn agents() -> [Agent; 2] {
    [RESTRICTED, ROOT].map(|under| Pod { under, ..Pod::default() }.leased())
}

#[test]
fn the_token_cannot_be_read() {
    for agent in agents() {
        for attempt in
            ["true </proc/1/mem", "cat /proc/1/environ", "readlink /proc/1/fd/2", "cat /proc/1/maps"]
        {
            let output = agent.sh(attempt);
            assert!(output.exit_code != 0 && output.stdout.is_empty(), "{attempt}: {output:?}");
        }
        let seen = agent.sh("env; cat /proc/*/cmdline /proc/*/environ").stdout + &agent.log();
        assert!(seen.contains("WARMPOD_POD_UID") && !seen.contains("wpa_"));
    }
}

#[test]
fn no_signal_from_the_pod_stops_the_agent() {
    for mut agent in agents() {
        // At every thread, while the agent starts processes. docs/agent.md says why 32 is left out.
        // Without a bound they fill the kernel's queue on a busy machine, which then takes minutes to empty.
        let script = "signals=$(seq 64 | grep -vx 32); cd /proc/1/task; echo started
            for _ in $(seq 200); do for signal in $signals; do kill -$signal * 2>&-; done; done
            until [ -e ~/done ]; do sleep 0.01; done; kill -9 -1";
        let (_, mut sender) = agent.start(shell(script));
        sender.expect("started");
        for _ in 0..30 {
            assert_eq!(agent.sh("echo serving").stdout, "serving\n");
        }
        std::fs::write(agent.home().join("done"), "").unwrap();
        assert_eq!(sender.output().status.split(' ').next(), Some("exit"));
        assert_eq!(agent.sh("echo serving").stdout, "serving\n");
        agent.signal(Signal::TERM);
        assert_eq!(agent.exit_code(), Some(0));
    }
}

#[test]
fn the_port_cannot_be_shared() {
    let agent = Agent::leased();
    for address in ["0.0.0.0", "127.0.0.1", "127.0.0.2"] {
        let socket =
            rustix::net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)
                .unwrap();
        sockopt::set_socket_reuseaddr(&socket, true).unwrap();
        sockopt::set_socket_reuseport(&socket, true).unwrap();
        let address = SocketAddr::new(address.parse().unwrap(), agent.port);
        assert_eq!(rustix::net::bind(&socket, &address), Err(rustix::io::Errno::ADDRINUSE));
    }
}

#[test]
fn a_flood_of_strangers_is_bounded_and_keeps_nobody_out() {
    let agent = Agent::leased();
    let before = agent.descriptors();
    let (pid, mut held) = agent.start(shell("read word; echo $word"));
    let head = format!("GET /health HTTP/1.1\r\nx: {}", "x".repeat(60_000));
    let hook = format!("POST /lease HTTP/1.1\r\ncontent-length: 65000\r\n\r\n{}", "x".repeat(60_000));
    let answered = "GET /health HTTP/1.1\r\n\r\n".repeat(20);
    let flood: Vec<TcpStream> = (0..500)
        .map(|number| {
            let mut stream = agent.connect();
            let _ = stream.write_all([&head, &hook, &answered, ""][number % 4].as_bytes());
            stream
        })
        .collect();
    assert_eq!(agent.ask("GET", "/health", &[], b"").status, 204);
    agent.input(pid, "unharmed\n");
    assert_eq!(held.output().stdout, "unharmed\n");
    assert!(agent.descriptors() < before + 80, "{} descriptors", agent.descriptors());
    assert!(agent.peak_kib() < 20 << 10, "{} KiB", agent.peak_kib());
    drop(flood);
    until("all is closed", || agent.descriptors() <= before + 1);
}

#[test]
fn a_huge_head_or_message_is_refused_unread() {
    let agent = Agent::leased();
    assert_eq!(agent.ask("GET", "/health", &[("x", &"x".repeat(70_000))], b"").status, 431);
    let mut stream = agent.connect();
    let head = "POST /process.Process/SendInput HTTP/1.1\r\ncontent-length: 99000000000";
    write!(stream, "{head}\r\nx-access-token: {}\r\n\r\n", token(LEASE)).unwrap();
    assert!(Reply::read(stream).json()["message"].as_str().unwrap().contains("over the limit"));
}

#[test]
fn endless_output_holds_up_no_other_call_and_costs_no_memory() {
    let agent = Agent::leased();
    let (stalled, _unread) = agent.start(shell("yes"));
    let (unheard, _) = agent.start(shell("head -c 100000000 /dev/zero; touch written; yes"));
    agent.until_exists("written");
    assert_eq!(agent.sh("echo serving").stdout, "serving\n");
    for pid in [stalled, unheard] {
        assert_eq!(agent.act("SendSignal", pid, json!({"signal": 9})).0, 200);
    }
    until("neither is listed", || {
        agent.call("process.Process/List", json!({})).1 == json!({"processes": []})
    });
    assert!(agent.peak_kib() < 10 << 10, "{} KiB", agent.peak_kib());
}

#[test]
fn a_fifo_or_a_huge_file_as_passwd_holds_nothing_up() {
    for make in ["mkfifo passwd", "truncate -s 60G passwd"] {
        let agent =
            Pod { setup: &format!("{make}; mount --bind passwd /etc/passwd"), ..Pod::default() }.leased();
        let mut as_zoe =
            agent.stream("process.Process/Start", &[("authorization", "Basic em9lOg==")], shell("true"));
        assert_eq!(as_zoe.frame()["error"]["code"], "unauthenticated");
        assert!(agent.peak_kib() < 10 << 10, "{} KiB", agent.peak_kib());
    }
}
