//! The Process service, on pipes.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{Agent, Pod, frame, shell, until};

const START: &str = "process.Process/Start";
const CONNECT: &str = "process.Process/Connect";

fn listed(agent: &Agent) -> Vec<Value> {
    agent.call("process.Process/List", json!({})).1["processes"].as_array().unwrap().clone()
}

#[test]
fn a_command_tells_its_output_and_how_it_ended() {
    let agent = Agent::leased();
    let output = agent.sh("pwd; echo wrong >/dev/stderr; exit 3");
    assert_eq!(output.stdout.trim(), agent.home().to_str().unwrap());
    assert_eq!((&*output.stderr, output.exit_code), ("wrong\n", 3));
    assert_eq!(agent.sh("kill -SEGV $$").status, "signal: 11");
    agent.sh("mkdir a b; touch a/tool; printf '#!/bin/sh\\necho found' >b/tool; chmod +x b/tool");
    let by_own_path = json!({"process": {"cmd": "tool", "envs": {"PATH": "/absent:a:b"}}});
    assert_eq!(agent.start(by_own_path).1.output().stdout, "found\n");
    let by_path = json!({"process": {"cmd": "pwd", "cwd": "/usr"}});
    assert_eq!(agent.start(by_path).1.output().stdout, "/usr\n");
}

#[test]
fn a_command_inherits_no_descriptor_and_no_blocked_or_ignored_signal() {
    let agent = Agent::leased();
    let run =
        |cmd, args: &[&str]| agent.start(json!({"process": {"cmd": cmd, "args": args}})).1.output().stdout;
    // Whatever runs the tests may hand down descriptors of its own.
    let without_agent = std::process::Command::new("ls").env_clear().arg("/proc/self/fd").output().unwrap();
    assert_eq!(run("ls", &["/proc/self/fd"]).as_bytes(), without_agent.stdout);
    let mask = |name| u64::from_str_radix(run("grep", &[name, "/proc/self/status"])[7..].trim(), 16).unwrap();
    // The C library's own signals, from 32, are not a program's concern.
    assert_eq!([mask("SigBlk"), mask("SigIgn") & 0x7fff_ffff], [0, 0]);
}

#[test]
fn a_command_that_cannot_start_is_refused_with_the_cause() {
    let agent = Agent::leased();
    for (process, code, cause) in [
        (json!({"cmd": "absent"}), "not_found", "cannot start absent"),
        (json!({"cmd": "/etc/passwd"}), "permission_denied", "cannot start /etc/passwd"),
        (json!({"cmd": "true", "cwd": "/absent"}), "invalid_argument", "cannot work in /absent"),
        (json!({"cmd": "true", "cwd": "/etc/passwd"}), "invalid_argument", "Not a directory"),
        (json!({"cmd": "true", "envs": {"A=": ""}}), "invalid_argument", "`=` in its name"),
        (json!({"cmd": "true", "args": ["\0"]}), "invalid_argument", "nul byte"),
        (json!({"cmd": "true", "args": ["x".repeat(3 << 20)]}), "invalid_argument", "too long"),
        (json!({"cmd": 1}), "invalid_argument", "expected a string"),
        (json!({}), "invalid_argument", "cmd is empty"),
    ] {
        for pty in [json!(null), json!({})] {
            let error = &agent.stream(START, &[], json!({"process": process, "pty": pty})).frame()["error"];
            assert!(error["code"] == code && error["message"].as_str().unwrap().contains(cause), "{error}");
        }
    }
    assert!(listed(&agent).is_empty());
}

#[test]
fn input_arrives_in_order_until_it_is_closed() {
    let agent = Agent::leased();
    let (pid, mut reply) = agent.start(shell("cat >got; wc -c <got; tail -c 4 got"));
    agent.input(pid, &"x".repeat(1 << 20));
    let data = |text| json!({"data": {"input": {"stdin": BASE64_STANDARD.encode(text)}}});
    let events =
        [json!({"start": {"process": {"pid": pid}}}), data("ab"), json!({"keepalive": {}}), data("cd")];
    let body: Vec<u8> = events.iter().flat_map(frame).collect();
    let mut streamed = agent.request("POST", "/process.Process/StreamInput", &[], &body);
    assert_eq!(streamed.bytes(), b"\0\0\0\0\x02{}\x02\0\0\0\x02{}");
    assert_eq!(agent.act("CloseStdin", pid, json!({})).0, 200);
    assert_eq!(reply.output().stdout, "1048580\nabcd");

    let mut without = shell("cat; echo read; sleep 600");
    without["stdin"] = json!(false);
    let (pid, mut reply) = agent.start(without);
    reply.expect("read");
    assert_eq!(
        agent.act("SendInput", pid, json!({"input": {"stdin": "eA=="}})).1["code"],
        "failed_precondition"
    );
}

#[test]
fn a_process_outlives_its_stream_and_is_found_again() {
    let agent = Agent::leased();
    let mut start = shell("read go; head -c 20000000 /dev/zero; touch drained; read word; echo $word");
    start["tag"] = json!("job");
    let (pid, reply) = agent.start(start.clone());
    drop(reply);
    agent.input(pid, "\n");
    agent.until_exists("drained");
    let [info] = &listed(&agent)[..] else { panic!("one process runs") };
    assert_eq!(
        [&info["pid"], &info["tag"], &info["config"]["args"]],
        [&json!(pid), &start["tag"], &start["process"]["args"]]
    );

    let selectors = [json!({"pid": pid}), json!({"tag": "job"})];
    let mut readers = selectors.map(|process| agent.stream(CONNECT, &[], json!({"process": process})));
    assert!(readers.iter_mut().all(|reader| reader.pid() == pid));
    agent.input(pid, "both\n");
    assert!(readers.iter_mut().all(|reader| reader.output().stdout.ends_with("both\n")));
    assert_eq!(
        agent.stream(CONNECT, &[], json!({"process": {"pid": pid}})).frame()["error"]["code"],
        "not_found"
    );
}

#[test]
fn a_silent_stream_is_kept_alive_and_its_timeout_leaves_the_process_running() {
    let agent = Agent::leased();
    let mut alive = agent.stream(START, &[("keepalive-ping-interval", "1")], shell("sleep 600"));
    let pid = alive.pid();
    let mut timed = agent.stream(CONNECT, &[("connect-timeout-ms", "200")], json!({"process": {"pid": pid}}));
    let end = std::iter::repeat_with(|| timed.frame()).find(|frame| frame["event"].is_null()).unwrap();
    assert_eq!(end["error"]["code"], "deadline_exceeded");
    assert_eq!(alive.frame(), json!({"event": {"keepalive": {}}}));
    assert_eq!(listed(&agent).len(), 1);
    let endless =
        agent.stream(START, &[("connect-timeout-ms", &u64::MAX.to_string())], shell("true")).frame();
    assert_eq!(endless["error"]["code"], "invalid_argument");
}

#[test]
fn a_signal_reaches_the_whole_group() {
    let agent = Agent::leased();
    for (signal, status) in [
        (json!("SIGNAL_SIGKILL"), "signal: 9"),
        (json!("SIGNAL_SIGTERM"), "signal: 15"),
        (json!(1), "signal: 1"),
    ] {
        let (pid, mut reply) = agent.start(shell("sleep 600 & echo $! >child; echo started; wait"));
        reply.expect("started");
        assert_eq!(agent.act("SendSignal", pid, json!({"signal": 0})).0, 400);
        assert_eq!(agent.act("SendSignal", pid, json!({"signal": signal})).0, 200);
        assert_eq!(reply.output().status, status);
        until("the child is gone", || agent.sh("kill -0 $(cat child)").exit_code != 0);
        assert_eq!(agent.act("SendSignal", pid, json!({"signal": 9})).1["code"], "not_found");
    }
}

#[test]
fn a_background_child_neither_holds_the_end_up_nor_dies_of_it() {
    let agent = Agent::leased();
    let child = "until [ -e go ]; do sleep 0.02; done; head -c 1000000 /dev/zero && touch survived";
    let output = agent.sh(&format!("({child}) & seq 20000"));
    assert_eq!((output.stdout.lines().count(), output.exit_code), (20000, 0));
    agent.sh("touch go");
    agent.until_exists("survived");
    assert!(agent.sh("echo first; timeout 20 yes &").stdout.starts_with("first\n"));
}

#[test]
fn a_slow_reader_loses_nothing_and_costs_no_memory() {
    let agent = Agent::leased();
    let (_, mut reply) = agent.start(shell("seq 3000000; touch written"));
    std::thread::sleep(Duration::from_millis(500));
    assert!(!agent.home().join("written").exists(), "the command waits for its reader");
    assert!(reply.output().stdout.lines().map(|line| line.parse::<u32>().unwrap()).eq(1..=3_000_000));
    assert!(agent.peak_kib() < 10 << 10, "{} KiB", agent.peak_kib());
}

#[test]
fn many_commands_at_once_each_get_their_own_end_and_leave_nothing_open() {
    let agent = Agent::leased();
    let before = agent.descriptors();
    let replies: Vec<_> =
        (0..100).map(|code| agent.stream(START, &[], shell(&format!("echo {code}; exit {code}")))).collect();
    for (code, mut reply) in (0..).zip(replies) {
        let output = reply.output();
        assert_eq!((output.stdout, output.exit_code), (format!("{code}\n"), code));
    }
    until("all is closed", || agent.descriptors() <= before);
}

#[test]
fn a_login_shell_keeps_the_images_path_and_needs_no_bash() {
    let setup = "mkdir bin; echo PATH=/usr/bin:/bin >profile; mount --bind profile /etc/profile
        export PATH=/opt/venv/bin:$PATH";
    let agent = Pod { setup, ..Pod::default() }.leased();
    let login = |script| json!({"process": {"cmd": "/bin/bash", "args": ["-l", "-c", script]}});
    assert_eq!(
        agent.start(login("echo $0 $PATH")).1.output().stdout,
        "/bin/bash /opt/venv/bin:/usr/bin:/bin\n"
    );
    assert_eq!(agent.sh("cp /bin/sh bin && mount --bind bin /bin").exit_code, 0);
    assert_eq!(agent.start(login("echo $0")).1.output().stdout, "/bin/sh\n");
}
