//! A user's PodDisruptionBudget on a template's pods takes the place of warmpod's own. Kubernetes evicts no pod that two
//! budgets select, and warmpod would end the lease at its `drainTimeout` whatever the user's budget says.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde_json::Value;

use super::keys;
use crate::object::Object;

/// On a WarmPool that leaves drains to a user's budget: the `drainTimeout` to go back to, as JSON.
const EARLIER_TIMEOUT: &str = "warmpod.dev/earlier-drain-timeout";

fn selects(budget: &Object, labels: &keys::Map) -> bool {
    let selector = serde_json::from_value::<LabelSelector>(budget["spec"]["selector"].clone()).ok();
    selector
        .and_then(|selector| Selector::try_from(selector).ok())
        .is_some_and(|selector| selector.matches(labels))
}

/// The WarmPool as it should be beside these budgets of its namespace, if it is not so.
pub fn adjusted(warm_pool: &Object, budgets: &[Object]) -> Option<Object> {
    let labels = keys::map(&warm_pool["spec"]["template"]["metadata"]["labels"]);
    let (mut pool, earlier) = (Value::clone(warm_pool), warm_pool.annotation(EARLIER_TIMEOUT));
    match (budgets.iter().any(|budget| selects(budget, &labels)), earlier) {
        (true, "") => {
            let timeout = std::mem::replace(&mut pool["spec"]["lease"]["drainTimeout"], "0s".into());
            pool["metadata"]["annotations"][EARLIER_TIMEOUT] = timeout.to_string().into();
        }
        (false, earlier) if !earlier.is_empty() => {
            pool["spec"]["lease"]["drainTimeout"] = serde_json::from_str(earlier).unwrap_or_default();
            pool["metadata"]["annotations"].as_object_mut()?.remove(EARLIER_TIMEOUT);
        }
        _ => return None,
    }
    Some(pool.into())
}
