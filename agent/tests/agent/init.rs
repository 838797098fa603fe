//! The program, and its duties as process 1.

use std::io::Read;
use std::process::Command;

use rustix::process::Signal;

use crate::harness::{Agent, Pod, program, shell, until};

const FAILS_ON_CUE: [&str; 3] = ["sh", "-c", "until [ -e ~/cue ]; do sleep 0.02; done; exit 7"];

#[test]
fn the_agent_is_small() {
    assert!(program().metadata().unwrap().len() < 5 << 20);
    let agent = Agent::leased();
    agent.sh("true");
    assert!(agent.peak_kib() < 5 << 10, "{} KiB", agent.peak_kib());
}

#[test]
fn installing_twice_leaves_one_copy_and_a_mistake_is_explained() {
    let folder = tempfile::tempdir().unwrap();
    for _ in 0..2 {
        assert!(Command::new(program()).arg("install").arg(folder.path()).status().unwrap().success());
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    let absent = folder.path().join("absent");
    for (words, cause) in [
        (&["install", absent.to_str().unwrap()][..], "cannot copy the agent"),
        (&["run", "--port", "0", "--"], "WARMPOD_HOOK_PUBLIC_KEY is not set"),
        (&["run", "sleep"], "usage"),
    ] {
        let output = Command::new(program()).args(words).env_clear().output().unwrap();
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
}

#[test]
fn a_command_that_fails_before_the_lease_ends_the_container() {
    let mut agent = Pod { command: &FAILS_ON_CUE, ..Pod::default() }.start();
    std::fs::write(agent.home().join("cue"), "").unwrap();
    assert_eq!(agent.exit_code(), Some(7));
    let mut agent = Pod { command: &["absent"], ..Pod::default() }.start();
    assert_eq!(agent.exit_code(), Some(1));
    assert!(agent.log().contains("cannot start the template's command, absent"));
}

#[test]
fn a_command_that_succeeds_or_fails_after_the_lease_does_not() {
    let succeeded = Pod { command: &["true"], ..Pod::default() }.start();
    let failed = Pod { command: &FAILS_ON_CUE, ..Pod::default() }.leased();
    failed.sh("touch cue");
    for agent in [succeeded, failed] {
        until("the command ends", || agent.log().contains("ended with exit status"));
        assert_eq!(agent.sh("echo serving").stdout, "serving\n");
    }
}

#[test]
fn the_runtimes_signal_is_passed_on_and_streams_are_cut_with_no_end() {
    // It ignores the signal, so the agent does not wait for its end.
    let script =
        "cd; trap ': >TERM' TERM; trap ': >QUIT' QUIT; touch ready; while :; do sleep 600 & wait; done";
    let mut stopped = [(Signal::TERM, "TERM"), (Signal::QUIT, "QUIT")].map(|(signal, name)| {
        let agent = Pod { command: &["sh", "-c", script], ..Pod::default() }.leased();
        agent.until_exists("ready");
        let (_, reply) = agent.start(shell("sleep 600"));
        agent.signal(signal);
        (agent, reply, name)
    });
    for (agent, reply, name) in &mut stopped {
        assert_eq!(agent.exit_code(), Some(0));
        assert!(agent.home().join(name).exists());
        let mut rest = Vec::new();
        assert!(reply.read_to_end(&mut rest).is_err() && rest.is_empty());
    }
}

#[test]
fn the_stop_signal_of_an_image_made_for_systemd_or_sysvinit_is_heeded() {
    let script = "cd; trap ': >stopped; exit 0' TERM; touch ready; sleep 600 & wait";
    // SIGRTMIN+3 and SIGPWR.
    for number in [37, 30] {
        let mut agent = Pod { command: &["sh", "-c", script], ..Pod::default() }.leased();
        agent.until_exists("ready");
        let kill = format!("kill -{number} {}", agent.pid());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        assert_eq!(agent.exit_code(), Some(0));
        assert!(agent.home().join("stopped").exists());
    }
}

#[test]
fn orphans_are_reaped() {
    let agent = Agent::leased();
    agent.sh("for i in $(seq 50); do sleep 0.05 >&- 2>&- & done");
    until("only the agent and the shell are left", || agent.sh("set /proc/[0-9]*; echo $#").stdout == "2\n");
}
