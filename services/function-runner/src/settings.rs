//! Per-image settings, in the three forms that Porch has had.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use warmpod_model::parse_duration;

use crate::args::{MOST_PODS, MOST_SLOTS};
use crate::binaries::{self, Binary};
use crate::image::{Image, Prefix, Scope};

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
    /// Those of --config.
    pub listed_binaries: Vec<Binary>,
    /// Those of the FunctionConfigs.
    pub configured_binaries: Vec<Binary>,
    /// A PodTemplateSpec, or null.
    pub base_template: Value,
}

#[derive(Clone, Debug)]
pub struct FunctionConfig {
    scope: Scope,
    tags: Vec<String>,
    warm: Option<Image>,
    tuning: Tuning,
}

impl Settings {
    /// Like Porch, it applies a FunctionConfig to every tag; the tags only choose among several.
    pub fn tuning(&self, image: &Image) -> Tuning {
        let fits = |config: &&FunctionConfig| config.scope.covers(image);
        let lacks_tag = |config: &&FunctionConfig| {
            !config.tags.iter().any(|tag| Some(tag.as_str()) == image.reference().tag())
        };
        let config = self.configs.iter().filter(fits).min_by_key(lacks_tag).map(|config| &config.tuning);
        let listed = || self.listed.iter().rfind(|(listed, _)| listed == image).map(|(_, tuning)| tuning);
        config.or_else(listed).cloned().unwrap_or_default()
    }

    /// The image of the binary that Porch would run for a call, if it would run one.
    pub fn binary_for(&self, image: &Image, name: &str, tag: &str) -> Option<Image> {
        let sources = [&self.configured_binaries, &self.listed_binaries];
        sources.into_iter().find_map(|binaries| binaries::substitute(binaries, image, name, tag))
    }

    pub fn images_to_warm(&self) -> impl Iterator<Item = &Image> {
        let listed = self.listed.iter().map(|(image, _)| image);
        listed.chain(self.configs.iter().filter_map(|config| config.warm.as_ref()))
    }
}

impl FunctionConfig {
    /// `None` if it says nothing about pods.
    pub fn parse(spec: &Value, default_prefix: &Prefix) -> Result<Option<FunctionConfig>, String> {
        let executor = &spec["podExecutor"];
        if executor.is_null() {
            return Ok(None);
        }
        let scope = Scope::of_function_config(spec, default_prefix)?;
        let tags = Vec::<String>::deserialize(&executor["tags"]).unwrap_or_default();
        let warm = scope.first().and_then(|first| match tags.first()?.as_str() {
            "" => Some(first.clone()),
            // What is no tag, such as a constraint, names no one image.
            tag => first.with_tag(tag).ok(),
        });
        let overrides = executor["templateOverrides"].clone();
        let tuning = Tuning::parse(executor, "preferredMaxQueueLength", "maxParallelExecutions", overrides)?;
        Ok(Some(FunctionConfig { scope, tags, warm, tuning }))
    }
}

impl Tuning {
    /// A zero stands for the flag's value, as in Porch.
    pub fn parse(fields: &Value, slots: &str, pods: &str, overrides: Value) -> Result<Tuning, String> {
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
        let ttl =
            text("timeToLive").map(|text| parse_duration(&text)).transpose()?.filter(|ttl| !ttl.is_zero());
        Ok(Tuning { ttl, slots: count(slots, MOST_SLOTS)?, pods: count(pods, MOST_PODS)?, overrides })
    }
}
