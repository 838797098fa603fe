//! `warmpod exec`, `cp`, `port-forward` and `url`. Each runs straight to the pod, and through a gateway.

mod copies;
mod exec;
mod ports;
mod terminal;

use std::process::Stdio;

use tokio::process::{Child, Command};

use crate::command::{lines, outcome, read_until};
use crate::prelude::*;

/// A user's shell, with a lease and one way to its pod.
struct User<'a> {
    stack: &'a Stack,
    lease: &'a Lease,
    /// Empty for the direct way.
    gateway: &'a str,
}

impl User<'_> {
    /// A shell script that runs here, with `warmpod` set up and the lease's ID in `$L`.
    fn shell(&self, script: &str) -> Command {
        let programs = std::path::PathBuf::from(binary("warmpod")).with_file_name("");
        let mut command = Command::new("bash");
        command.args(["-c", script]).current_dir(&self.stack.folder).kill_on_drop(true).stdin(Stdio::null());
        command.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap())).envs([
            ("WARMPOD_URL", self.stack.urls[0].as_str()),
            ("WARMPOD_TOKEN", &self.stack.token),
            ("WARMPOD_NAMESPACE", self.stack.namespace()),
            ("WARMPOD_GATEWAY_URL", self.gateway),
            ("L", &self.lease.id),
        ]);
        command
    }

    /// The exit code, the output and the errors.
    async fn run(&self, script: &str) -> (i32, String, String) {
        let all = tokio::time::timeout(PATIENCE, outcome(&mut self.shell(script))).await.expect(script);
        assert!(!format!("{all:?}").contains("wpa_"), "{script} shows an agent token");
        all
    }

    /// The output of a script that succeeds quietly.
    async fn output(&self, script: &str) -> String {
        let (code, output, errors) = self.run(&format!("set -eo pipefail; {script}")).await;
        assert_eq!((code, errors.as_str()), (0, ""), "{script} through {:?}: {output}", self.gateway);
        output
    }

    async fn assert_fails(&self, script: &str, code: i32, part: &str) {
        let (actual, _, errors) = self.run(script).await;
        assert!(
            actual == code && errors.contains(part),
            "{script} through {:?}: {actual}, {errors}",
            self.gateway
        );
    }

    /// Starts one command, as the process itself.
    fn spawn(&self, command: &str) -> Child {
        let mut shell = self.shell(&format!("exec {command}"));
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    async fn wait_until_none_runs(&self, words: &str) {
        let is_gone = async || !self.output("warmpod exec $L -- ps -o args").await.contains(words);
        eventually(&format!("no {words} runs"), is_gone).await;
    }
}

fn send(pid: u32, signal: Signal) {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid as i32), signal).unwrap();
}

/// The exit code and the errors.
async fn end_of(child: Child) -> (Option<i32>, String) {
    let output = tokio::time::timeout(PATIENCE, child.wait_with_output()).await.unwrap().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

/// With its URL.
async fn start_gateway(stack: &Stack) -> (Process, String) {
    let [address, previews] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let base = previews.replace("127.0.0.1", "http://localhost");
    let flags = ["--listen", &address, "--preview-listen", &previews, "--preview-url", &base];
    (stack.adapter("gateway", &flags).await, format!("http://{address}"))
}

#[test]
fn commands_terminals_copies_and_ports_work_directly_and_through_a_gateway() {
    Scenario::PLAIN.run(async |stack| {
        stack.apply("p", agent_pool(sandbox_image(), json!({}))).await;
        let (_process, url) = start_gateway(stack).await;
        let lease = stack.client.acquire("p", patiently().key("dev").ttl(seconds(600))).await.unwrap();
        let users = ["", &url].map(|gateway| User { stack, lease: &lease, gateway });
        ports::start_servers(&users[0]).await;
        for user in &users {
            exec::streams_and_codes_are_passed_on(user).await;
            exec::the_command_does_not_outlive_exec(user).await;
            terminal::keys_and_sizes_are_passed_on_and_the_terminal_is_restored(user).await;
            copies::a_folder_comes_back_as_it_went(user).await;
            copies::a_failed_copy_destroys_nothing(user).await;
            ports::connections_are_forwarded(user).await;
        }
        let by_names = "echo 7 | warmpod cp - dev:/tmp/seven; warmpod exec ${L:0:8} -- cat /tmp/seven";
        assert_eq!(users[1].output(by_names).await, "7\n");
        assert_says(&users[1].output("warmpod url dev 8000 -o yaml").await, "expiresAt: ");
        users[0].assert_fails("warmpod url $L 8000", 1, "only a gateway makes previews").await;
        ports::a_preview_opens_without_a_token(&users[1]).await;
    });
}

#[test]
fn a_lease_lasts_while_it_is_used_and_its_end_ends_its_use() {
    Scenario::PLAIN.run(async |stack| {
        stack.apply("p", agent_pool(cluster::BUSYBOX, json!({}))).await;
        let (_process, url) = start_gateway(stack).await;
        let lease = stack.client.acquire("p", patiently().ttl(seconds(600))).await.unwrap();
        let users = ["", &url].map(|gateway| User { stack, lease: &lease, gateway });

        // A gateway would renew the lease too, so this goes directly.
        stack.client.renew(&lease.id, Some(seconds(15))).await.unwrap();
        let mut children = vec![users[0].spawn("warmpod port-forward $L :80")];
        read_until(&mut lines(children[0].stdout.take()), "Forwarding").await;
        throughout(seconds(17), async || assert_eq!(stack.lease(&lease).await.state(), State::Active)).await;

        for user in &users {
            let mut exec = user.spawn("warmpod exec $L -- sh -c 'echo begun; exec sleep 600'");
            read_until(&mut lines(exec.stdout.take()), "begun").await;
            children.push(exec);
        }
        let terminal = terminal::Terminal::open(&users[1]).await;
        stack.client.release(&lease.id).await.unwrap();
        for (child, code) in children.into_iter().zip([1, 125, 125]) {
            let (actual, errors) = end_of(child).await;
            assert_eq!(actual, Some(code), "{errors}");
            assert_says(&errors, &format!("error: lease {} is RELEASED", lease.id));
        }
        terminal.assert_ends_restored(125).await;
        users[0].assert_fails("warmpod cp $L:/etc .", 1, "is RELEASED").await;

        let script = "echo 42 | warmpod cp - :/tmp/answer && warmpod exec -- cat /tmp/answer";
        let run = format!(
            "unset WARMPOD_URL; warmpod --url {} --gateway {url} run p --wait 2m -- sh -c '{script}'",
            stack.urls[0]
        );
        assert_eq!(users[0].output(&run).await, "42\n");
    });
}

#[test]
fn a_pod_that_cannot_be_entered_gets_an_error_that_says_what_to_do() {
    Scenario::PLAIN.run(async |stack| {
        stack.apply("p", agent_pool(cluster::BUSYBOX, json!({}))).await;
        stack.apply("plain", json!({})).await;
        let lease = stack.client.acquire("plain", patiently().ttl(seconds(600))).await.unwrap();
        let user = User { stack, lease: &lease, gateway: "" };
        user.assert_fails("warmpod exec $L -- true", 125, "give the pool `agent: {}`").await;
        user.assert_fails("warmpod exec -- true", 2, "name a lease").await;
        user.assert_fails("warmpod cp a b", 2, "LEASE:PATH").await;
        user.assert_fails("warmpod port-forward $L 80:http", 2, "a port is a number").await;

        let lease = stack.client.acquire("p", patiently().ttl(seconds(600))).await.unwrap();
        let user = User { lease: &lease, ..user };
        assert_says(
            &user.output("warmpod get $L -o wide; warmpod describe $L; warmpod leases").await,
            &lease.id,
        );
        let token = stack.kubernetes.caller("onlooker", &["list"], &[]).await;
        let onlooker = stack.client_of(0, &token);
        eventually("the onlooker has its rights", async || onlooker.get(&lease.id).await.is_ok()).await;
        let (code, _, errors) =
            outcome(user.shell("warmpod exec $L -- true").env("WARMPOD_TOKEN", token)).await;
        assert_eq!(code, 125);
        assert_says(&errors, "came without its agent token");

        let _cut = Partition::from_pod(&lease.pod.as_ref().unwrap().ip);
        user.assert_fails("warmpod port-forward $L :80", 1, "go through the gateway").await;
    });
}
