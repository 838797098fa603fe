//! When a pod is used again, and what Kubernetes shows of it.

use super::*;

async fn metadata_of(stack: &Stack, lease: &Lease) -> Value {
    stack.kubernetes.get(&format!("pods/{}", pod_of(lease))).await.unwrap()["metadata"].take()
}

#[test]
fn a_pod_serves_until_its_max_uses_or_a_discard_and_loses_each_leases_labels() {
    Scenario::PLAIN.run(async |stack| {
        let lease = json!({"ttl": "10m", "metadataPrefixes": ["example.com/"]});
        let more = json!({"recycle": {"maxUses": 4}, "lease": lease});
        stack.apply("p", merge(recycling_pool(cluster::BUSYBOX, json!({})), more)).await;

        let labelled =
            |user| patiently().label("example.com/user", user).annotation("example.com/note", user);
        let first = stack.client.acquire("p", labelled("ann").wait_for_metadata()).await.unwrap();
        assert_eq!(metadata_of(stack, &first).await["labels"]["example.com/user"], "ann");
        shell(&first, "echo left > /tmp/file").await;
        stack.client.release(&first.id).await.unwrap();
        // This one ends while its labels are on their way.
        let second = stack.client.acquire("p", labelled("bob")).await.unwrap();
        stack.client.release(&second.id).await.unwrap();

        let third = stack.lease_of("p").await;
        let shown = metadata_of(stack, &third).await;
        assert!(!shown["labels"].to_string().contains("example.com"), "{shown}");
        assert!(!shown["annotations"].to_string().contains("example.com"), "{shown}");
        assert_eq!(shown["labels"]["warmpod.dev/lease"], "in-use");
        assert_eq!(shell(&third, "ls -A /tmp").await, "");
        // A repeated release says nothing of the pod's present lease.
        stack.client.discard(&first.id).await.unwrap();
        stack.client.release(&third.id).await.unwrap();

        let fourth = stack.lease_of("p").await;
        assert_eq!([&second, &third, &fourth].map(uid_of), [uid_of(&first); 3]);
        stack.client.release(&fourth.id).await.unwrap();
        assert_says(&stack.event(pod_of(&first), "Retired").await.message, "maxUses of 4");
        assert_eq!(stack.events("p", "Recycled").await.len(), 3);

        let fifth = stack.lease_of("p").await;
        stack.client.discard(&fifth.id).await.unwrap();
        assert_eq!(stack.event(pod_of(&fifth), "Retired").await.reason, "Discarded");
    });
}
