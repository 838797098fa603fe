//! The Process service, on terminals.

use rustix::pty::{self, OpenptFlags};
use serde_json::{Value, json};

use crate::harness::{Agent, Pod, RESTRICTED, shell, until};

fn on_terminal(script: &str) -> Value {
    let mut start = shell(script);
    start["pty"] = json!({"size": {"cols": 90, "rows": 30}});
    start
}

#[test]
fn a_terminal_has_a_size_takes_keys_and_controls_its_process() {
    let agent = Pod { under: RESTRICTED, ..Pod::default() }.leased();
    let (pid, mut reply) =
        agent.start(on_terminal("echo $TERM $(stty size) >/dev/tty; read go; stty size; exec cat"));
    reply.expect("xterm-256color 30 90\r\n");
    assert_eq!(agent.act("Update", pid, json!({"pty": {"size": {"cols": 120, "rows": 40}}})).0, 200);
    assert_eq!(agent.act("CloseStdin", pid, json!({})).1["code"], "failed_precondition");
    agent.input(pid, "\n");
    reply.expect("40 120");
    agent.input(pid, "echoed\n");
    reply.expect("echoed\r\nechoed");
    agent.input(pid, "\x03");
    assert_eq!(reply.output().status, "signal: 2");
}

#[test]
fn a_terminal_shows_its_last_output_and_is_closed_with_its_process() {
    let agent = Agent::leased();
    let before = agent.descriptors();
    for _ in 0..20 {
        assert_eq!(agent.start(on_terminal("seq 5000")).1.output().stdout.lines().count(), 5000);
    }
    let reopened = on_terminal("exec <&- >&- 2>&-; sleep 0.1; echo back >/dev/tty");
    assert_eq!(agent.start(reopened).1.output().stdout, "back\r\n");
    until("all is closed", || agent.descriptors() <= before);
    assert_eq!(agent.start(on_terminal("trap '' HUP; sleep 600 & echo left")).1.output().stdout, "left\r\n");
}

#[test]
fn a_command_on_pipes_cannot_prompt_on_the_containers_own_terminal() {
    // As with `tty: true` in the template. Nobody would answer there, so the command would hang.
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::unlockpt(&master).unwrap();
    let setup = format!("exec <>{}", pty::ptsname(&master, Vec::new()).unwrap().to_str().unwrap());
    let agent = Pod { setup: &setup, under: "setsid --ctty", ..Pod::default() }.leased();
    assert_ne!(agent.shows("cut -d ' ' -f 7 /proc/1/stat"), "0\n", "the agent has a terminal");
    let prompt = agent.sh("echo Password: >/dev/tty");
    assert!(prompt.stderr.contains("No such device"), "{prompt:?}");
}
