use proptest::sample::select;

use super::*;

const PLACES: &[&str] = &[
    "/probe",
    "/probe/httpGet/port",
    "/probe/httpGet/path",
    "/probe/httpGet/httpHeaders/0/name",
    "/probe/httpGet/httpHeaders/0/value",
    "/probe/periodSeconds",
    "/lease/ttl",
    "/lease/maxDuration",
    "/lease/metadataPrefixes/0",
    "/onLease/port",
    "/onLease/path",
    "/service",
    "/startTimeout",
    "/suspectGrace",
    "/idleTimeout",
    "/maxAge",
    "/template",
    "/template/metadata",
    "/template/metadata/labels/a",
    "/template/spec",
    "/template/spec/containers",
    "/template/spec/containers/0/ports",
    "/template/spec/containers/0/ports/0/containerPort",
    "/template/spec/containers/0/ports/0/name",
    "/template/spec/containers/0/resources/requests/cpu",
];

/// It has every one of the places, and makes no pod.
fn valid_spec() -> Value {
    let server = template(json!({"resources": {"requests": {"cpu": "1m"}}}), json!({}));
    json!({
        "warm": 0, "max": 0,
        "probe": {"httpGet": {"port": 8080, "path": "/", "httpHeaders": [{"name": "a", "value": "b"}]}, "periodSeconds": 1},
        "lease": {"ttl": "1m", "maxDuration": "1h", "metadataPrefixes": ["example.com/"]},
        "onLease": {"port": 8080, "path": "/"}, "service": {},
        "startTimeout": "1m", "suspectGrace": "1m", "idleTimeout": "1m", "maxAge": "1h",
        "template": merge(server, json!({"metadata": {"labels": {"a": "b"}}})),
    })
}

#[test]
fn a_malformed_pool_is_refused_or_explained_and_can_be_deleted() {
    QUIET.run(async |stack| {
        fill_bystander(stack).await;
        let (peaks, mut stored) = (Peaks::of(stack), Vec::new());
        for (index, case) in cases(120, (select(PLACES), junk::json())).into_iter().enumerate() {
            let (name, mut spec) = (format!("p{index}"), valid_spec());
            *spec.pointer_mut(case.0).unwrap() = case.1.clone();
            match stack.kubernetes.call("POST", "warmpools", manifest(&name, spec)).await {
                Ok(_) => stored.push((name, show(&case))),
                Err((code, message)) => assert!(matches!(code, 400 | 422), "{message} for {}", show(&case)),
            }
        }

        let mut verdicts = BTreeSet::new();
        for (name, case) in &stored {
            let judged = |status: &Value| !condition(status, "Valid").is_null();
            let valid =
                condition(&stack.status(name, &format!("with {case} is judged"), judged).await, "Valid");
            let (refusal, is_valid) = (stack.refusal(name).await, valid["status"] == "True");
            let expected = if is_valid { Reason::PoolAtMax } else { Reason::PoolInvalid };
            assert_eq!(refusal.reason, expected, "{refusal} for {case}");
            assert!(is_valid || refusal.message.contains("spec."), "{refusal} names no field, for {case}");
            verdicts.insert(is_valid);
        }
        assert_eq!(verdicts.len(), 2, "the cases were all valid, or all invalid");
        assert_bystander_is_served(stack).await;

        for (name, _) in &stored {
            stack.kubernetes.delete(&format!("warmpools/{name}")).await;
        }
        eventually("they are gone", async || stack.kubernetes.list("warmpools").await.len() == 1).await;
        peaks.assert_bounded(stack);
    });
}
