//! A broken pool says what is wrong with it. The model's tests have every cause; these show that the evidence arrives.

use crate::prelude::*;

/// `Degraded`, `Ready` and an Event give the reason, and the conditions have each of these parts.
async fn assert_explains(stack: &Stack, pool: &str, reason: &str, parts: &[&str]) {
    let has_all = |status: &Value, kind: &str| {
        let condition = condition(status, kind);
        let message = condition["message"].as_str().unwrap_or_default();
        condition["reason"] == reason && parts.iter().all(|part| message.contains(part))
    };
    let what = format!("says {reason}, with {parts:?}");
    stack.status(pool, &what, |status| has_all(status, "Degraded") && has_all(status, "Ready")).await;
    let events =
        format!("events?fieldSelector=involvedObject.name%3D{pool},reason%3D{reason},type%3DWarning");
    let what = format!("{pool} has an Event {reason}");
    let event = until(&what, async || stack.kubernetes.list(&events).await.pop()).await;
    assert_says(event["message"].as_str().unwrap(), parts.last().unwrap());
}

#[test]
fn a_broken_pool_gives_its_evidence_and_the_field_to_change_in_its_conditions_and_events() {
    Scenario::PLAIN.run(async |stack| {
        let probe =
            |port: u16| merge(patient_probe(), json!({"httpGet": {"port": port, "path": "/healthz"}}));
        let volume = json!({"volumes": [{"name": "keys", "secret": {"secretName": "absent"}}]});
        let mounted = template(json!({"volumeMounts": [{"name": "keys", "mountPath": "/keys"}]}), volume);
        let readiness =
            json!({"readinessProbe": {"httpGet": {"port": 8080, "path": "/no"}, "periodSeconds": 2}});
        tokio::join!(
            stack.apply("port", json!({"probe": probe(8081)})),
            stack.apply("volume", json!({"template": mounted})),
            stack.apply("unready", json!({"template": template(readiness, json!({}))})),
            stack.fill("hook", json!({"warm": 4, "onLease": {"path": "/no", "timeoutSeconds": 30}})),
        );
        // An acquire tries three pods, and it takes a fourth failure to blame the hook.
        for _ in 0..2 {
            stack.refusal("hook").await;
        }

        let wrong_port = ["connection refused", "declares only 8080 (http)", "spec.probe.httpGet.port"];
        assert_explains(stack, "port", "ProbeRefused", &wrong_port).await;
        assert_eq!(stack.refusal("port").await.reason, Reason::PoolStarting);
        let missing = [r#"secret "absent" not found"#, "spec.template.spec.volumes"];
        assert_explains(stack, "volume", "FailedMount", &missing).await;
        assert_explains(stack, "unready", "PodsNotReady", &["[server]", "statuscode: 404", "readinessProbe"])
            .await;
        assert_explains(stack, "hook", "HookFailed", &["status 404", "spec.onLease.path"]).await;

        stack.edit("port", json!({"probe": probe(8080)})).await;
        stack.explained("port", "Ready", &["Warm"]).await;
        let recovered = "events?fieldSelector=involvedObject.name%3Dport,reason%3DRecovered";
        eventually("it has recovered", async || !stack.kubernetes.list(recovered).await.is_empty()).await;
    });
}
