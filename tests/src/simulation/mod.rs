//! Simulated nodes, for more pods than a small machine can run. The API server and its objects are real,
//! and so is every probe's connection; no container runs.

mod nodes;
mod server;

use std::thread::JoinHandle;

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use self::server::Started;
use crate::cluster::run;
use crate::pods::Pods;
use crate::pools::template;
use crate::{Process, Stack, free_port};

pub const SERVER_THREAD: &str = "simulated-pods";
pub const NODES_THREAD: &str = "simulated-nodes";
/// Routed to the loopback device of the cluster's network namespace.
const ADDRESSES: &str = "10.64.0.0/16";

/// A cluster has room for one at a time.
pub struct Simulation {
    /// Where each of its pods listens.
    pub port: u16,
    started: Started,
    workers: Vec<Worker>,
}

impl Simulation {
    pub async fn start(stack: &Stack, node_count: usize) -> Simulation {
        run("ip", &["route", "replace", "local", ADDRESSES, "dev", "lo"]);
        let mut simulation =
            Simulation { port: free_port(), started: Started::default(), workers: Vec::new() };
        nodes::create(&stack.kubernetes, node_count).await;
        let (port, namespace) = (simulation.port, stack.namespace().to_owned());
        let (served, started) = (simulation.started.clone(), simulation.started.clone());
        simulation.workers = vec![
            Worker::start(SERVER_THREAD, async move || server::serve(port, served).await),
            Worker::start(NODES_THREAD, async move || nodes::run(namespace, node_count, started).await),
        ];
        simulation
    }

    /// Has the nodes finish the deletions that a crash cuts short. A benchmark does without, as it lists every pod.
    pub fn finishing_deletions(mut self, stack: &Stack) -> Simulation {
        let namespace = stack.namespace().to_owned();
        self.workers
            .push(Worker::start(NODES_THREAD, async move || nodes::finish_deletions(namespace).await));
        self
    }

    /// Its pods are spread over all nodes, or go straight to one, which saves the API server a write for each.
    pub fn template(&self, node: Option<usize>) -> Value {
        let container = json!({"ports": [{"name": "http", "containerPort": self.port}]});
        let pod = json!({
            "schedulerName": nodes::SIMULATED,
            "nodeName": node.map(nodes::name).unwrap_or_default(),
            "tolerations": [{"operator": "Exists"}],
            // No kubelet would confirm a pod's end.
            "terminationGracePeriodSeconds": 0,
        });
        template(container, pod)
    }

    /// Of the pods that have started by now, those whose names pass the test stop answering, and the others answer.
    /// Kubernetes goes on calling them all Ready.
    pub fn set_silent(&self, is_silent: impl Fn(&str) -> bool) {
        self.started.set_silent(is_silent);
    }

    /// Stops warmpod, and removes the pods and the nodes.
    pub async fn end(self, stack: &Stack) {
        join_all(stack.services.iter().filter(|service| service.is_running()).map(Process::stop)).await;
        Pods::connect(stack.namespace()).await.delete_all().await;
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        for Worker { stop, thread } in self.workers.drain(..) {
            drop(stop);
            // A panic in it has been printed.
            drop(thread.join());
        }
        nodes::delete();
        run("ip", &["route", "delete", "local", ADDRESSES, "dev", "lo"]);
    }
}

/// A thread of its own, so that its work neither delays the callers nor counts as theirs.
struct Worker {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Worker {
    fn start(name: &str, work: impl AsyncFnOnce() + Send + 'static) -> Worker {
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a runtime can be made").block_on(async {
                tokio::select! {
                    () = work() => {}
                    _ = stopped => {}
                }
            });
        });
        Worker { stop, thread: thread.expect("a thread can be started") }
    }
}
