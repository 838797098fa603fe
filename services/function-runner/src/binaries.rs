//! The tags that Porch answers with a binary of its own. The image of that binary's version runs in its place.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use warmpod_model::clip;

use crate::image::{Image, Prefix, Scope, spelt_tag};
use crate::versions::{Constraint, highest_version};

#[derive(Clone, Debug)]
pub struct Binary {
    scope: Scope,
    /// The empty one stands for a name without a tag.
    tags: Vec<String>,
}

/// What runs for a call's `image` and `Tag`, if Porch would run a binary. `image` is `name`, parsed.
pub fn substitute(binaries: &[Binary], image: &Image, name: &str, tag: &str) -> Option<Image> {
    let answers = |binary: &&Binary| match tag {
        "" => spelt_tag(name).is_some_and(|spelt| binary.tags.iter().any(|tag| tag == spelt)),
        // Here Porch takes a lone version for a constraint too, and any other tag for none of a binary's.
        _ => Constraint::parse_even_a_version(tag).is_some_and(|it| it.highest(&binary.tags).is_some()),
    };
    let answering = binaries.iter().filter(|binary| binary.scope.covers(image)).filter(answers);
    // Porch does not record a binary's version. Its lists have that version beside shorter names and `latest`.
    let versions = Vec::from_iter(answering.flat_map(|binary| binary.tags.iter().cloned()));
    image.with_tag(highest_version(&versions)?).ok()
}

/// Of a FunctionConfig's spec.
pub fn parse_executor(spec: &Value, default_prefix: &Prefix) -> Result<Option<Binary>, String> {
    let Ok(tags) = Vec::deserialize(&spec["binaryExecutor"]["tags"]) else { return Ok(None) };
    Ok(Some(Binary { scope: Scope::of_function_config(spec, default_prefix)?, tags }))
}

/// Reads --config, which lists each binary with the images that it stands for.
pub fn parse_file(text: &str, default_prefix: &Prefix) -> Result<Vec<Binary>, String> {
    #[derive(Default, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        functions: Option<Vec<Entry>>,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Entry {
        function: String,
        images: Option<Vec<String>>,
    }
    let options = serde_saphyr::options! {with_snippet: false};
    let file: Option<File> =
        serde_saphyr::from_str_with_options(text, options).map_err(|error| clip(&error.to_string(), 300))?;
    let (mut binaries, mut seen) = (Vec::new(), Vec::new());
    for Entry { function, images } in file.unwrap_or_default().functions.unwrap_or_default() {
        let mut by_repository = BTreeMap::new();
        for name in images.unwrap_or_default() {
            let image = Image::parse(&name, default_prefix).map_err(|why| format!("{function}: {why}"))?;
            // Porch keeps the first binary that is listed for an image.
            if let Some(tag) = spelt_tag(&name).filter(|_| !seen.contains(&name)) {
                let new = || Binary { scope: Scope::Only(vec![image.clone()]), tags: Vec::new() };
                by_repository.entry(image.repository()).or_insert_with(new).tags.push(tag.into());
            }
            seen.push(name);
        }
        binaries.extend(by_repository.into_values());
    }
    Ok(binaries)
}
