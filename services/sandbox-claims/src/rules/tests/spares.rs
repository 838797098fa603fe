use warmpod_model::Time;

use super::*;
use crate::rules::{ephemeral, pool as pools, spare};

fn with_volume(name: &str) -> Value {
    json!({"volumeClaimTemplates": [{"metadata": {"name": name}, "spec": {}}]})
}

/// A pod as the pool's WarmPool makes it.
fn pod_of(stock: &Stock) -> Object {
    let warm_pool = stock.supply(&settings()).unwrap().pool;
    owned_by(Kind::WarmPool, &warm_pool, &patched(&object("a", json!({})), &warm_pool["spec"]["template"]))
}

#[test]
fn a_spare_has_the_volumes_that_its_pod_was_made_with() {
    let [none, old, new] = [json!({}), with_volume("old"), with_volume("new")].map(|it| stock(json!({}), it));
    assert_eq!(pod_of(&old)["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"], "old-$(POD_NAME)");
    let volumes = |pod, stock| {
        Some(spare::for_pod(&pod_of(pod), stock, &settings())?["spec"]["volumeClaimTemplates"].clone())
    };
    assert_eq!(volumes(&old, &new), Some(with_volume("old")["volumeClaimTemplates"].take()));
    assert_eq!((volumes(&none, &none), volumes(&none, &new)), (Some(Value::Null), None));

    let made = spare::for_pod(&pod_of(&none), &none, &settings()).unwrap();
    assert!(spare::is_pooled(&made) && spare::inherited_by(&made).is_none());
    assert_eq!(made.annotation("warmpod.dev/pool"), pools::name_for(&none.pool));
}

fn inherited(name: &str, ready: &str) -> Object {
    let labels = json!({"metadata": {"labels": {"agents.x-k8s.io/warm-pool-sandbox": "f50c43ef"}}});
    let condition = json!({"type": "Ready", "status": ready, "lastTransitionTime": "1970-01-01T00:00:00Z"});
    with_status(
        &patched(&owned_by(Kind::Pool, &pool(json!({})), &object(name, json!({}))), &labels),
        json!({"conditions": [condition]}),
    )
}

fn names(objects: &[Object]) -> Vec<&str> {
    objects.iter().map(Object::name).collect()
}

#[test]
fn inherited_spares_count_toward_their_pool_and_the_unready_go_first() {
    let with = |replicas: u64| {
        let inherited = vec![inherited("sick", "False"), inherited("well", "True")];
        Stock { inherited, ..stock(json!({"replicas": replicas}), json!({})) }
    };
    assert_eq!(with(3).supply(&settings()).unwrap().pool["spec"]["warm"], 1);
    let status = with(3).status(Some(&with_status(&object("w", json!({})), json!({"ready": 1}))));
    assert_eq!((&status["replicas"], &status["readyReplicas"]), (&json!(3), &json!(2)));
    assert_eq!(names(&spare::candidates(&claim(json!({})), &with(3), &settings())), ["well"]);
    assert!(spare::tidy(&with(2), &settings(), Time(299_000)).surplus.is_empty());
    assert_eq!(names(&spare::tidy(&with(2), &settings(), Time(300_000)).surplus), ["sick"]);
    assert_eq!(names(&spare::tidy(&with(1), &settings(), Time(0)).surplus), ["sick"]);
}

#[test]
fn a_new_template_ends_inherited_spares_only_under_recreate() {
    let with = |strategy: &str, template: Value, spare: &Object| Stock {
        inherited: vec![spare.clone()],
        ..stock(json!({"updateStrategy": {"type": strategy}}), template)
    };
    let (spare, patch) =
        spare::tidy(&with("Recreate", json!({}), &inherited("a", "True")), &settings(), Time(0))
            .patches
            .remove(0);
    let spare = patched(&spare, &patch);
    for (strategy, template, stays) in [
        ("Recreate", json!({}), true),
        ("OnReplenish", with_volume("a"), true),
        ("Recreate", with_volume("a"), false),
    ] {
        let stock = with(strategy, template, &spare);
        assert_eq!(spare::tidy(&stock, &settings(), Time(0)).surplus.is_empty(), stays);
        assert_eq!(spare::candidates(&claim(json!({})), &stock, &settings()).len(), usize::from(stays));
    }
}

#[test]
fn the_ephemeral_volumes_of_a_released_sandbox_become_its_own() {
    let volumes = json!([{"name": "data", "ephemeral": {}}, {"name": "tmp", "emptyDir": {}}]);
    let sandbox = object("a", json!({"podTemplate": {"spec": {"volumes": volumes}}}));
    let sandbox = patched(&sandbox, &json!({"metadata": {"annotations": {"warmpod.dev/lease": "id"}}}));
    assert!(ephemeral::is_due(&sandbox));
    let names = ephemeral::volume_names(&sandbox);
    assert_eq!(names, ["a-data"]);
    let pod = patched(&object("a", json!({})), &json!({"metadata": {"uid": "pod"}}));
    let volume = owned_by(Kind::Pod, &pod, &object("a-data", json!({})));
    let volume = patched(&volume, &ephemeral::shared(&volume, &sandbox).unwrap());
    assert!(volume.is_controlled_by(&pod) && volume.owner(Kind::Sandbox).is_some());
    assert_eq!(ephemeral::shared(&object("a-data", json!({})), &sandbox), None);

    let migrated = patched(&sandbox, &ephemeral::migrated(&sandbox, "p-1", &names));
    let durable = json!({"name": "data", "persistentVolumeClaim": {"claimName": "a-data"}});
    assert_eq!(migrated["spec"]["podTemplate"]["spec"]["volumes"], json!([durable, volumes[1]]));
    assert!(!ephemeral::is_due(&migrated));
}

#[test]
fn a_claimed_inherited_spare_keeps_its_policy_and_is_no_longer_safe_to_evict() {
    let annotations = json!({warmpod_crd::SAFE_TO_EVICT: "true", "other": "stays"});
    let spec = json!({"spec": {"podTemplate": {"metadata": {"annotations": annotations}}}});
    let (spare, order) = (patched(&inherited("a", "True"), &spec), ask(json!({}), json!({})).unwrap());
    let claimed = patched(&spare, &order.inheritance(&claim(json!({})), &spare));
    assert_eq!(claimed["spec"]["podTemplate"]["metadata"]["annotations"], json!({"other": "stays"}));
    assert_eq!(claimed.annotation("warmpod.dev/pool"), order.supply.pool.name());
}

#[test]
fn a_sandbox_that_only_lists_a_pool_or_a_claim_among_its_owners_is_its_authors() {
    for kind in [Kind::Pool, Kind::Claim] {
        let mut sandbox = Value::clone(&owned_by(kind, &pool(json!({})), &inherited("a", "True")));
        sandbox["metadata"]["ownerReferences"][0]["controller"] = false.into();
        assert_eq!(Object::from(sandbox).owner(kind), None);
    }
}
