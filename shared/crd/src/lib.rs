//! The WarmPool resource, and the translation between Kubernetes objects and the model.

mod agent;
mod json;
mod manifest;
mod marks;
mod network;
mod observe;
mod probe_spec;
mod recycle;
mod spec;
mod status;

#[cfg(test)]
mod tests;

use kube::api::{ApiResource, DynamicObject};

pub use agent::add_agent;
pub use manifest::{pod_manifest, service_manifest};
pub use marks::{budget_manifest, budget_name, finalizer_patch, free_patch, lease_patch, release_patch};
pub use network::{policy_manifest, policy_name, public_addresses};
pub use observe::{node_health, observe, version, warning};
pub use spec::report;
pub use status::status_json;
pub use warmpod_model::labels::{AGENT_LABEL, LEASE_LABEL, POD_LABEL, POOL_LABEL, REVISION_LABEL};

/// The CustomResourceDefinition.
pub const DEFINITION: &str = include_str!("../warmpool.yaml");
pub const API_VERSION: &str = "warmpod.dev/v1";
pub const KIND: &str = "WarmPool";
pub const FINALIZER: &str = "warmpod.dev/leases";
pub const TRACE_ANNOTATION: &str = "warmpod.dev/traceparent";
/// On a recycled pod: how many leases it had served when it last lost one's labels and annotations.
pub const USES_ANNOTATION: &str = "warmpod.dev/uses";
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// In the `claimName` of a template's volume, this stands for the name of each pod.
pub const POD_NAME_PLACEHOLDER: &str = "$(POD_NAME)";
/// The variable that gives a pod the public key of its hook.
pub const HOOK_KEY_VARIABLE: &str = "WARMPOD_HOOK_PUBLIC_KEY";

/// Pools are read untyped, so that one which does not parse cannot break the list of all.
pub fn pools(client: kube::Client, namespace: Option<&str>) -> kube::Api<DynamicObject> {
    let resource = ApiResource {
        group: "warmpod.dev".into(),
        version: "v1".into(),
        api_version: API_VERSION.into(),
        kind: KIND.into(),
        plural: "warmpools".into(),
    };
    match namespace {
        Some(namespace) => kube::Api::namespaced_with(client, namespace, &resource),
        None => kube::Api::all_with(client, &resource),
    }
}
