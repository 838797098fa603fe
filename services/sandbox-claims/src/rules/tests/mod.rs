mod lives;
mod orders;
mod pools;
mod sandboxes;
mod spares;

use serde_json::{Value, json};
use warmpod_model::Cause;

use super::order::{Order, order};
use super::pool::Stock;
use crate::object::{Kind, Object};
use crate::settings::Settings;

fn settings() -> Settings {
    Settings {
        except_namespace: None,
        system_namespace: "warmpod".into(),
        router_namespace: "routers".into(),
        label_domains: vec!["sandbox.users.io".into()],
        dns_servers: vec![[192, 0, 2, 1].into()],
        cluster_domain: "cluster.local".into(),
    }
}

fn merge(mut base: Value, more: Value) -> Value {
    for (key, value) in more.as_object().into_iter().flatten() {
        base[key] = value.clone();
    }
    base
}

fn object(name: &str, spec: Value) -> Object {
    let metadata = json!({"namespace": "ns", "name": name, "uid": format!("uid-{name}"), "generation": 1});
    json!({"metadata": metadata, "spec": spec}).into()
}

fn template(spec: Value) -> Object {
    object("t", merge(json!({"podTemplate": {"spec": {"containers": [{"name": "main"}]}}}), spec))
}

fn pool(spec: Value) -> Object {
    object("p", merge(json!({"replicas": 2, "sandboxTemplateRef": {"name": "t"}}), spec))
}

fn claim(spec: Value) -> Object {
    object("c", merge(json!({"warmPoolRef": {"name": "p"}}), spec))
}

fn with_status(object: &Object, status: Value) -> Object {
    merge(Value::clone(object), json!({"status": status})).into()
}

/// As the API server applies a merge patch.
fn patched(object: &Object, patch: &Value) -> Object {
    fn apply(base: &mut Value, patch: &Value) {
        let Value::Object(fields) = patch else { return base.clone_from(patch) };
        for (key, value) in fields {
            apply(&mut base[key], value);
        }
        base.as_object_mut().into_iter().for_each(|map| map.retain(|_, value| !value.is_null()));
    }
    let mut value = Value::clone(object);
    apply(&mut value, patch);
    value.into()
}

fn owned_by(kind: Kind, owner: &Object, object: &Object) -> Object {
    patched(object, &json!({"metadata": {"ownerReferences": owner.as_owner(kind)}}))
}

fn stock(pool_spec: Value, template_spec: Value) -> Stock {
    Stock { pool: pool(pool_spec), template: Some(template(template_spec)), inherited: Vec::new() }
}

fn ask(template_spec: Value, claim_spec: Value) -> Result<Order, Cause> {
    order(&claim(claim_spec), Some(stock(json!({}), template_spec)), &settings())
}

#[track_caller]
fn assert_refused(outcome: Result<Order, Cause>, reason: &str, words: &str) {
    let cause = outcome.err().expect("it is refused");
    assert!(cause.reason == reason && cause.message.contains(words), "{cause}");
}
