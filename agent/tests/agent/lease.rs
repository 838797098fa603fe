//! Health, the hook and the token.

use std::io::Read;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use serde_json::{Value, json};

use crate::harness::{Agent, LEASE, POD_UID, Pod, frame, shell, token};

#[test]
fn only_health_and_the_hook_are_served_without_the_token() {
    let agent = Agent::leased();
    let health = agent.ask("GET", "/health", &[], b"");
    assert_eq!((health.status, health.header("warmpod-pod-uid")), (204, Some(POD_UID)));
    let routes = "GET /envs,GET /metrics,GET /files?path=a,POST /files?path=a,GET /ports/1,GET /health/,GET /lease,\
        POST /process.Process/Start,POST /process.Process/List,POST /filesystem.Filesystem/Stat";
    for (method, target) in routes.split(',').filter_map(|route| route.split_once(' ')) {
        for headers in [&[][..], &[("x-access-token", "")], &[("x-access-token", &token("another"))]] {
            let headers = [headers, &[("content-type", "application/connect+json")]].concat();
            assert_eq!(
                agent.ask(method, target, &headers, &frame(&shell("touch a"))).status,
                401,
                "{target}"
            );
        }
    }
    assert!(!agent.home().join("a").exists());
}

#[test]
fn the_hook_gives_its_variables_to_commands_and_to_programs_in_the_pod() {
    let agent = Pod::default().start();
    let read_socket = || {
        let name = SocketAddr::from_abstract_name(format!("warmpod-agent/env-{}", agent.port)).unwrap();
        let mut text = String::new();
        UnixStream::connect_addr(&name).unwrap().read_to_string(&mut text).unwrap();
        serde_json::from_str::<Value>(&text).unwrap()
    };
    assert_eq!(read_socket(), json!({}));
    assert_eq!(agent.ask("POST", "/lease", &[("warmpod-lease-id", LEASE)], b"").status, 403);
    assert_eq!(agent.hook(LEASE, &" ".repeat(65537)).status, 400);

    let env = json!({"A": "the lease's", "B": "$(b) é", "LONG": "x".repeat(65000)});
    let payload = json!({"env": env}).to_string();
    let taken = agent.hook(LEASE, &payload);
    assert_eq!((taken.status, taken.header("warmpod-pod-uid")), (204, Some(POD_UID)));
    assert_eq!([agent.hook(LEASE, &payload).status, agent.hook("another", "").status], [204, 409]);
    assert_eq!([read_socket(), agent.request("GET", "/envs", &[], b"").json()], [env.clone(), env]);

    let mut start = shell(r#"echo "$A, $B""#);
    start["process"]["envs"] = json!({"A": "the call's"});
    assert_eq!(agent.start(start).1.output().stdout, "the call's, $(b) é\n");
}

#[test]
fn a_restarted_agent_adopts_the_first_valid_tokens_lease() {
    let agent = Pod::default().start();
    assert_eq!(agent.sh("echo hello").stdout, "hello\n");
    assert_eq!(agent.hook("another", "").status, 409);
}
