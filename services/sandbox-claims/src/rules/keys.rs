//! The labels and annotations of the controllers, and which of a user's reach a pod.

use std::collections::BTreeMap;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::object::{Object, fields, text};

// agent-sandbox's labels. Its router, its SDKs and users' own Services and policies select by them.
pub const NAME_HASH: &str = "agents.x-k8s.io/sandbox-name-hash";
pub const TEMPLATE_HASH: &str = "agents.x-k8s.io/sandbox-template-ref-hash";
/// On a Sandbox that waits for a claim, and on its pod.
pub const SPARE: &str = "agents.x-k8s.io/warm-pool-sandbox";
pub const CLAIM_UID: &str = "agents.x-k8s.io/claim-uid";
pub const CREATOR: &str = "agents.x-k8s.io/created-by";
pub const LAUNCH_TYPE: &str = "agents.x-k8s.io/launch-type";
/// Lets a Sandbox take an object of the right name that has no controller.
pub const ADOPTABLE: &str = "agents.x-k8s.io/adoptable";

// agent-sandbox's annotations.
pub const POD_NAME: &str = "agents.x-k8s.io/pod-name";
pub const TEMPLATE_NAME: &str = "agents.x-k8s.io/sandbox-template-ref";
pub const SANDBOX_NAME: &str = "agents.x-k8s.io/sandbox-name";
pub const FIRST_SEEN: &str = "agents.x-k8s.io/controller-first-observed-at";

// The adapter's own annotations on a Sandbox.
/// The WarmPool that its pod came from, or that keeps its NetworkPolicy.
pub const WARM_POOL: &str = warmpod_crd::POOL_LABEL;
/// The lease on its pod. It goes when that pod is replaced.
pub const LEASE: &str = warmpod_crd::LEASE_LABEL;
/// A fingerprint of the `additionalPodMetadata` that it has been given.
pub const CLAIM_METADATA: &str = "warmpod.dev/pod-metadata";

/// Nothing that a claim's author wrote may pose as what the controllers write.
pub const CONTROLLERS: [&str; 2] = ["agents.x-k8s.io", "warmpod.dev"];

pub type Map = BTreeMap<String, String>;

pub fn map(value: &Value) -> Map {
    fields(value).map(|(key, value)| (key.clone(), text(value).into())).collect()
}

pub fn is_within(key: &str, domains: &[impl AsRef<str>]) -> bool {
    let domain = key.split_once('/').unwrap_or_default().0;
    let mut rests = domains.iter().filter_map(|parent| domain.strip_suffix(parent.as_ref()));
    rests.any(|rest| rest.is_empty() || rest.ends_with('.'))
}

pub fn is_reserved(key: &str) -> bool {
    key.starts_with("agents.x-k8s.io/") || is_within(key, &["extensions.agents.x-k8s.io", "warmpod.dev"])
}

/// Those of a `podTemplate` that reach the pod.
pub fn of_user(value: &Value) -> Map {
    map(value).into_iter().filter(|(key, _)| !is_reserved(key)).collect()
}

/// Who made a claim or a Sandbox, as one of the few values that agent-sandbox knows.
pub fn creator(object: &Object) -> &'static str {
    let known = ["go-client", "python-client", "controller"];
    known.into_iter().find(|known| *known == object.label(CREATOR)).unwrap_or("unknown")
}

/// 32-bit FNV-1a, as agent-sandbox has it.
pub fn name_hash(name: &str) -> String {
    let hash =
        name.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{hash:08x}")
}

pub fn fingerprint(value: &Value) -> String {
    format!("{:.16x}", Sha256::digest(value.to_string()))
}
