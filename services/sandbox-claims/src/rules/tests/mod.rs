mod lives;
mod orders;
mod pools;

use serde_json::{Value, json};
use warmpod_model::Cause;

use super::order::{Order, order};
use crate::object::Object;
use crate::settings::Settings;

fn settings() -> Settings {
    Settings {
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

fn ask(template_spec: Value, claim_spec: Value) -> Result<Order, Cause> {
    order(&claim(claim_spec), Some((pool(json!({})), Some(template(template_spec)))), &settings())
}

#[track_caller]
fn assert_refused(outcome: Result<Order, Cause>, reason: &str, words: &str) {
    let cause = outcome.err().expect("it is refused");
    assert!(cause.reason == reason && cause.message.contains(words), "{cause}");
}
