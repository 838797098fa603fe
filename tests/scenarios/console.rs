//! The checks are in `tests/browser/check_console.py`, which asks for the changes that it wants to see.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::prelude::*;

const MARKUP: &str = "</td><img/src=x/onerror=ran=true><script>ran=true</script>";

/// Makes two pools and a lease, and describes them as the checks expect.
async fn prepare(stack: &Stack) -> (Lease, Value) {
    stack
        .apply("zz-broken", json!({"warm": 1, "template": template(json!({"image": MARKUP}), json!({}))}))
        .await;
    let more = json!({"warm": 2, "max": 2, "lease": {"ttl": "10m", "metadataPrefixes": ["example.com/"]}});
    let pods = stack.fill("sandboxes", merge(agent_pool(cluster::BUSYBOX, json!({})), more)).await;
    let acquire = patiently().key(MARKUP).annotation("example.com/note", MARKUP);
    let lease = stack.client.acquire("sandboxes", acquire).await.unwrap();
    assert_ne!(lease.agent_token, "");
    eventually("the acquire is counted", async || {
        stack.client.usage("sandboxes", seconds(3600)).await.unwrap().total.unwrap().hits > 0.0
    })
    .await;

    let kubernetes = &stack.kubernetes;
    let described = json!({
        "url": stack.urls[0],
        "namespace": stack.namespace(),
        "owner": stack.token,
        "auditor": kubernetes.cluster_caller("auditor", &["list"], &[], &[]).await,
        "guest": kubernetes.caller("guest", &["list"], &["sandboxes"]).await,
        "markup": MARKUP,
        "leased_pod": pod_of(&lease),
        "free_pod": pods.iter().find(|pod| pod.name != pod_of(&lease)).unwrap().name,
        "agent_token": lease.agent_token,
    });
    (lease, described)
}

#[test]
fn the_console_works_in_chromium() {
    Scenario::PLAIN.run(async |stack| {
        let (lease, described) = prepare(stack).await;
        let mut check = tokio::process::Command::new(python());
        check.args(["-B", &format!("{}/tests/browser/check_console.py", cluster::ROOT)]);
        let mut check =
            check.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let (mut input, output) = (check.stdin.take().unwrap(), check.stdout.take().unwrap());
        input.write_all(format!("{described}\n").as_bytes()).await.unwrap();

        let (cache, mut lines, mut waiter) = (stack.service("cache"), BufReader::new(output).lines(), None);
        while let Some(line) = lines.next_line().await.unwrap() {
            println!("{line}");
            let Some(action) = line.strip_prefix("please ") else { continue };
            match action {
                "take the last pod, and queue for another" => {
                    stack.lease_of("sandboxes").await;
                    let call = stack.http(Method::POST, "/pools/sandboxes/leases?wait=10m&priority=LOW");
                    waiter = Some(tokio::spawn(call.send()));
                }
                "leave the queue" => waiter.take().unwrap().abort(),
                "report the pod" => drop(stack.client.report(&lease.id, MARKUP).await.unwrap()),
                "stop the cache" => cache.stop().await,
                "start the cache with --auth none" => start_with_auth(cache, "none").await,
                "start the cache" => start_with_auth(cache, "kubernetes").await,
                other => panic!("the checks ask for {other:?}"),
            }
            input.write_all(b"done\n").await.unwrap();
        }
        let status = check.wait().await.unwrap();
        assert!(status.success(), "the checks ended with {status}");
    });
}

async fn start_with_auth(cache: &Process, mode: &str) {
    cache.set_variable("WARMPOD_AUTH", mode);
    cache.start().await;
}
