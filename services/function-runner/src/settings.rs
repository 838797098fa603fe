//! Per-image settings, in the three forms that Porch has had.

use std::time::Duration;

use serde_json::{Value, json};
use warmpod_model::{clip, parse_duration};

use crate::args::{MOST_PODS, MOST_SLOTS};
use crate::image::{Image, Prefix};

/// What is `None` comes from the flags.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tuning {
    pub ttl: Option<Duration>,
    pub slots: Option<u32>,
    pub pods: Option<u32>,
    /// As a FunctionConfig's `templateOverrides`.
    pub overrides: Value,
}

#[derive(Clone, Default)]
pub struct Settings {
    pub listed: Vec<(Image, Tuning)>,
    pub configs: Vec<FunctionConfig>,
    /// A PodTemplateSpec, or null.
    pub base_template: Value,
}

#[derive(Clone, Debug)]
pub struct FunctionConfig {
    name: String,
    /// What `name` is under each prefix. Without any, it may be under all.
    repositories: Vec<String>,
    tags: Vec<String>,
    warm: Option<Image>,
    tuning: Tuning,
}

impl Settings {
    /// Like Porch, it applies a FunctionConfig to every tag; the tags only choose among several.
    pub fn tuning(&self, image: &Image) -> Tuning {
        let repository = image.repository();
        let fits = |config: &&FunctionConfig| {
            config.repositories.contains(&repository)
                || (config.repositories.is_empty() && config.name == image.base_name())
        };
        let lacks_tag = |config: &&FunctionConfig| {
            !config.tags.iter().any(|tag| Some(tag.as_str()) == image.reference().tag())
        };
        let config = self.configs.iter().filter(fits).min_by_key(lacks_tag).map(|config| &config.tuning);
        let listed = || self.listed.iter().find(|(listed, _)| listed == image).map(|(_, tuning)| tuning);
        config.or_else(listed).cloned().unwrap_or_default()
    }

    pub fn images_to_warm(&self) -> impl Iterator<Item = &Image> {
        let listed = self.listed.iter().map(|(image, _)| image);
        listed.chain(self.configs.iter().filter_map(|config| config.warm.as_ref()))
    }
}

/// Reads --pod-cache-config: a map from images to durations, or a list of entries.
pub fn parse_file(text: &str, default_prefix: &Prefix) -> Result<Vec<(Image, Tuning)>, String> {
    let file: Option<Value> = serde_saphyr::from_str(text).map_err(|error| clip(&error.to_string(), 300))?;
    let entries = match file.unwrap_or_default() {
        Value::Null => Vec::new(),
        Value::Array(entries) => entries,
        Value::Object(map) => {
            map.into_iter().map(|(name, ttl)| json!({"name": name, "timeToLive": ttl})).collect()
        }
        _ => return Err("it must be a map from images to durations, or a list of entries".into()),
    };
    let read = |(index, entry): (usize, &Value)| {
        let name = entry["name"].as_str().ok_or_else(|| format!("entry {} has no name", index + 1))?;
        let image = Image::parse(name, default_prefix)?;
        let overrides = json!({"container": {"resources": entry["resources"]}});
        let tuning = tuning(entry, "maxWaitlistLength", "maxParallelPodsPerFunction", overrides);
        tuning.map_err(|why| format!("{image}: {why}")).map(|tuning| (image, tuning))
    };
    entries.iter().enumerate().map(read).collect()
}

impl FunctionConfig {
    /// `None` if it says nothing about pods.
    pub fn parse(spec: &Value, default_prefix: &Prefix) -> Result<Option<FunctionConfig>, String> {
        let executor = &spec["podExecutor"];
        if executor.is_null() {
            return Ok(None);
        }
        let texts = |list: &Value| -> Vec<String> {
            list.as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from).collect()
        };
        let (name, tags) = (spec["image"].as_str().unwrap_or_default().trim(), texts(&executor["tags"]));
        let under = |prefix: &str| match prefix.trim().trim_end_matches('/') {
            "" => Image::parse(name, default_prefix),
            prefix => format!("{prefix}/{name}").parse(),
        };
        let mut images =
            texts(&spec["prefixes"]).iter().map(|prefix| under(prefix)).collect::<Result<Vec<_>, _>>()?;
        let first = images.first().cloned().map_or_else(|| under(""), Ok)?;
        if images.is_empty() && name.contains('/') {
            images.push(first.clone());
        }
        let warm = match tags.first().map(String::as_str) {
            Some("") => Some(first),
            // What is no tag, such as a constraint, names no one image.
            tag => tag.and_then(|tag| first.with_tag(tag).ok()),
        };
        let overrides = executor["templateOverrides"].clone();
        let tuning = tuning(executor, "preferredMaxQueueLength", "maxParallelExecutions", overrides)?;
        let repositories = images.iter().map(Image::repository).collect();
        Ok(Some(FunctionConfig { name: name.into(), repositories, tags, warm, tuning }))
    }
}

/// A zero stands for the flag's value, as in Porch.
fn tuning(fields: &Value, slots: &str, pods: &str, overrides: Value) -> Result<Tuning, String> {
    let text = |field: &str| match &fields[field] {
        Value::Null => None,
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    };
    let count = |field: &str, most: u32| match text(field).map(|text| text.parse()) {
        None | Some(Ok(0)) => Ok(None),
        Some(Ok(count)) if count <= most => Ok(Some(count)),
        _ => Err(format!("{field} must be a number from 0 to {most}")),
    };
    let ttl = text("timeToLive").map(|text| parse_duration(&text)).transpose()?.filter(|ttl| !ttl.is_zero());
    Ok(Tuning { ttl, slots: count(slots, MOST_SLOTS)?, pods: count(pods, MOST_PODS)?, overrides })
}
