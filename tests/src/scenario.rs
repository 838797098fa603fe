use std::panic::{AssertUnwindSafe, resume_unwind};

use futures::FutureExt;
use tokio::sync::RwLock;

use crate::{Stack, cluster, invariants};

/// Held for writing by a scenario that disturbs a node.
static CLUSTER: RwLock<()> = RwLock::const_new(());

/// How to set up a stack.
pub struct Scenario {
    /// Of every service.
    pub replicas: usize,
    pub cache_flags: &'static [&'static str],
    /// No other scenario runs meanwhile.
    pub exclusive: bool,
    /// In place of the cluster's, so that it can be cut off, crash or fail over.
    pub own_postgres: bool,
    /// On the API, NATS and a Postgres of its own, as the chart has it. `Stack::client` alone can call the API.
    pub tls: bool,
    pub log_level: &'static str,
    pub agent_image: &'static str,
}

impl Scenario {
    /// It logs all it can, so that the check for secrets in the logs covers every level.
    pub const PLAIN: Scenario = Scenario {
        replicas: 1,
        cache_flags: &[],
        exclusive: false,
        own_postgres: false,
        tls: false,
        log_level: "trace",
        agent_image: cluster::AGENT_IMAGE,
    };
    pub const REPLICATED: Scenario = Scenario { replicas: 2, ..Scenario::PLAIN };
    pub const EXCLUSIVE: Scenario = Scenario { exclusive: true, ..Scenario::PLAIN };

    /// Runs `body` on a stack of its own, and then checks the invariants.
    pub fn run<T>(self, body: impl AsyncFnOnce(&Stack) -> T) -> T {
        let _turn = if self.exclusive {
            (None, Some(CLUSTER.blocking_write()))
        } else {
            (Some(CLUSTER.blocking_read()), None)
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .expect("a runtime can be made");
        runtime.block_on(async {
            let stack = Stack::new(&self).await;
            let checked = async {
                stack.start().await;
                let result = body(&stack).await;
                invariants::check(&stack).await;
                result
            };
            let outcome = AssertUnwindSafe(checked).catch_unwind().await;
            if outcome.is_err() {
                tell_story(&stack).await;
            }
            stack.clean_up().await;
            let result = outcome.unwrap_or_else(|panic| resume_unwind(panic));
            std::fs::remove_dir_all(&stack.folder).expect("the folder can be removed");
            result
        })
    }
}

async fn tell_story(stack: &Stack) {
    let story = "SELECT concat_ws('  ', to_char(at, 'MI:SS.MS'), pod, kind, reason, message) FROM events ORDER BY id DESC LIMIT 60";
    let lines: Vec<String> =
        sqlx::query_scalar(story).fetch_all(&mut stack.database().await).await.unwrap_or_default();
    lines.iter().rev().for_each(|line| eprintln!("{line}"));
    for pool in stack.kubernetes.list("warmpools").await {
        eprintln!("{}: {}", pool["metadata"]["name"], pool["status"]);
    }
    for process in &stack.services {
        let log = process.read_log();
        let worries =
            log.lines().rev().filter(|line| line.contains(r#""WARN""#) || line.contains(r#""ERROR""#));
        worries.take(3).for_each(|line| eprintln!("{}: {line}", process.name));
    }
    eprintln!("the logs are in {}", stack.folder.display());
}
