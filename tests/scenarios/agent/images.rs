//! Any image is a sandbox.

use bytes::Bytes;
use futures::future::join_all;
use futures::{TryStreamExt, stream};

use super::*;

async fn assert_serves(stack: &Stack, pool: &str, spec: Value, words: &[&str], prints: &str) {
    stack.apply(pool, spec).await;
    let agent = Agent::direct(&stack.lease_of(pool).await).unwrap();
    let output = agent.run(words.iter().copied()).await.unwrap();
    assert_eq!((String::from_utf8_lossy(&output.stdout).trim(), output.exit_code), (prints, 0), "{pool}");

    let content = Bytes::from_iter((0..=255).cycle().take(1 << 20));
    let upload = stream::iter([std::io::Result::Ok(content.clone())]);
    agent.upload("/tmp/new/file", None, upload).await.unwrap();
    let parts: Vec<Bytes> = agent.download("/tmp/new/file").await.unwrap().try_collect().await.unwrap();
    assert!(parts.concat() == content, "{pool}");
}

fn bare_image(libc: &str) -> String {
    let tag = format!("local.test/bare-{libc}:1");
    cluster::run(&format!("{}/tests/bare-image", cluster::ROOT), &[&tag, libc]);
    tag
}

#[test]
fn images_with_glibc_musl_or_no_libc_serve_under_the_restricted_standard() {
    Scenario::PLAIN.run(async |stack| {
        let labels = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
        stack.kubernetes.patch(&format!("namespaces/{}", stack.namespace()), labels).await;
        let lax = json!({"metadata": {"name": "lax"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
        eventually("the standard is enforced", async || {
            let outcome = stack.kubernetes.call("POST", "pods?dryRun=All", lax.clone()).await;
            outcome.is_err_and(|(_, message)| message.contains("violates PodSecurity"))
        })
        .await;

        let cases: [(_, _, &[&str], _); 3] = [
            ("glibc", restricted(sandbox_image(), 1000), &["bash", "-c", "echo $USER $HOME"], "user /tmp"),
            ("musl", restricted(&bare_image("musl"), 1234), &["/hello"], "hello from 1234"),
            ("none", restricted(&bare_image("none"), 65534), &["/hello"], "hello from 65534"),
        ];
        join_all(cases.map(|(pool, spec, words, prints)| assert_serves(stack, pool, spec, words, prints)))
            .await;
    });
}

#[test]
fn an_image_that_runs_as_root_serves_as_root_or_as_one_of_its_accounts() {
    Scenario::PLAIN.run(async |stack| {
        assert_serves(stack, "p", single(agent_pool(sandbox_image(), json!({}))), &["id", "-u"], "0").await;
        let lease = stack.client.leases(Some("p"), false).await.unwrap().remove(0);
        let agent = Agent::direct(&lease).unwrap();
        assert_eq!(agent.as_user("user").run(["id", "-u"]).await.unwrap().stdout, b"1000\n");
        assert_says(&agent.as_user("nobody-here").run(["id"]).await.unwrap_err().to_string(), "nobody-here");
    });
}

#[test]
fn the_templates_command_runs_beside_the_agent_and_keeps_its_probe_and_address() {
    Scenario::PLAIN.run(async |stack| {
        let server = template(json!({"command": ["warmpod-example"]}), json!({}));
        stack.apply("p", single(json!({"agent": {}, "probe": patient_probe(), "template": server}))).await;
        let lease = stack.acquire("p").await;
        assert_eq!(shell(&lease, "cat /proc/1/comm").await, "warmpod-agent\n");
    });
}
