//! Reads --pod-cache-config: a map from images to durations, or a list of entries.

use serde_json::{Map, Value, json};
use warmpod_model::clip;

use crate::image::{Image, Prefix};
use crate::settings::Tuning;

const ENTRY_KEYS: [&str; 5] =
    ["name", "timeToLive", "maxWaitlistLength", "maxParallelPodsPerFunction", "resources"];
/// Porch accepts `claims`, and does nothing with it.
const RESOURCES_KEYS: [&str; 3] = ["limits", "requests", "claims"];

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
        let place = format!("entry {}", index + 1);
        let entry = fields(entry, &ENTRY_KEYS, &place)?;
        let name = entry["name"].as_str().ok_or_else(|| format!("{place} has no name"))?;
        let image = Image::parse(name, default_prefix)?;
        let tuning = resources(&entry["resources"]).and_then(|resources| {
            let overrides = json!({"container": {"resources": resources}});
            Tuning::parse(&entry, "maxWaitlistLength", "maxParallelPodsPerFunction", overrides)
        });
        tuning.map_err(|why| format!("{image}: {why}")).map(|tuning| (image, tuning))
    };
    entries.iter().enumerate().map(read).collect()
}

/// The map with its keys spelt as in `known`. Porch's parser ignores their case.
fn fields(map: &Value, known: &[&str], place: &str) -> Result<Value, String> {
    let mut fields = Map::new();
    for (key, value) in entries(map, place)? {
        let Some(name) = known.iter().find(|name| name.eq_ignore_ascii_case(key)) else {
            return Err(format!("{place}: {:?} is not one of {}", clip(key, 80), known.join(", ")));
        };
        if fields.insert((*name).into(), value.clone()).is_some() {
            return Err(format!("{place}: {name} is given twice"));
        }
    }
    Ok(fields.into())
}

fn resources(given: &Value) -> Result<Value, String> {
    let resources = fields(given, &RESOURCES_KEYS, "resources")?;
    for kind in ["limits", "requests"] {
        let place = format!("resources.{kind}");
        if let Some((name, _)) = entries(&resources[kind], &place)?.find(|(name, _)| !is_resource(name)) {
            let known = "cpu, memory, ephemeral-storage, hugepages-SIZE or DOMAIN/NAME";
            return Err(format!("{place}: {:?} is not {known}", clip(name, 80)));
        }
    }
    Ok(resources)
}

/// Kubernetes would refuse every pod with another.
fn is_resource(name: &str) -> bool {
    matches!(name, "cpu" | "memory" | "ephemeral-storage")
        || name.starts_with("hugepages-")
        || name.contains('/')
}

fn entries<'a>(
    map: &'a Value,
    place: &str,
) -> Result<impl Iterator<Item = (&'a String, &'a Value)> + use<'a>, String> {
    if !map.is_object() && !map.is_null() {
        return Err(format!("{place} must be a map"));
    }
    Ok(map.as_object().into_iter().flatten())
}
