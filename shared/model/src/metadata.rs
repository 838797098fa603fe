//! The labels and annotations that a lease puts on its pod, and which of them a pool allows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{clip, is_name};

const MOST_ENTRIES: usize = 32;
const ANNOTATIONS_LIMIT: usize = 32 * 1024;
const ANY_KEY: &str = "*";
/// warmpod writes these itself.
const OWN_KEYS: [&str; 2] = ["warmpod.dev/", "cluster-autoscaler.kubernetes.io/safe-to-evict"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

/// Labels select NetworkPolicies and Services, so a caller sets only those that the pool's owner allows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MetadataPolicy {
    pub prefixes: Vec<String>,
    /// The keys that the template sets, which a lease cannot change.
    pub fixed: Vec<String>,
}

impl Metadata {
    pub fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty()
    }

    /// Whether Kubernetes would take them, and they are within the limits.
    pub fn check(&self) -> Result<(), String> {
        for (what, entries) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            if entries.len() > MOST_ENTRIES {
                return Err(format!("there are {} {what}, and the limit is {MOST_ENTRIES}", entries.len()));
            }
            if let Some(key) = entries.keys().find(|key| !is_key(key)) {
                return Err(format!("{what}: {:?} is not a key such as example.com/user", clip(key, 80)));
            }
        }
        if let Some((key, _)) = self.labels.iter().find(|(_, value)| !value.is_empty() && !is_word(value)) {
            return Err(format!(
                "labels: the value of {key} must have at most 63 letters, digits, '-', '_' or '.', \
                 and start and end with a letter or digit"
            ));
        }
        if let Some((key, _)) = self.annotations.iter().find(|(_, value)| value.contains('\0')) {
            return Err(format!("annotations: the value of {key} has a NUL character"));
        }
        match self.annotations.iter().map(|(key, value)| key.len() + value.len()).sum() {
            0..=ANNOTATIONS_LIMIT => Ok(()),
            size => Err(format!("annotations have {size} bytes, and the limit is {ANNOTATIONS_LIMIT}")),
        }
    }
}

impl MetadataPolicy {
    /// A bare domain stands for its own keys, and not for those of a longer domain.
    pub fn new(prefixes: &[String], template_keys: impl Iterator<Item = String>) -> MetadataPolicy {
        let complete = |prefix: &String| match prefix.trim() {
            ANY_KEY => ANY_KEY.into(),
            domain if domain.contains('.') && !domain.contains('/') && !domain.ends_with(['.', '*']) => {
                format!("{domain}/")
            }
            other => other.trim_end_matches('*').into(),
        };
        let prefixes = prefixes.iter().map(complete).filter(|prefix: &String| !prefix.is_empty()).collect();
        let mut policy = MetadataPolicy { prefixes, fixed: Vec::new() };
        policy.fixed = template_keys.filter(|key| policy.covers(key)).collect();
        policy
    }

    pub fn permit(&self, metadata: &Metadata) -> Result<(), String> {
        for key in metadata.labels.keys().chain(metadata.annotations.keys()) {
            let why = if OWN_KEYS.iter().any(|own| key.starts_with(own)) {
                "warmpod sets it itself".into()
            } else if self.fixed.contains(key) {
                "the pool's template sets it".into()
            } else if self.prefixes.is_empty() {
                "the pool has no spec.lease.metadataPrefixes".into()
            } else if !self.covers(key) {
                format!("the pool's spec.lease.metadataPrefixes are {}", self.prefixes.join(", "))
            } else {
                continue;
            };
            return Err(format!("a lease cannot set {key}: {why}"));
        }
        Ok(())
    }

    fn covers(&self, key: &str) -> bool {
        self.prefixes.iter().any(|prefix| prefix == ANY_KEY || key.starts_with(prefix))
    }
}

pub(crate) fn is_key(key: &str) -> bool {
    let is_part = |part: &str| is_name(part) && !part.ends_with('-');
    match key.split_once('/') {
        Some((domain, name)) => domain.len() <= 253 && domain.split('.').all(is_part) && is_word(name),
        None => is_word(key),
    }
}

pub(crate) fn is_word(text: &str) -> bool {
    let plain = |letter: char| letter.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|letter| plain(letter) || "-_.".contains(letter))
}
