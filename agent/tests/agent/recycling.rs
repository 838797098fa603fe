//! POST /reset, and the chain of hooks.

use std::io::{Read, Write};

use serde_json::json;

use crate::harness::{Agent, LEASE, Pod, RESTRICTED, Reply, shell, sign, token, until};
use crate::recycled::Recycled;

#[test]
fn only_the_hook_that_follows_a_clean_reset_begins_a_lease() {
    let mut agent = Recycled::default().leased();
    let forged = [("warmpod-lease-id", LEASE), ("warmpod-signature", &sign("reset", "other"))];
    assert_eq!(agent.ask("POST", "/reset", &forged, b"").status, 403);
    assert_eq!(agent.reset("other"), Err("that is not this pod's lease".into()));
    assert_eq!(agent.hook_after("lease_2", LEASE, "").status, 409);
    agent.run("touch mine");

    std::thread::scope(|scope| {
        let calls = [(); 3].map(|()| scope.spawn(|| agent.reset(LEASE)));
        assert_eq!(calls.map(|call| call.join().unwrap()), [Ok(()), Ok(()), Ok(())]);
    });
    assert_eq!(agent.reset(LEASE), Ok(()));
    for (lease, path) in [(LEASE, "/envs"), (LEASE, "/health"), ("lease_2", "/envs")] {
        let reply = agent.ask("GET", path, &[("x-access-token", &token(lease))], b"");
        assert_eq!((reply.status, reply.header("warmpod-token")), (401, Some("refused")));
    }
    assert_eq!([agent.hook(LEASE, "").status, agent.hook("lease_2", "").status], [409, 409]);
    assert_eq!(agent.hook("lease_2 after lease_1", "").status, 403);
    assert_eq!(agent.hook_after("lease_2", "other", "").status, 409);
    assert_eq!(agent.hook_after("lease_2", LEASE, r#"{"env": {"SECRET": "1"}}"#).status, 204);
    assert_eq!(agent.request("GET", "/envs", &[], b"").status, 401);

    agent.lease = "lease_2".into();
    assert_eq!(agent.run("ls; touch second; echo $SECRET"), "1\n");
    assert_eq!(agent.reset(LEASE), Err("that is not this pod's lease".into()));
    assert_eq!(agent.run("ls"), "second\n");
    agent.recycle();
    assert_eq!(agent.hook_after("lease_2", LEASE, "").status, 409);
    assert_eq!(agent.request("GET", "/envs", &[], b"").json(), json!({}));
}

#[test]
fn a_reset_cuts_the_holders_connections_and_keeps_the_probes() {
    let mut agent = Recycled::default().leased();
    let health = |mut stream: std::net::TcpStream| {
        stream.write_all(b"GET /health HTTP/1.1\r\n\r\n").unwrap();
        let reply = Reply::read(stream);
        assert_eq!(reply.status, 204);
        reply.connection.into_inner()
    };
    let probe = health(agent.connect());
    let before = agent.descriptors();
    let idle = agent.request("GET", "/health", &[], b"").connection.into_inner();
    let (_, command) = agent.start(shell("exec sleep 1000"));
    let mut terminal = shell("exec sleep 1000");
    terminal["pty"] = json!({"size": {"cols": 80, "rows": 24}});
    let (_, terminal) = agent.start(terminal);
    let (_, watcher) = agent.call("filesystem.Filesystem/CreateWatcher", json!({"path": "/mnt"}));
    let mut upload = agent.connect();
    let head = format!(
        "POST /files?path=half HTTP/1.1\r\nx-access-token: {}\r\ncontent-length: 9\r\n\r\n",
        token(LEASE)
    );
    upload.write_all(format!("{head}half").as_bytes()).unwrap();
    until("the upload has begun", || agent.home().read_dir().unwrap().count() == 1);

    agent.recycle();
    for mut cut in [idle, upload, command.connection.into_inner(), terminal.connection.into_inner()] {
        assert_eq!(cut.read_to_end(&mut Vec::new()).unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
    }
    let _probe = health(probe);
    assert_eq!(agent.call("filesystem.Filesystem/GetWatcherEvents", watcher).0, 404);
    assert_eq!(agent.call("process.Process/List", json!({})).1, json!({"processes": []}));
    assert_eq!(agent.run("ls -A . /dev/pts"), ".:\n\n/dev/pts:\nptmx\n");
    until("the lease's descriptors are closed", || agent.descriptors() <= before);
}

#[test]
fn the_templates_command_starts_anew_where_it_first_did() {
    let command = &["sh", "-c", "echo $$ $PWD >> /mnt/started; exec sleep 1000"];
    let mut agent = Recycled { command, ..Default::default() }.leased();
    let started = |agent: &Agent| agent.run("until test -s started; do sleep 0.01; done; cat started");
    let first = started(&agent);
    agent.recycle();
    let second = started(&agent);
    assert!(first != second && second.lines().count() == 1 && second.ends_with(" /\n"), "{first} {second}");
}

#[test]
fn an_agent_that_cannot_see_all_serves_one_lease_and_touches_nothing() {
    let with_capability = format!("{RESTRICTED} --inh-caps +chown --ambient-caps +chown");
    let pod = Recycled::default;
    let cases = [
        // First, since a thread keeps its seccomp filter, and with it the ban on new privileges.
        (Recycled { has_keyrings: true, ..pod() }, "keyrings"),
        (
            Recycled { has_keyrings: true, under: &RESTRICTED.replace("--no-new-privs", ""), ..pod() },
            "escalation",
        ),
        (Recycled { under: "", ..pod() }, "as root"),
        (Recycled { under: &with_capability, ..pod() }, "capabilities"),
        (Recycled { setup: "mount -o remount,bind,rw .", ..pod() }, "root is writable"),
        (Recycled { setup: "mount -t tmpfs none srv", ..pod() }, "not in WARMPOD_RECYCLE"),
        (Recycled { setup: "umount dev/mqueue", ..pod() }, "message queues"),
        (Recycled { setup: "umount tmp", ..pod() }, "no mount point"),
        (Recycled { setup: "truncate -s 33M tmp/big; chown 65531 tmp/big", ..pod() }, "over 32 MiB"),
        (Recycled { setup: "sleep 1000 &", ..pod() }, "alone"),
    ];
    for (pod, cause) in cases {
        let agent = pod.leased();
        agent.run("touch mine");
        let mut open = agent.request("GET", "/health", &[], b"").connection;
        let refusal = agent.reset(LEASE).unwrap_err();
        assert!(refusal.contains(cause) && agent.log().contains(&refusal), "{refusal}");
        assert_eq!(open.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
        assert!(agent.home().join("mine").exists());
    }
}

#[test]
fn an_agent_that_is_not_process_1_kills_and_wipes_nothing() {
    let under = format!(r#"{RESTRICTED} sh -c '"$@" & wait' sh"#);
    let agent = Recycled { under: &under, ..Default::default() }.leased();
    agent.run("mkfifo in; (read line < in; touch alive) > /dev/null 2>&1 &");
    assert!(agent.reset(LEASE).unwrap_err().contains("not process 1"));
    let wake = std::fs::OpenOptions::new().read(true).write(true).open(agent.home().join("in"));
    let mut wake = wake.unwrap();
    wake.write_all(b"\n").unwrap();
    agent.until_exists("alive");
}

#[test]
fn an_agent_that_does_not_recycle_has_no_reset() {
    let agent = Pod::default().leased();
    let headers = [("warmpod-lease-id", LEASE), ("warmpod-signature", &sign("reset", LEASE))];
    assert_eq!(agent.ask("POST", "/reset", &headers, b"").status, 401);
    assert_eq!(agent.sh("true").exit_code, 0);
}
