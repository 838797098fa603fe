//! The migration of a Sandbox that version 0.1.0 made. Its pod has its claim's volumes as ephemeral ones, which would
//! go with it. The Sandbox becomes their second owner, and names them for any later pod.

use serde_json::{Value, json};

use super::keys::{LEASE, WARM_POOL};
use crate::object::{Kind, Object, items, text};

pub fn is_due(sandbox: &Object) -> bool {
    !sandbox.annotation(LEASE).is_empty() && sandbox.annotation(WARM_POOL).is_empty()
}

/// As Kubernetes names an ephemeral volume's PersistentVolumeClaim.
fn claim_name(volume: &Value, sandbox: &Object) -> Option<String> {
    volume["ephemeral"].is_object().then(|| format!("{}-{}", sandbox.name(), text(&volume["name"])))
}

pub fn volume_names(sandbox: &Object) -> Vec<String> {
    let volumes = items(&sandbox["spec"]["podTemplate"]["spec"]["volumes"]);
    volumes.iter().filter_map(|volume| claim_name(volume, sandbox)).collect()
}

/// The patch of a PersistentVolumeClaim, if it is the pod's. The kubelet wants the pod to stay its controller.
pub fn shared(volume: &Object, sandbox: &Object) -> Option<Value> {
    volume.owner(Kind::Pod).filter(|(pod, _)| *pod == sandbox.name() && !volume.is_deleting())?;
    let mut owner = sandbox.as_owner(Kind::Sandbox)[0].take();
    owner["controller"] = false.into();
    let others = volume.owners().iter().filter(|other| other["uid"] != sandbox.uid()).cloned();
    Some(json!({"metadata": {"ownerReferences": Vec::from_iter(others.chain([owner]))}}))
}

/// The patch of the Sandbox, once the PersistentVolumeClaims named in `kept` are its own.
pub fn migrated(sandbox: &Object, warm_pool: &str, kept: &[String]) -> Value {
    let mut patch = json!({"metadata": {"annotations": {WARM_POOL: warm_pool}}});
    let durable = |volume: &Value| match claim_name(volume, sandbox).filter(|name| kept.contains(name)) {
        Some(name) => json!({"name": volume["name"], "persistentVolumeClaim": {"claimName": name}}),
        None => volume.clone(),
    };
    if !kept.is_empty() {
        let volumes = items(&sandbox["spec"]["podTemplate"]["spec"]["volumes"]);
        patch["spec"]["podTemplate"]["spec"]["volumes"] = volumes.iter().map(durable).collect();
    }
    patch
}
