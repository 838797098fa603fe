//! Whom commands run as, in images of every kind.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::harness::{Agent, Pod, RESTRICTED, Reply, shell};

const ACCOUNTS: &str = "mkdir zoe; chown 1234 zoe; mkdir -m 700 private
    printf 'root:x:0:0::/root:/bin/sh\\nzoe:x:1234:1235::%s/zoe:/bin/sh\\n' $HOME >passwd
    echo staff:x:50:zoe >group; mount --bind passwd /etc/passwd; mount --bind group /etc/group";

fn start_as(agent: &Agent, user: &str, script: &str) -> Reply {
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:")));
    agent.stream("process.Process/Start", &[("authorization", &basic)], shell(script))
}

#[test]
fn a_root_agent_runs_a_command_as_any_user_and_stays_root() {
    let agent = Pod { setup: ACCOUNTS, ..Pod::default() }.leased();
    let script =
        "echo $(id -u) $(id -G) $USER $HOME $PWD >/dev/stdout; ls ../private || grep CapPrm /proc/$$/status";
    let home = agent.home().join("zoe").display().to_string();
    let expected = format!("1234 1235 50 zoe {home} {home}\nCapPrm:\t0000000000000000\n");
    assert_eq!(start_as(&agent, "zoe", script).output().stdout, expected);
    assert_eq!(start_as(&agent, "root", "id -u").output().stdout, "0\n");
    assert_eq!(start_as(&agent, "absent", "true").frame()["error"]["code"], "unauthenticated");
}

#[test]
fn an_agent_that_cannot_change_user_says_so_and_runs_nothing() {
    for under in [RESTRICTED, "setpriv --bounding-set -all"] {
        let agent = Pod { setup: ACCOUNTS, under, ..Pod::default() }.leased();
        let error = &start_as(&agent, "zoe", "true").frame()["error"];
        assert!(
            error["code"] == "permission_denied" && error.to_string().contains("cannot act as zoe"),
            "{error}"
        );
    }
}

#[test]
fn a_user_with_no_home_to_write_in_gets_tmp() {
    let agent = Pod { setup: "HOME=/", under: RESTRICTED, ..Pod::default() }.leased();
    assert_eq!(agent.sh("echo $USER $HOME $PWD").stdout, "65531 /tmp /tmp\n");
}

#[test]
fn commands_start_in_the_containers_working_folder() {
    let agent = Pod { under: "env --chdir /usr", ..Pod::default() }.leased();
    assert_eq!(agent.sh("pwd").stdout, "/usr\n");
}

#[test]
fn an_image_needs_nothing_but_the_agent() {
    let setup = r#"mkdir -p "empty${0%/*}"; cp "$0" "empty$0"; cp "$0" empty/program
        mount --bind empty empty; mount -o remount,bind,ro empty"#;
    let agent = Pod { setup, under: "chroot --userspec 65531:65531 $HOME/empty", ..Pod::default() }.leased();
    let output = agent.start(json!({"process": {"cmd": "/program", "args": ["--version"]}})).1.output();
    assert_eq!(output.stdout, format!("warmpod-agent {}\n", env!("CARGO_PKG_VERSION")));
}
