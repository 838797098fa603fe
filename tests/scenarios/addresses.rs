//! A grant and a payload reach only the pod that was meant, and a pod takes only warmpod's hook.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::prelude::*;

/// A server that has taken over a pod's address, answers 200 to anything, and keeps what it is sent.
struct Stranger {
    table: String,
    heard: Arc<Mutex<String>>,
}

impl Stranger {
    async fn at(ip: &str) -> Stranger {
        let listener = tokio::net::TcpListener::bind(("127.0.0.1", free_port())).await.unwrap();
        let (table, port) =
            (format!("stranger{}", ip.replace('.', "_")), listener.local_addr().unwrap().port());
        let rule =
            format!("type nat hook output priority -100; ip daddr {ip} tcp dport 8080 redirect to :{port}");
        cluster::run("nft", &[&format!("table ip {table} {{ chain out {{ {rule}; }}; }}")]);
        let heard = Arc::<Mutex<String>>::default();
        let log = heard.clone();
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let mut request = [0; 4096];
                let length = stream.read(&mut request).await.unwrap_or_default();
                log.lock().push_str(&String::from_utf8_lossy(&request[..length]));
                drop(stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await);
            }
        });
        Stranger { table, heard }
    }

    fn assert_only_probed(&self) {
        let heard = self.heard.lock();
        assert!(heard.contains("GET /healthz") && !heard.contains("POST"), "{heard}");
    }
}

impl Drop for Stranger {
    fn drop(&mut self) {
        cluster::run("nft", &["delete", "table", "ip", &self.table]);
    }
}

/// Its replies do not name it.
fn nameless() -> Value {
    template(json!({"env": []}), json!({}))
}

#[test]
fn once_a_pod_has_named_itself_a_reply_that_does_not_is_a_strangers() {
    Scenario::PLAIN.run(async |stack| {
        let pod = stack.fill("p", json!({"max": 1, "onLease": {}, "probe": rare_probe()})).await.remove(0);
        let stranger = Stranger::at(&pod.ip).await;
        stack.client.acquire("p", at_once().payload("secret")).await.unwrap_err();
        assert_says(&stack.event(&pod.name, "Suspected").await.message, "another pod answered");
        stranger.assert_only_probed();
    });
}

#[test]
fn while_the_view_lags_the_api_server_is_asked_and_with_no_answer_a_payload_is_withheld() {
    Scenario::PLAIN.run(async |stack| {
        let spec = json!({"max": 1, "onLease": {}, "probe": rare_probe(), "template": nameless()});
        let pods = join_all(["sent", "plain", "unsure"].map(|pool| stack.fill(pool, spec.clone()))).await;
        SERVICES[1..].iter().for_each(|name| stack.service(name).kill());
        let mut strangers = Vec::new();
        for pod in [&pods[0][0], &pods[1][0]] {
            stack.kubernetes.delete(&format!("pods/{}?gracePeriodSeconds=0", pod.name)).await;
            strangers.push(Stranger::at(&pod.ip).await);
        }
        stack.client.acquire("sent", at_once().payload("secret")).await.unwrap_err();
        let age = async || stack.service("cache").metric("warmpod_view_age_seconds").await;
        eventually("the view lags", async || (6.0..f64::INFINITY).contains(&age().await)).await;
        stack.refusal("plain").await;
        strangers.iter().for_each(Stranger::assert_only_probed);

        stack.kubernetes.revoke_surely("cache", "get", "pods").await;
        let withheld = stack.client.acquire("unsure", at_once().payload("secret")).await.unwrap_err();
        assert_eq!(withheld.reason, Reason::ViewStale);
        assert_answers(&stack.client.acquire("unsure", at_once()).await.unwrap()).await;
    });
}

#[test]
fn pods_on_their_nodes_network_never_share_an_address() {
    Scenario::PLAIN.run(async |stack| {
        let template = template(json!({"ports": []}), json!({"hostNetwork": true}));
        let probe = merge(patient_probe(), json!({"httpGet": {"port": 8080, "path": "/healthz"}}));
        stack.apply("p", json!({"warm": 3, "max": 3, "probe": probe, "template": template})).await;
        assert_says(&stack.explained("p", "Degraded", &["Unschedulable"]).await, "free ports");
        for _ in 0..2 {
            let lease = stack.client.acquire("p", patiently()).await.unwrap();
            let reply = http().get(format!("http://{}/", lease.address)).send().await.unwrap();
            assert_eq!(reply.headers()["warmpod-pod-uid"], uid_of(&lease));
        }
        stack.refusal("p").await;
    });
}

#[test]
fn a_pod_takes_only_a_hook_that_was_signed_for_it_and_its_ttl_starts_afterwards() {
    Scenario::PLAIN.run(async |stack| {
        // The hook is slow, since it waits for a reader of this pipe.
        let template = script("mkdir -p /tmp/files; mkfifo /tmp/files/lease; exec warmpod-example");
        let spec = json!({"warm": 2, "max": 2, "onLease": {"timeoutSeconds": 30}, "template": template});
        let pods = stack.fill("p", spec).await;
        let at = |ip| Lease { address: format!("{ip}:8080"), ..Lease::default() };
        assert_eq!(ask(&at(&pods[0].ip), Method::POST, "/lease", "forged").await.unwrap().0, 403);
        let keys = stack
            .kubernetes
            .list("pods")
            .await
            .into_iter()
            .map(|pod| pod["spec"]["containers"][0]["env"][1].to_string());
        assert_eq!(BTreeSet::from_iter(keys.filter(|key| key.contains("WARMPOD_HOOK_PUBLIC_KEY"))).len(), 2);

        let read_late = async {
            let reserved = until("a pod is reserved", async || stack.events("p", "Leased").await.pop()).await;
            tokio::time::sleep(seconds(4)).await;
            let pod = pods.iter().find(|pod| pod.name == reserved.pod).unwrap();
            let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs().cast_signed();
            (now, ask(&at(&pod.ip), Method::GET, "/lease", "").await.unwrap().1)
        };
        let options = patiently().ttl(seconds(1)).payload("secret");
        let (lease, (answered_at, delivered)) = tokio::join!(stack.client.acquire("p", options), read_late);
        let lease = lease.unwrap();
        assert_eq!(delivered, format!("{}\nsecret", lease.id));
        assert!(lease.expires_at.unwrap().seconds > answered_at, "{lease:?}");
        assert_eq!(stack.events("p", "Leased").await.len(), 1);
    });
}
