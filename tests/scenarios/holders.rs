//! A holder keeps its lease through trouble that is not its own.

mod connections;
pub mod stand_in;
mod tokens;

use std::process::Stdio;

use tokio::io::{BufReader, Lines};
use tokio::process::{Child, ChildStderr, Command};
use warmpod_client::Client;

use crate::command::{lines, outcome, read_until};
use crate::prelude::*;

/// These make many calls, and show no secret that other scenarios do not.
const QUIET: Scenario = Scenario { log_level: "", ..Scenario::PLAIN };

/// Makes the pool `p`, whose leases cost no pod.
async fn fill_shared(stack: &Stack) {
    stack.fill("p", json!({"max": 1, "sharing": {"slots": 20}})).await;
}

/// A process that holds a lease, and that says `holding ID` on standard error.
struct Holder {
    child: Child,
    errors: Lines<BufReader<ChildStderr>>,
    id: String,
    /// What it said before that.
    earlier: Vec<String>,
}

impl Holder {
    async fn start(command: &mut Command) -> Holder {
        let mut child = command.stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut errors = lines(child.stderr.take());
        let mut earlier = Vec::new();
        loop {
            let line = read_until(&mut errors, "").await;
            match line.strip_prefix("holding ") {
                Some(id) => return Holder { child, errors, id: id.into(), earlier },
                None => earlier.push(line),
            }
        }
    }

    async fn says(&mut self, part: &str) -> String {
        match self.earlier.iter().position(|line| line.contains(part)) {
            Some(index) => self.earlier.remove(index),
            None => read_until(&mut self.errors, part).await,
        }
    }

    async fn exit_code(&mut self) -> Option<i32> {
        tokio::time::timeout(PATIENCE, self.child.wait()).await.unwrap().unwrap().code()
    }
}

/// `warmpod run`, with a command that ends when `warmpod` does.
fn run(stack: &Stack, ttl: &str) -> Command {
    let script = r#"echo "holding $WARMPOD_LEASE_ID" >&2; while kill -0 $PPID; do sleep 1; done"#;
    stack.command(&["run", "p", "--ttl", ttl, "--", "sh", "-c", script])
}

fn run_python(stack: &Stack, script: &str) -> Command {
    let mut command = Command::new(python());
    command.args(["-B", "-c", script]).env("PYTHONPATH", format!("{}/clients/python/src", cluster::ROOT));
    command.env("WARMPOD_TOKEN", &stack.token).env("WARMPOD_NAMESPACE", stack.namespace());
    command
}

/// Waits until each lease has been renewed after the time at which it would expire now.
async fn assert_renewed(client: &Client, ids: &[&str]) {
    let check = async |id: &&str| {
        let first = client.get(id).await.unwrap();
        let later = first.expires_at.unwrap().seconds + first.ttl.unwrap().seconds;
        eventually("the lease outlives its expiry", async || {
            let lease = client.get(id).await.unwrap();
            assert_eq!(lease.state(), State::Active, "lease {id} of {ids:?}");
            lease.expires_at.unwrap().seconds > later
        })
        .await;
    };
    join_all(ids.iter().map(check)).await;
}
