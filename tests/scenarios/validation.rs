use warmpod_bus::{Message, Report};

use crate::prelude::*;

#[test]
fn the_api_server_refuses_what_the_schema_can_tell() {
    Scenario::PLAIN.run(async |stack| {
        for (spec, cause) in [
            (json!({"warm": 5, "max": 2}), "warm must not be above max"),
            (json!({"startTimeout": "ten minutes"}), "spec.startTimeout"),
            (json!({"lease": {"drainTimeout": "5 minuts"}}), "spec.lease.drainTimeout"),
            (json!({"idleTimeout": "-5m"}), "spec.idleTimeout"),
            (json!({"warm": -1}), "spec.warm"),
            (json!({"max": 10_001}), "less than or equal to 10000"),
            (json!({"probe": null}), "a pool needs a probe, or an agent"),
            (json!({"agent": {}, "sharing": {}}), "cannot go with sharing"),
            (json!({"autoWarm": {}, "sharing": {}}), "autoWarm counts pods and not slots"),
            (json!({"agent": {}, "onLease": {}}), "cannot go with onLease"),
            (json!({"agent": {"network": "Open"}}), "Unsupported value"),
            (json!({"agent": {}, "probe": {"kubelet": {}, "tcpSocket": {"port": 1}}}), "exactly one of"),
            (json!({"probe": {}}), "exactly one of httpGet, grpc, tcpSocket and kubelet"),
            (json!({"probe": {"kubelet": {}, "tcpSocket": {"port": 1}}}), "exactly one of"),
            (json!({"probe": {"kubelet": {}}, "onLease": {}}), "onLease needs a port"),
            (json!({"probe": {"grpc": {"port": 1}, "tcpSocket": {"port": 1}}}), "exactly one of"),
            (json!({"probe": {"httpGet": {"port": 1, "host": "example.com"}}}), "unknown field"),
            (json!({"update": {"type": "Eager"}}), "Unsupported value"),
        ] {
            let refusal = stack.kubernetes.call("POST", "warmpools?fieldValidation=Strict", manifest("p", spec)).await;
            assert_says(&refusal.unwrap_err().1, cause);
        }
        assert_says(&stack.kubernetes.call("POST", "warmpools", manifest(&"p".repeat(64), json!({}))).await.unwrap_err().1, "63");

        for typed in ["5 minutes", "1h30m", "1h 30min", "1.5h", " 90S ", "2d", "30"] {
            assert!(warmpod_model::parse_duration(typed).is_ok(), "{typed}");
            stack.kubernetes.create("warmpools?dryRun=All", manifest("p", json!({"maxAge": typed}))).await;
        }

        let least = json!({"probe": {"tcpSocket": {"port": 1}}, "template": {}, "lease": null});
        let spec = stack.kubernetes.create("warmpools?dryRun=All", manifest("p", least)).await["spec"].take();
        let defaults = json!({
            "warm": 1, "max": 10, "template": {}, "probe": {"tcpSocket": {"port": 1}, "timeoutSeconds": 1, "periodSeconds": 10},
            "lease": {"ttl": "60s", "maxDuration": "24h", "drainTimeout": "1h"}, "update": {"type": "Rolling"},
            "startTimeout": "10m", "suspectGrace": "30s", "idleTimeout": "5m",
        });
        assert_eq!(spec, defaults);
    });
}

#[test]
fn any_other_invalid_pool_is_explained_and_disturbs_no_other() {
    Scenario::PLAIN.run(async |stack| {
        let padded =
            merge(script(""), json!({"metadata": {"annotations": {"padding": "x".repeat(300_000)}}}));
        let invalid = [
            (
                json!({"probe": {"httpGet": {"port": "web"}}}),
                r#"no container port is named "web"; the template has http"#,
            ),
            (json!({"startTimeout": "10M"}), r#"spec.startTimeout: "10M" is not a duration"#),
            (
                json!({"template": {"spec": {"containers": "none"}}}),
                "spec.template.spec.containers: invalid type",
            ),
            (json!({"template": padded}), "the limit is 262144"),
        ];
        for (index, (spec, cause)) in invalid.into_iter().enumerate() {
            let pool = format!("invalid-{index}");
            stack.apply(&pool, spec).await;
            assert_says(&stack.explained(&pool, "Valid", &["InvalidSpec"]).await, cause);
            let refusal = stack.client.acquire(&pool, patiently()).await.unwrap_err();
            assert_eq!(refusal.reason, Reason::PoolInvalid);
            assert_says(&refusal.message, cause);
        }
        stack.apply("typo", json!({"template": template(json!({"comand": ["x"]}), json!({}))})).await;
        assert_says(
            &stack.explained("typo", "Degraded", &["CreateRefused"]).await,
            r#"unknown field "spec.containers[0].comand""#,
        );

        // A watcher that starts among them has to list them all.
        stack.service("watcher").stop().await;
        stack.service("watcher").start().await;
        let pool = format!("a.{}", "p".repeat(61));
        stack.fill(&pool, json!({})).await;
        stack.edit(&pool, json!({"idleTimeout": "400d"})).await;
        assert_says(
            &stack.explained(&pool, "Valid", &["InvalidSpec"]).await,
            "the last valid spec stays in force",
        );
        stack.acquire(&pool).await;

        stack.edit("invalid-1", json!({"startTimeout": "10m"})).await;
        stack.acquire("invalid-1").await;
    });
}

#[test]
fn a_malformed_event_is_set_aside_and_counted() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"warm": 0})).await;
        let unstorable = Report::View { scope: "nul\0".into(), at: warmpod_model::Time(0) }.encode();
        for message in [b"\xff\xff not protobuf".to_vec(), Vec::new(), unstorable] {
            stack.publish("warmpod.facts.observed", message).await;
        }
        stack.publish("warmpod.changes.retired", b"\x0a\x01".to_vec()).await;

        for (service, count) in [("cache", 4.0), ("evictor", 1.0), ("provisioner", 1.0), ("prober", 1.0)] {
            eventually(&format!("{service} has counted them"), async || {
                stack.service(service).metric("warmpod_bus_malformed_total").await == count
            })
            .await;
        }
        let lease = stack.acquire("p").await;
        stack.client.release(&lease.id).await.unwrap();
        stack.event(pod_of(&lease), "Gone").await;
    });
}
