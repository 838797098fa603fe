//! E2B's SDK, from `Sandbox.create()` to the first command's output, beside a cold pod's start.

use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use warmpod_tests::pools::{agent_pool, merge};
use warmpod_tests::{E2b, Stack, sandbox_image, seconds};

use super::starts::cold_acquires;
use crate::machine::settle;
use crate::samples::{Samples, millis};
use crate::{default_probe, figure, size, target};

const SDK: &str = "2.68.0";

pub async fn measure(stack: &Stack) -> bool {
    let (adapter, pool) = (stack.e2b().await, agent_pool(sandbox_image(), json!({})));
    let [plain, cold] =
        cold_acquires(stack, [("plain", json!({"probe": default_probe()})), ("cold", pool.clone())]).await;

    let count = size(20, 2);
    println!("{count} sandboxes by e2b {SDK} in one process, after its first, from a pool at its max");
    stack.fill("base", merge(pool, json!({"warm": count + 1, "max": count + 1}))).await;
    let mut python = Command::new(E2b::python(SDK));
    python.args(["-c", include_str!("first_output.py")]).envs(adapter.variables());
    let python = python.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn();
    let mut python = python.expect("the virtualenv is there");
    let mut input = python.stdin.take().expect("it is piped");
    let mut lines = BufReader::new(python.stdout.take().expect("it is piped")).lines();
    let mut time_one = async || {
        settle(seconds(5)).await;
        input.write_all(b"\n").await.expect("the script reads");
        let line = lines.next_line().await.ok().flatten().expect("the script makes a sandbox");
        let (created, output) = line.split_once(' ').expect("it prints two spans");
        [created, output].map(|span| Duration::from_secs_f64(span.parse().expect("a span is a number")))
    };
    let [_, first] = time_one().await;
    let [mut creates, mut outputs] = <[Samples; 2]>::default();
    for _ in 0..count {
        let [created, output] = time_one().await;
        creates.add(created);
        outputs.add(output);
    }

    plain.print("a cold pod, with no agent");
    cold.print("a cold pod, with the agent");
    creates.print("Sandbox.create()");
    outputs.print("until the first command's output");
    figure("the same, for the process's first sandbox", millis(first));
    figure("of a cold pod's start, with the agent", format!("1/{:.0}", cold.median_over(&outputs)));
    let times = plain.median_over(&outputs);
    target("of a cold pod's start, with no agent", format!("1/{times:.0}"), "at most 1/20", times >= 20.0)
}
