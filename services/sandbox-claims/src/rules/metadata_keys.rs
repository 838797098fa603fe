//! Whose labels and annotations are whose, and which of a template's reach its pods.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::object::text;

/// Nothing that a user wrote may pose as what the controllers write.
pub const CONTROLLERS: [&str; 2] = ["agents.x-k8s.io", "warmpod.dev"];

pub type Map = BTreeMap<String, String>;

pub fn map(value: &Value) -> Map {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), text(value).into())).collect()
}

pub fn is_within(key: &str, domains: &[impl AsRef<str>]) -> bool {
    let domain = key.split_once('/').unwrap_or_default().0;
    let mut rests = domains.iter().filter_map(|parent| domain.strip_suffix(parent.as_ref()));
    rests.any(|rest| rest.is_empty() || rest.ends_with('.'))
}

pub fn of_template(value: &Value) -> Map {
    map(value).into_iter().filter(|(key, _)| !is_within(key, &CONTROLLERS)).collect()
}
