use super::*;
use crate::rules::{budget, isolation, keys, managed, pool as pools, probe};

#[test]
fn the_probe_is_the_first_one_that_warmpod_can_run() {
    let derive = |containers: Value| probe::derive(&json!({"containers": containers}));
    let ports = json!([{"containerPort": 53, "protocol": "UDP"}, {"name": "web", "containerPort": 80}]);
    let http =
        json!({"httpGet": {"port": "web", "path": "/ready"}, "timeoutSeconds": 90, "periodSeconds": 2});
    assert_eq!(
        derive(json!([{"ports": ports, "readinessProbe": http, "livenessProbe": {"grpc": {"port": 9}}}])),
        json!({
            "httpGet": {"port": 80, "path": "/ready", "scheme": "HTTP", "httpHeaders": []},
            "timeoutSeconds": 30,
            "periodSeconds": 2,
        })
    );
    let exec = json!({"exec": {"command": ["true"]}});
    let grpc = derive(json!([{"readinessProbe": exec, "livenessProbe": {"grpc": {"port": 9}}}]));
    assert_eq!((&grpc["grpc"]["port"], &grpc["timeoutSeconds"]), (&json!(9), &json!(3)));
}

#[test]
fn a_pod_is_dialled_only_if_a_probe_of_its_own_is() {
    for container in [
        json!({}),
        json!({"ports": [{"containerPort": 8888}]}),
        json!({"readinessProbe": {"exec": {"command": ["true"]}}}),
        json!({"readinessProbe": {"tcpSocket": {"port": 1, "host": "db"}}}),
        json!({"readinessProbe": "nonsense"}),
    ] {
        assert_eq!(probe::derive(&json!({"containers": [container]}))["kubelet"], json!({}), "{container}");
    }
}

#[test]
fn the_label_of_a_template_is_the_fnv_hash_of_its_name() {
    assert_eq!(keys::name_hash(""), "811c9dc5");
    assert_eq!(keys::name_hash("foobar"), "bf9cf968");
}

#[test]
fn a_template_is_isolated_unless_it_says_otherwise() {
    let supply = |spec: Value| stock(json!({}), spec).supply(&settings()).unwrap();
    let default = supply(json!({}));
    let (policy, pod) = (default.policy.unwrap(), &default.pool["spec"]["template"]);
    assert_eq!(policy["spec"]["podSelector"]["matchLabels"], pod["metadata"]["labels"]);
    let namespace = |rule: usize| {
        let peer = &policy["spec"]["ingress"][rule]["from"][0];
        &peer["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"]
    };
    assert_eq!(
        [namespace(0), namespace(1), namespace(2)],
        [&json!("routers"), &json!("warmpod"), &Value::Null]
    );
    assert_eq!(pod["spec"]["automountServiceAccountToken"], false);
    assert_eq!(pod["spec"]["dnsConfig"], json!({"nameservers": ["192.0.2.1"]}));

    let rule = json!({"from": [{"podSelector": {"matchLabels": {}}}], "ports": [{"port": 80}]});
    let own = supply(json!({"networkPolicy": {"ingress": [rule]}}));
    let policy = own.policy.unwrap();
    let stored = json!({"from": [{"podSelector": {}}], "ports": [{"port": 80, "protocol": "TCP"}]});
    assert_eq!((&policy["spec"]["ingress"][0], &policy["spec"]["egress"]), (&stored, &json!([])));
    assert_eq!(policy["spec"]["policyTypes"], json!(["Ingress", "Egress"]));
    assert!(own.pool["spec"]["template"]["spec"]["dnsPolicy"].is_null());
    assert!(supply(json!({"networkPolicyManagement": "Unmanaged"})).policy.is_none());
}

#[test]
fn a_widened_policy_is_put_right_and_a_strangers_is_left_alone() {
    let wanted = isolation::policy(&template(json!({"networkPolicy": {}})), &settings()).unwrap();
    let edited = |edit: fn(&mut Value)| {
        let mut policy = Value::clone(&wanted);
        edit(&mut policy);
        Object::from(policy)
    };
    assert!(managed::is_as_wanted(&edited(|it| drop(it["spec"]["egress"].take())), &wanted));
    for actual in [
        edited(|it| it["spec"]["egress"] = json!([{}])),
        edited(|it| it["spec"]["podSelector"]["matchLabels"]["only"] = json!("some")),
        edited(|it| drop(it["metadata"]["labels"].take())),
        edited(|it| it["metadata"]["ownerReferences"][0]["uid"] = json!("an earlier template")),
    ] {
        assert!(!managed::is_as_wanted(&actual, &wanted));
        assert!(managed::is_as_wanted(&managed::update(&actual, &wanted).unwrap(), &wanted));
    }
    assert!(managed::update(&edited(|it| it["metadata"] = json!({})), &wanted).is_err());
}

#[test]
fn a_warm_pools_drain_timeout_and_max_per_caller_are_left_to_the_user() {
    let wanted = stock(json!({}), json!({})).supply(&settings()).unwrap().pool;
    let mut stored = Value::clone(&wanted);
    stored["spec"]["lease"]["drainTimeout"] = json!("8h");
    stored["spec"]["lease"]["maxPerCaller"] = json!(5);
    assert!(managed::is_as_wanted(&stored.clone().into(), &wanted));
    stored["spec"]["lease"]["ttl"] = json!("1s");
    assert!(!managed::is_as_wanted(&stored.clone().into(), &wanted));
    let mended = managed::update(&stored.into(), &wanted).unwrap();
    let kept = ["ttl", "drainTimeout", "maxPerCaller"].map(|field| mended["spec"]["lease"][field].clone());
    assert_eq!(kept, [json!("5m"), json!("8h"), json!(5)]);
}

#[test]
fn a_warm_pool_is_not_left_to_recycle() {
    let wanted = stock(json!({}), json!({})).supply(&settings()).unwrap().pool;
    let edited = patched(&wanted, &json!({"spec": {"recycle": {"maxUses": 5}}}));
    assert!(!managed::is_as_wanted(&edited, &wanted));
    assert!(managed::update(&edited, &wanted).unwrap()["spec"]["recycle"].is_null());
}

#[test]
fn a_warm_pools_name_fits_and_differs_between_namesakes() {
    let long = format!("{}.{}", "a".repeat(30), "b".repeat(200));
    let name = |uid: &str| pools::name_for(&json!({"metadata": {"name": long, "uid": uid}}).into());
    assert!(name("1").len() <= 40 && !name("1").contains('.'));
    assert_ne!(name("1"), name("2"));
    // Kubernetes stores it, so no release may change it.
    assert_eq!(pools::name_for(&pool(json!({}))), "p-d6d167a4");
}

#[test]
fn a_pod_whose_other_containers_could_outlast_its_server_is_not_dialled() {
    let (server, worker) = (json!({"readinessProbe": {"tcpSocket": {"port": 80}}}), json!({}));
    let is_dialled = |policy: &str, containers: Value| {
        probe::derive(&json!({"restartPolicy": policy, "containers": containers}))["kubelet"].is_null()
    };
    assert!(is_dialled("Always", json!([worker, server])) && is_dialled("Never", json!([server])));
    assert!(
        !is_dialled("Never", json!([server, worker])) && !is_dialled("OnFailure", json!([server, worker]))
    );
}

#[test]
fn a_users_budget_takes_the_place_of_warmpods_for_as_long_as_it_selects_the_pods() {
    let template =
        json!({"podTemplate": {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{}]}}});
    let made = stock(json!({}), template).supply(&settings()).unwrap().pool;
    let before = patched(&made, &json!({"spec": {"lease": {"drainTimeout": "8h"}}}));
    let selecting = |selector: Value| [object("b", json!({"selector": selector}))];
    for other in [json!({"matchLabels": {"app": "b"}}), Value::Null] {
        assert!(budget::adjusted(&before, &selecting(other)).is_none());
    }
    for own in [json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]}), json!({})].map(selecting)
    {
        let during = budget::adjusted(&before, &own).unwrap();
        assert_eq!(during["spec"]["lease"]["drainTimeout"], "0s");
        assert!(budget::adjusted(&during, &own).is_none() && managed::is_as_wanted(&during, &made));
        assert_eq!(*budget::adjusted(&during, &[]).unwrap(), *before);
    }
}
