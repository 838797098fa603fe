//! An agent's start, restart and end.

use nix::sys::signal::{Signal, kill};
use warmpod_agent_client::Command;

use super::*;

#[test]
fn a_restarted_agent_knows_its_holder_and_a_deleted_pod_does_not_wait_out_its_grace() {
    Scenario::PLAIN.run(async |stack| {
        let deaf = json!(["sh", "-c", "trap '' TERM; sleep 3600"]);
        let mut pool = single(agent_pool(cluster::BUSYBOX, json!({"command": deaf})));
        pool["template"]["spec"]["terminationGracePeriodSeconds"] = json!(3600);
        stack.apply("p", pool).await;
        let lease = stack.lease_of("p").await;

        kill(faults::agent_of(uid_of(&lease)), Signal::SIGKILL).unwrap();
        stack.notice(&lease, "RESTARTED").await;
        let agent = Agent::direct(&lease).unwrap();
        eventually("the agent is back", async || agent.run(["true"]).await.is_ok()).await;

        let running = agent.start(Command::new(["sh", "-c", "trap '' TERM; sleep 3600"])).await.unwrap();
        stack.client.release(&lease.id).await.unwrap();
        stack.event(pod_of(&lease), "Gone").await;
        assert!(!running.output().await.is_ok_and(|output| output.exit_code == 0));
    });
}

#[test]
fn a_pod_whose_command_fails_leaves_the_pool() {
    Scenario::PLAIN.run(async |stack| {
        let mut pool = agent_pool(cluster::BUSYBOX, json!({"command": ["sh", "-c", "exit 3"]}));
        pool["template"]["spec"]["restartPolicy"] = json!("Never");
        stack.apply("p", pool).await;
        assert_says(&stack.explained("p", "Degraded", &["PodsFailing"]).await, "exited with code 3");
    });
}
