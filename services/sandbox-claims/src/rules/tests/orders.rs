use super::*;
use crate::rules::order::{adoption, amendment};
use crate::rules::{INVALID, INVALID_ENV, INVALID_METADATA, INVALID_VOLUMES, NO_POOL, NO_TEMPLATE};

fn spec_of(order: &Order) -> Value {
    order.cold_sandbox(&claim(json!({})))["spec"].clone()
}

fn pod_of(order: &Order) -> Value {
    spec_of(order)["podTemplate"]["spec"].take()
}

#[test]
fn a_missing_pool_or_template_is_named() {
    assert_refused(order(&claim(json!({})), None, &settings()), NO_POOL, "\"p\"");
    assert_refused(
        order(&claim(json!({})), Some(Stock { template: None, ..stock(json!({}), json!({})) }), &settings()),
        NO_TEMPLATE,
        "\"t\"",
    );
}

#[test]
fn a_template_of_the_wrong_shape_is_refused() {
    for (pod, words) in [
        (json!("text"), "containers is empty"),
        (json!({"containers": []}), "containers is empty"),
        (json!({"containers": ["main"]}), "containers must be"),
        (json!({"containers": [{}], "volumes": {"a": 1}}), "volumes must be"),
        (json!({"containers": [{"env": {"A": "1"}}]}), "env must be"),
    ] {
        assert_refused(ask(json!({"podTemplate": {"spec": pod}}), json!({})), INVALID, words);
    }
}

#[test]
fn variables_follow_the_templates_policy() {
    let pod = json!({
        "containers": [
            {"name": "main", "env": [{"name": "A", "valueFrom": {}}]},
            {"name": "side", "envFrom": [{}]},
        ],
        "initContainers": [{"name": "init"}],
    });
    let set = |policy: &str, name: &str, container: &str| {
        let env = json!([{"name": name, "value": "new", "containerName": container}]);
        ask(json!({"podTemplate": {"spec": pod}, "envVarsInjectionPolicy": policy}), json!({"env": env}))
    };
    assert_refused(set("", "B", ""), INVALID_ENV, "Disallowed");
    assert_refused(set("Allowed", "A", ""), INVALID_ENV, "A is set already");
    assert_refused(set("Allowed", "B", "side"), INVALID_ENV, "envFrom");
    assert_refused(set("Overrides", "B", "other"), INVALID_ENV, "\"other\"");
    assert_refused(set("Overrides", "B=", ""), INVALID_ENV, "not a variable's name");

    let added = set("Allowed", "B", "init").unwrap();
    assert_eq!(pod_of(&added)["initContainers"][0]["env"], json!([{"name": "B", "value": "new"}]));
    let replaced = set("Overrides", "A", "").unwrap();
    assert_eq!(pod_of(&replaced)["containers"][0]["env"], json!([{"name": "A", "value": "new"}]));
    assert!(replaced.is_cold && !replaced.supply.pool.to_string().contains("new"));
}

#[test]
fn volumes_follow_the_templates_policy() {
    let volume =
        |name: &str, class: &str| json!({"metadata": {"name": name}, "spec": {"storageClassName": class}});
    let mount = |policy: &str, volumes: Value| {
        let template =
            json!({"volumeClaimTemplates": [volume("data", "slow")], "volumeClaimTemplatesPolicy": policy});
        ask(template, json!({"volumeClaimTemplates": volumes}))
    };
    let classes = |order: Order| {
        let class = |volume: &Value| volume["spec"]["storageClassName"].clone();
        Vec::from_iter(spec_of(&order)["volumeClaimTemplates"].as_array().unwrap().iter().map(class))
    };
    assert_eq!(classes(mount("", json!([])).unwrap()), ["slow"]);
    assert_eq!(classes(mount("Allowed", json!([volume("more", "fast")])).unwrap()), ["slow", "fast"]);
    assert_eq!(classes(mount("Overrides", json!([volume("data", "fast")])).unwrap()), ["fast"]);
    assert_refused(mount("", json!([volume("more", "")])), INVALID_VOLUMES, "Disallowed");
    assert_refused(mount("Allowed", json!([volume("data", "")])), INVALID_VOLUMES, "not Overrides");
    assert_refused(mount("Overrides", json!([volume("a", ""), volume("a", "")])), INVALID_VOLUMES, "twice");
    assert_refused(mount("Overrides", json!([volume("", "")])), INVALID_VOLUMES, "not a volume's name");
}

#[test]
fn pod_metadata_is_held_to_its_domains_and_to_the_template() {
    let meta = json!({"labels": {"sandbox.users.io/tier": "free", "agents.x-k8s.io/claim-uid": "other"}});
    let template = json!({"podTemplate": {"metadata": meta, "spec": {"containers": [{}]}}});
    let add = |metadata: Value| ask(template.clone(), json!({"additionalPodMetadata": metadata}));
    let evict = warmpod_crd::SAFE_TO_EVICT;
    let many = Value::from_iter((0..33).map(|index| (format!("sandbox.users.io/l{index}"), "")));
    for (metadata, words) in [
        (json!({"labels": {"app": "sandbox-router"}}), "allowed domain"),
        (json!({"labels": {"notsandbox.users.io/a": "b"}}), "allowed domain"),
        (json!({"labels": {"sandbox.users.io/a": "two words"}}), "at most 63"),
        (json!({"labels": {"sandbox.users.io/a/b": ""}}), "is not a key"),
        (json!({"labels": {"sandbox.users.io/tier": "paid"}}), "another value"),
        (json!({"labels": many}), "33 labels"),
        (json!({"annotations": {"x.kubernetes.io/a": ""}}), "reserved"),
        (json!({"annotations": {"warmpod.dev/lease": ""}}), "reserved"),
        (json!({"annotations": {"note": "x".repeat(32 * 1024)}}), "bytes"),
    ] {
        assert_refused(add(metadata), INVALID_METADATA, words);
    }

    let labels = json!({"sandbox.users.io/tier": "free", "team.sandbox.users.io/a": "b"});
    let order = add(json!({"labels": labels, "annotations": {"note": "any text", evict: "false"}})).unwrap();
    let expected = json!({"labels": labels, "annotations": {"note": "any text", evict: "false"}});
    assert_eq!(spec_of(&order)["podTemplate"]["metadata"], expected);
    assert!(
        order.supply.pool["spec"]["template"]["metadata"]["labels"]["agents.x-k8s.io/claim-uid"].is_null()
    );
}

#[test]
fn only_a_claim_that_no_pod_of_its_pool_can_serve_is_cold() {
    let is_cold = |replicas: u64| {
        let stock = stock(json!({"replicas": replicas}), json!({}));
        order(&claim(json!({})), Some(stock), &settings()).unwrap().is_cold
    };
    assert!(is_cold(0) && !is_cold(1));
    let cold = ask(json!({}), json!({})).unwrap().cold_sandbox(&claim(json!({})));
    assert_eq!((cold.name(), cold.owner(Kind::Claim)), ("c", Some(("c", "uid-c"))));
}

#[test]
fn edited_metadata_replaces_the_old_unless_it_is_not_allowed() {
    let with = |labels: Value| claim(json!({"additionalPodMetadata": {"labels": labels}}));
    let template =
        json!({"podTemplate": {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{}]}}});
    let stock = || Some(stock(json!({}), template.clone()));
    let (first, second) =
        (with(json!({"sandbox.users.io/a": "1"})), with(json!({"sandbox.users.io/b": "2"})));
    let asked = order(&first, stock(), &settings()).unwrap().metadata;
    let sandbox = patched(&object("s", template.clone()), &adoption(&first, &asked, Some("lease")));
    assert_eq!(amendment(&first, &sandbox, stock(), &settings()), Ok(None));

    let edited = patched(&sandbox, &amendment(&second, &sandbox, stock(), &settings()).unwrap().unwrap());
    assert_eq!(
        edited["spec"]["podTemplate"]["metadata"]["labels"],
        json!({"app": "a", "sandbox.users.io/b": "2"})
    );
    assert_eq!(amendment(&second, &edited, None, &settings()), Ok(None));
    let refusal = amendment(&with(json!({"app": "sandbox-router"})), &edited, stock(), &settings());
    assert_eq!(refusal.unwrap_err().reason, INVALID_METADATA);
}

#[test]
fn the_fingerprint_that_a_sandbox_stores_is_the_same_in_every_release() {
    let patch = adoption(&claim(json!({})), &Default::default(), None);
    assert_eq!(patch["metadata"]["annotations"]["warmpod.dev/pod-metadata"], "d827049039f82a8b");
}
