//! The labels and annotations that a claim puts on its pod. Labels select NetworkPolicies and Services, so
//! only those of listed domains are allowed.

use warmpod_crd::SAFE_TO_EVICT;
use warmpod_model::{Cause, Metadata};

use super::INVALID_METADATA;
use super::blueprint::Blueprint;
use super::metadata_keys::{CONTROLLERS, Map, is_within, map};
use crate::object::{Object, text};
use crate::settings::Settings;

const CLAIM_LABEL: &str = "agents.x-k8s.io/claim-uid";
const CREATOR_LABEL: &str = "agents.x-k8s.io/created-by";
const KUBERNETES: [&str; 2] = ["kubernetes.io", "k8s.io"];
/// A lease's limit, less the two labels above.
const MOST_LABELS: usize = 30;

/// The labels by which a claim's pod and Sandbox can be found.
pub fn identity(claim: &Object) -> Map {
    let creator = text(&claim["metadata"]["labels"][CREATOR_LABEL]);
    let labels = [(CLAIM_LABEL, claim.uid()), (CREATOR_LABEL, creator)];
    labels
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| (key.into(), value.into()))
        .collect()
}

/// What the claim's lease adds to the pod, beside its [`identity`].
pub fn of_claim(claim: &Object, blueprint: &Blueprint, settings: &Settings) -> Result<Metadata, Cause> {
    let asked = &claim["spec"]["additionalPodMetadata"];
    let mut asked = Metadata { labels: map(&asked["labels"]), annotations: map(&asked["annotations"]) };
    check(&asked, blueprint, settings)
        .map_err(|problem| Cause::new(INVALID_METADATA, format!("additionalPodMetadata: {problem}")))?;
    // The pod gets these anyway, and a lease may not name them.
    asked.labels.retain(|key, _| !blueprint.labels.contains_key(key));
    asked.annotations.retain(|key, _| !blueprint.annotations.contains_key(key) && key != SAFE_TO_EVICT);
    Ok(asked)
}

fn check(asked: &Metadata, blueprint: &Blueprint, settings: &Settings) -> Result<(), String> {
    if asked.labels.len() > MOST_LABELS {
        return Err(format!("there are {} labels, and the limit is {MOST_LABELS}", asked.labels.len()));
    }
    asked.check()?;
    if let Some(key) = asked.labels.keys().find(|key| !is_within(key, &settings.label_domains)) {
        return Err(format!(
            "label {key} is not of an allowed domain: {}",
            settings.label_domains.join(", ")
        ));
    }
    for (key, value) in &asked.annotations {
        if key == SAFE_TO_EVICT && value != "false" {
            return Err(format!("{key} is always \"false\" on a claimed pod"));
        } else if key != SAFE_TO_EVICT && is_within(key, &KUBERNETES) {
            return Err(format!("{key} is of a reserved domain"));
        }
    }
    for (entries, fixed) in [(&asked.labels, &blueprint.labels), (&asked.annotations, &blueprint.annotations)]
    {
        for (key, value) in entries {
            if is_within(key, &CONTROLLERS) {
                return Err(format!("{key} is of a reserved domain"));
            } else if fixed.get(key).is_some_and(|other| other != value) {
                return Err(format!("{key} has another value in the template"));
            }
        }
    }
    Ok(())
}
