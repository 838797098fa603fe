//! The labels and annotations that a claim puts on its pod. Labels select NetworkPolicies and Services, so
//! only those of listed domains are allowed.

use std::collections::BTreeMap;

use serde_json::Value;
use warmpod_crd::SAFE_TO_EVICT;
use warmpod_model::{Cause, is_name};

use super::INVALID_METADATA;
use super::blueprint::Blueprint;
use crate::object::{Object, text};
use crate::settings::Settings;

const CLAIM_LABEL: &str = "agents.x-k8s.io/claim-uid";
const CREATOR_LABEL: &str = "agents.x-k8s.io/created-by";
/// Nothing that a user wrote may pose as what the controllers write.
const CONTROLLERS: [&str; 2] = ["agents.x-k8s.io", "warmpod.dev"];
const KUBERNETES: [&str; 2] = ["kubernetes.io", "k8s.io"];
/// A lease's limits, less the two labels above.
const MOST_LABELS: usize = 30;
const MOST_ANNOTATIONS: usize = 32;
const MOST_ANNOTATION_BYTES: usize = 32 * 1024;

type Map = BTreeMap<String, String>;

/// What the lease adds to the pod.
#[derive(Debug)]
pub struct Metadata {
    pub labels: Map,
    pub annotations: Map,
    /// The user asked for some of it, and may count on it as soon as the claim is Ready.
    pub is_awaited: bool,
}

fn map(value: &Value) -> Map {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), text(value).into())).collect()
}

fn is_within(key: &str, domains: &[impl AsRef<str>]) -> bool {
    let domain = key.split_once('/').unwrap_or_default().0;
    let mut rests = domains.iter().filter_map(|parent| domain.strip_suffix(parent.as_ref()));
    rests.any(|rest| rest.is_empty() || rest.ends_with('.'))
}

pub fn of_template(value: &Value) -> Map {
    map(value).into_iter().filter(|(key, _)| !is_within(key, &CONTROLLERS)).collect()
}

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

pub fn of_claim(claim: &Object, blueprint: &Blueprint, settings: &Settings) -> Result<Metadata, Cause> {
    let asked = &claim["spec"]["additionalPodMetadata"];
    let (mut labels, mut annotations) = (map(&asked["labels"]), map(&asked["annotations"]));
    let refuse = |problem: String| Cause::new(INVALID_METADATA, format!("additionalPodMetadata: {problem}"));
    check_size(&labels, &annotations).map_err(refuse)?;
    for (key, value) in &labels {
        let checked =
            check_key(key, value, &blueprint.labels).and_then(|()| check_label(key, value, settings));
        checked.map_err(|problem| refuse(format!("label {key:?} {problem}")))?;
    }
    for (key, value) in &annotations {
        let checked =
            check_key(key, value, &blueprint.annotations).and_then(|()| check_annotation(key, value));
        checked.map_err(|problem| refuse(format!("annotation {key:?} {problem}")))?;
    }
    let is_awaited = !labels.is_empty() || !annotations.is_empty();
    // The pod gets these anyway, and a lease may not name them.
    labels.retain(|key, _| !blueprint.labels.contains_key(key));
    annotations.retain(|key, _| !blueprint.annotations.contains_key(key) && key != SAFE_TO_EVICT);
    labels.extend(identity(claim));
    Ok(Metadata { labels, annotations, is_awaited })
}

fn check_size(labels: &Map, annotations: &Map) -> Result<(), String> {
    let bytes = annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
    let sizes = [
        (labels.len(), MOST_LABELS, "labels"),
        (annotations.len(), MOST_ANNOTATIONS, "annotations"),
        (bytes, MOST_ANNOTATION_BYTES, "bytes of annotations"),
    ];
    match sizes.into_iter().find(|(size, limit, _)| size > limit) {
        Some((size, limit, what)) => Err(format!("it has {size} {what}, and the limit is {limit}")),
        None => Ok(()),
    }
}

fn check_key(key: &str, value: &str, in_template: &Map) -> Result<(), String> {
    let is_label = |part: &str| is_name(part) && !part.ends_with('-');
    let is_valid = match key.split_once('/') {
        Some((domain, name)) => is_name(domain) && domain.split('.').all(is_label) && is_word(name),
        None => is_word(key),
    };
    if !is_valid {
        Err("is not a valid key".into())
    } else if is_within(key, &CONTROLLERS) {
        Err("is of a reserved domain".into())
    } else if in_template.get(key).is_some_and(|other| other != value) {
        Err("has another value in the template".into())
    } else {
        Ok(())
    }
}

fn check_label(key: &str, value: &str, settings: &Settings) -> Result<(), String> {
    if !is_within(key, &settings.label_domains) {
        Err(format!("is not of an allowed domain: {}", settings.label_domains.join(", ")))
    } else if !value.is_empty() && !is_word(value) {
        Err("needs a value of at most 63 letters, digits, hyphens, dots and underscores".into())
    } else {
        Ok(())
    }
}

fn check_annotation(key: &str, value: &str) -> Result<(), String> {
    match (key, value) {
        (SAFE_TO_EVICT, "false") => Ok(()),
        (SAFE_TO_EVICT, _) => Err("is always \"false\" on a claimed pod".into()),
        _ if is_within(key, &KUBERNETES) => Err("is of a reserved domain".into()),
        _ => Ok(()),
    }
}

/// Whether it can be a label's value, or a key after its domain.
fn is_word(text: &str) -> bool {
    let plain = |letter: char| letter.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|letter| plain(letter) || "-_.".contains(letter))
}
