//! The labels and annotations that a claim puts on its pod. Labels select NetworkPolicies and Services, so
//! only those of listed domains are allowed.

use warmpod_crd::SAFE_TO_EVICT;
use warmpod_model::{Cause, Metadata};

use super::INVALID_METADATA;
use super::blueprint::Blueprint;
use super::keys::{CONTROLLERS, is_within, map};
use crate::object::Object;
use crate::settings::Settings;

const KUBERNETES: [&str; 2] = ["kubernetes.io", "k8s.io"];

pub fn asked_by(claim: &Object) -> Metadata {
    let asked = &claim["spec"]["additionalPodMetadata"];
    Metadata { labels: map(&asked["labels"]), annotations: map(&asked["annotations"]) }
}

/// The claim's `additionalPodMetadata`, if it is allowed.
pub fn of_claim(claim: &Object, blueprint: &Blueprint, settings: &Settings) -> Result<Metadata, Cause> {
    let asked = asked_by(claim);
    check(&asked, blueprint, settings)
        .map_err(|problem| Cause::new(INVALID_METADATA, format!("additionalPodMetadata: {problem}")))?;
    Ok(asked)
}

fn check(asked: &Metadata, blueprint: &Blueprint, settings: &Settings) -> Result<(), String> {
    asked.check()?;
    if let Some(key) = asked.labels.keys().find(|key| !is_within(key, &settings.label_domains)) {
        return Err(format!(
            "label {key} is not of an allowed domain: {}",
            settings.label_domains.join(", ")
        ));
    }
    if let Some(key) =
        asked.annotations.keys().find(|key| *key != SAFE_TO_EVICT && is_within(key, &KUBERNETES))
    {
        return Err(format!("{key} is of a reserved domain"));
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
