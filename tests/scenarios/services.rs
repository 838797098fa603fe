use crate::prelude::*;

fn service_of(lease: &Lease) -> &str {
    &lease.pod.as_ref().unwrap().service
}

async fn service(stack: &Stack, lease: &Lease) -> Option<Value> {
    stack.kubernetes.get(&format!("services/{}", service_of(lease))).await
}

#[test]
fn a_shared_pods_service_passes_to_the_next_pod_and_is_collected_once_unused() {
    Scenario::PLAIN.run(async |stack| {
        let spec = json!({"warm": 0, "max": 2, "sharing": {}, "service": {}, "probe": quick_probe(), "suspectGrace": "10m"});
        stack.apply("p", spec).await;
        let first = stack.acquire("p").await;
        let before = service(stack, &first).await.unwrap();
        assert_eq!(first.address, format!("{}:8080", before["spec"]["clusterIP"].as_str().unwrap()));
        assert_eq!(before["spec"]["selector"], json!({"warmpod.dev/pod": pod_of(&first)}));

        // The pod is evicted as the pool grows.
        stack.kubernetes.delete(&format!("pods/{}", pod_of(&first))).await;
        assert_eq!(stack.ended(&first).await.state(), State::Lost);
        let leases = join_all([0, 1].map(|_| stack.acquire("p"))).await;
        let heir = leases.iter().find(|lease| service_of(lease) == service_of(&first)).unwrap();
        assert_eq!(heir.address, first.address);
        assert_eq!(service(stack, heir).await.unwrap()["metadata"]["uid"], before["metadata"]["uid"]);
        assert_eq!(stack.kubernetes.list("services").await.len(), 2);

        // The probe goes through the Service, and so finds that it is missing.
        stack.kubernetes.delete(&format!("services/{}", service_of(heir))).await;
        stack.event(pod_of(heir), "Suspected").await;
        eventually("the holder has an address that answers", async || {
            let lease = stack.lease(heir).await;
            lease.notices.is_empty() && ask(&lease, Method::GET, "/", "").await.is_ok()
        })
        .await;

        stack.edit("p", json!({"idleTimeout": "1s"})).await;
        join_all(leases.iter().map(async |lease| stack.client.release(&lease.id).await.unwrap())).await;
        eventually("no Service is left", async || stack.kubernetes.list("services").await.is_empty()).await;
    });
}

#[test]
fn a_single_use_pods_service_goes_with_it_and_a_refused_one_is_explained() {
    Scenario::PLAIN.run(async |stack| {
        stack.apply("1st", json!({"warm": 0, "max": 1, "service": {}, "probe": quick_probe()})).await;
        let first = stack.acquire("1st").await;
        assert_eq!(service_of(&first), format!("s-{}", pod_of(&first)));
        stack.client.release(&first.id).await.unwrap();
        let second = stack.acquire("1st").await;
        assert_ne!(service_of(&second), service_of(&first));
        eventually("the Service is gone", async || service(stack, &first).await.is_none()).await;

        stack.apply("headless", json!({"warm": 0, "service": {"headless": true}})).await;
        let lease = stack.acquire("headless").await;
        assert_eq!(lease.address, format!("{}:8080", lease.pod.as_ref().unwrap().ip));
        assert_eq!(service(stack, &lease).await.unwrap()["spec"]["clusterIP"], "None");

        let quota = json!({"metadata": {"name": "none"}, "spec": {"hard": {"services": "0"}}});
        stack.kubernetes.create("resourcequotas", quota).await;
        eventually("the quota is in force", async || {
            let trial = json!({"metadata": {"name": "trial"}, "spec": {"ports": [{"port": 80}]}});
            let outcome = stack.kubernetes.call("POST", "services?dryRun=All", trial).await;
            outcome.is_err_and(|(_, message)| message.contains("exceeded quota"))
        })
        .await;
        stack.apply("refused", json!({"warm": 1, "service": {}, "probe": quick_probe()})).await;
        eventually("the refusal names the quota", async || {
            stack.refusal("refused").await.message.contains("quota")
        })
        .await;
        stack.kubernetes.delete("resourcequotas/none").await;
        stack.acquire("refused").await;
    });
}

#[test]
fn a_service_has_every_port_with_its_protocol_and_the_address_is_a_tcp_one() {
    Scenario::PLAIN.run(async |stack| {
        let ports = json!([
            {"name": "dns", "containerPort": 5353, "protocol": "UDP"},
            {"name": "http", "containerPort": 8080},
            {"containerPort": 8080, "protocol": "UDP"},
            {"containerPort": 9000},
        ]);
        let template = template(json!({"ports": ports}), json!({}));
        stack
            .apply("p", json!({"warm": 0, "service": {}, "probe": quick_probe(), "template": template}))
            .await;
        let lease = stack.acquire("p").await;
        let ports = service(stack, &lease).await.unwrap()["spec"]["ports"].take();
        let ports = ports
            .as_array()
            .unwrap()
            .iter()
            .map(|port| json!([port["name"], port["port"], port["protocol"]]));
        let expected = json!([
            ["dns", 5353, "UDP"],
            ["http", 8080, "TCP"],
            ["udp-8080", 8080, "UDP"],
            ["tcp-9000", 9000, "TCP"]
        ]);
        assert_eq!(Value::from_iter(ports), expected);
    });
}
