//! The agent's size, and a command's round trip beside `kubectl exec` and beside a bare fork and exec.

use std::process::Command;

use serde_json::json;
use warmpod_agent_client::Agent;
use warmpod_tests::pools::{agent_pool, pod_of};
use warmpod_tests::{Stack, binary, cluster, seconds};

use super::{agent_memory, hold, mib, through_gateway};
use crate::machine::settle;
use crate::samples::Samples;
use crate::{size, target};

/// The same program is on this machine and in the pod's image.
const WORDS: [&str; 2] = ["/bin/busybox", "true"];
const PER_ROUND: usize = 50;

pub async fn measure(stack: &Stack) -> bool {
    let rounds = size(20, 1);
    println!(
        "{rounds} rounds of {PER_ROUND} commands each way and one by kubectl, after one round that is not counted"
    );
    let lease = hold(stack, agent_pool(cluster::BUSYBOX, json!({}))).await;
    let direct = Agent::direct(&lease).expect("the lease has an agent");
    let (gateway, through) = through_gateway(stack, &lease).await;
    let kubectl_args = [&["-n", stack.namespace(), "exec", pod_of(&lease), "--"], &WORDS[..]].concat();
    settle(seconds(20)).await;

    let mut all = <[Samples; 4]>::default();
    for round in 0..=rounds {
        let mut uncounted = <[Samples; 4]>::default();
        let [bare, straight, relayed, kubectl] = if round == 0 { &mut uncounted } else { &mut all };
        for _ in 0..PER_ROUND {
            let status = bare.time(async { Command::new(WORDS[0]).arg(WORDS[1]).status() }).await;
            assert!(status.expect("busybox is installed").success());
        }
        for (samples, agent) in [(straight, &direct), (relayed, &through)] {
            for _ in 0..PER_ROUND {
                assert_eq!(samples.time(agent.run(WORDS)).await.expect("the command runs").exit_code, 0);
            }
        }
        kubectl.time(async { cluster::run("kubectl", &kubectl_args) }).await;
    }
    gateway.stop().await;

    let [bare, straight, relayed, kubectl] = all;
    bare.print("a bare fork and exec");
    straight.print("through the agent");
    relayed.print("through the gateway and the agent");
    kubectl.print("kubectl exec");
    let (over_bare, under_kubectl) = (straight.median_over(&bare), kubectl.median_over(&straight));
    let on_disk =
        std::fs::metadata(binary("warmpod-agent")).expect("it is built").len() as f64 / f64::from(1 << 20);
    let resident = agent_memory(&lease).resident;
    target("over a bare fork and exec", format!("{over_bare:.2}"), "at most 3", over_bare <= 3.0)
        & target("of kubectl exec", format!("1/{under_kubectl:.0}"), "at most 1/10", under_kubectl >= 10.0)
        & target("the agent on disk", mib(on_disk), "under 5 MiB", on_disk < 5.0)
        & target("the agent resident, idle after all that", mib(resident), "under 5 MiB", resident < 5.0)
}
