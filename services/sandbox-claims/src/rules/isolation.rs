//! What shuts a template's pods off from the cluster: its NetworkPolicy, and its pods' token and resolvers.

use serde_json::{Value, json};

use super::keys::{TEMPLATE_HASH, name_hash};
use super::managed;
use crate::object::{Kind, Object, items, text};
use crate::settings::Settings;

/// As agent-sandbox's, so that the pods which its controller made stay covered.
pub fn policy_name(template: &Object) -> String {
    format!("{}-network-policy", template.name())
}

fn is_managed(template: &Object) -> bool {
    template["spec"]["networkPolicyManagement"] != "Unmanaged"
}

/// `pod` must be an object.
pub fn secure(pod: &mut Value, template: &Object, settings: &Settings) {
    if pod["automountServiceAccountToken"].is_null() {
        pod["automountServiceAccountToken"] = false.into();
    }
    if is_managed(template)
        && template["spec"]["networkPolicy"].is_null()
        && text(&pod["dnsPolicy"]).is_empty()
    {
        pod["dnsPolicy"] = "None".into();
        pod["dnsConfig"] = json!({"nameservers": settings.dns_servers});
    }
}

pub fn policy(template: &Object, settings: &Settings) -> Option<Object> {
    if !is_managed(template) {
        return None;
    }
    let from = |namespace: &str, pods: Value| {
        let namespaces = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
        json!({"from": [{"namespaceSelector": namespaces, "podSelector": pods}]})
    };
    let (mut ingress, egress) = match &template["spec"]["networkPolicy"] {
        Value::Null => {
            let router = from(&settings.router_namespace, json!({"matchLabels": {"app": "sandbox-router"}}));
            (vec![router], vec![json!({"to": warmpod_crd::public_addresses()})])
        }
        own => (as_stored(&own["ingress"]), as_stored(&own["egress"])),
    };
    // On any port, since a claimed pod keeps the probe that it was made with.
    let components = ["prober", "cache", "evictor"];
    let probing = json!({"key": "app.kubernetes.io/component", "operator": "In", "values": components});
    let warmpod =
        json!({"matchLabels": {"app.kubernetes.io/name": "warmpod"}, "matchExpressions": [probing]});
    ingress.push(from(&settings.system_namespace, warmpod));
    let spec = json!({
        "podSelector": {"matchLabels": {TEMPLATE_HASH: name_hash(template.name())}},
        "policyTypes": ["Ingress", "Egress"],
        "ingress": ingress,
        "egress": egress,
    });
    let mut policy = managed::manifest(Kind::Policy, template.namespace(), &policy_name(template), spec);
    policy["metadata"]["ownerReferences"] = template.as_owner(Kind::Template);
    Some(policy.into())
}

/// The template label of a WarmPool's pods.
pub fn template_label_of(warm_pool: &Object) -> Option<&str> {
    warm_pool["spec"]["template"]["metadata"]["labels"][TEMPLATE_HASH].as_str()
}

/// The template label of the pods that a policy covers.
pub fn selected_by(policy: &Object) -> Option<&str> {
    policy["spec"]["podSelector"]["matchLabels"][TEMPLATE_HASH].as_str()
}

/// The policy with the WarmPool among its owners, if it covers that pool's pods and lacks it. A WarmPool stays for as
/// long as its claims do, so they stay isolated when their template is deleted.
pub fn kept_for(policy: &Object, warm_pool: &Object) -> Option<Object> {
    let label = template_label_of(warm_pool)?;
    let mut owners = items(&policy["metadata"]["ownerReferences"]).to_vec();
    if selected_by(policy) != Some(label) || owners.iter().any(|owner| owner["uid"] == warm_pool.uid()) {
        return None;
    }
    let mut owner = warm_pool.as_owner(Kind::WarmPool)[0].take();
    owner["controller"] = false.into();
    owners.push(owner);
    let mut policy = Value::clone(policy);
    policy["metadata"]["ownerReferences"] = owners.into();
    Some(policy.into())
}

/// The rules as the API server stores them, so that they compare as equal.
fn as_stored(rules: &Value) -> Vec<Value> {
    fn drop_empty_labels(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|key, value| key != "matchLabels" || *value != json!({}));
                fields.values_mut().for_each(drop_empty_labels);
            }
            Value::Array(all) => all.iter_mut().for_each(drop_empty_labels),
            _ => {}
        }
    }
    let mut rules = items(rules).to_vec();
    rules.iter_mut().for_each(drop_empty_labels);
    let ports = rules.iter_mut().filter_map(|rule| rule.get_mut("ports")?.as_array_mut()).flatten();
    for port in ports.filter_map(Value::as_object_mut) {
        port.entry("protocol").or_insert("TCP".into());
    }
    rules
}
