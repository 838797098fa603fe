//! A Sandbox's headless Service.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::ownership;
use crate::object::{Kind, Object, items, same, text};
use crate::rules::keys::{NAME_HASH, name_hash};

/// Those of its containers and sidecars, named and ordered as agent-sandbox has them, so that a switch changes none.
fn ports(sandbox: &Object) -> Value {
    let pod = &sandbox["spec"]["podTemplate"]["spec"];
    let sidecars = items(&pod["initContainers"]).iter().filter(|init| init["restartPolicy"] == "Always");
    let declared =
        items(&pod["containers"]).iter().chain(sidecars).flat_map(|container| items(&container["ports"]));
    let (mut names, mut taken) = (BTreeMap::new(), BTreeSet::new());
    for port in declared {
        let Some(number) = port["containerPort"].as_u64().filter(|number| *number > 0) else { continue };
        let protocol = Some(text(&port["protocol"])).filter(|given| !given.is_empty()).unwrap_or("TCP");
        let (name, given) = (names.entry((number, protocol)).or_insert(None), text(&port["name"]));
        if name.is_none() && !given.is_empty() && taken.insert(given.to_owned()) {
            *name = Some(given.to_owned());
        }
    }
    let ports = names.into_iter().map(|((number, protocol), name)| {
        let plain = format!("p-{number}-{}", protocol.to_lowercase());
        let mut free = [plain.clone()].into_iter().chain((2..).map(|count| format!("{plain}-{count}")));
        let name = name.or_else(|| free.find(|name| !taken.contains(name)));
        json!({"name": name, "protocol": protocol, "port": number, "targetPort": number})
    });
    ports.collect()
}

fn selector(sandbox: &Object) -> Value {
    json!({NAME_HASH: name_hash(sandbox.name())})
}

pub fn manifest(sandbox: &Object) -> Object {
    let spec = json!({"clusterIP": "None", "selector": selector(sandbox), "ports": ports(sandbox)});
    ownership::manifest(Kind::Service, sandbox.name(), sandbox, spec).into()
}

/// Null if the Service is as it should be.
pub fn patch(service: &Object, sandbox: &Object) -> Value {
    let mut patch = ownership::patch(service, sandbox);
    let (selects, wanted) = (&service["spec"]["selector"], selector(sandbox));
    if *selects != wanted {
        let removed = crate::object::fields(selects).map(|(key, _)| (key.clone(), Value::Null));
        patch["spec"]["selector"] = removed.chain([(NAME_HASH.into(), wanted[NAME_HASH].clone())]).collect();
    }
    // Kubernetes gives both families to a headless Service without a selector, and with one most clusters refuse that.
    if selects.is_null() && service["spec"]["ipFamilyPolicy"] == "RequireDualStack" {
        patch["spec"]["ipFamilyPolicy"] = "SingleStack".into();
    }
    let port_fields =
        |port: &Value| json!(["name", "protocol", "port", "targetPort"].map(|field| &port[field]));
    let [actual, wanted] = [&service["spec"]["ports"], &ports(sandbox)]
        .map(|all| Value::from_iter(items(all).iter().map(port_fields)));
    if sandbox["spec"]["service"] == true && !same(&actual, &wanted) {
        patch["spec"]["ports"] = ports(sandbox);
    }
    patch
}
