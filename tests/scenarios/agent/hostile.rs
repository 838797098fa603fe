//! The code in a sandbox has the agent's user ID, and still cannot get at the agent.

use warmpod_agent_client::Command;

use super::*;

const MEMORY_BOUND_KIB: u64 = 48 << 10;
/// Far more than the bound, and finite.
const FLOOD: &str = "head -c 300000000 /dev/zero; touch /tmp/flooded";

async fn assert_withstands(stack: &Stack, pool: &str, spec: Value) {
    stack.apply(pool, spec).await;
    let lease = stack.lease_of(pool).await;
    let agent = Agent::direct(&lease).unwrap();
    let ip = &lease.pod.as_ref().unwrap().ip;
    let output = agent.run(["python3", "-c", include_str!("hostile.py"), ip]).await.unwrap();
    assert_eq!(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), "13 tried\n", "{pool}");

    let unread = agent.start(Command::new(["head", "-c", "300000000", "/dev/zero"])).await.unwrap();
    drop(agent.start(Command::new(["sh", "-c", FLOOD])).await.unwrap());
    eventually("the flood has ended", async || agent.stat("/tmp/flooded").await.is_ok()).await;
    let peak: u64 = shell(&lease, "awk '/VmHWM/ {print $2}' /proc/1/status").await.trim().parse().unwrap();
    assert!(peak < MEMORY_BOUND_KIB, "{pool}: the agent grew to {peak} KiB");
    drop(unread);

    let pod = stack.kubernetes.get(&format!("pods/{}", pod_of(&lease))).await.unwrap();
    assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0, "{pool}");
}

#[test]
fn hostile_code_cannot_read_stop_pose_as_or_bloat_the_agent() {
    Scenario::PLAIN.run(async |stack| {
        let limits = json!({"resources": {"limits": {"memory": "256Mi"}, "requests": {"memory": "1Mi"}}});
        tokio::join!(
            assert_withstands(stack, "restricted", restricted(sandbox_image(), 1000)),
            assert_withstands(stack, "root", single(agent_pool(sandbox_image(), limits))),
        );
    });
}
