//! Images' names, and which of them may run.

use std::fmt;
use std::str::FromStr;

use oci_spec::distribution::Reference;
use serde_json::Value;
use sha2::{Digest, Sha256};
use warmpod_model::clip;

const LONGEST_NAME: usize = 1024;

/// In the one spelling that all of an image's spellings share. It has a tag or a digest, never both.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Image(Reference);

impl Image {
    pub fn parse(text: &str, default_prefix: &Prefix) -> Result<Image, String> {
        match text.trim() {
            "" => Err("the image is empty".into()),
            name if name.contains('/') => name.parse(),
            name => format!("{}/{name}", default_prefix.0).parse(),
        }
    }

    pub fn reference(&self) -> &Reference {
        &self.0
    }

    /// Its registry and path.
    pub fn repository(&self) -> String {
        format!("{}/{}", self.0.registry(), self.0.repository())
    }

    /// The last part of its path.
    pub fn base_name(&self) -> &str {
        self.0.repository().rsplit('/').next().unwrap_or_default()
    }

    pub fn with_tag(&self, tag: &str) -> Result<Image, String> {
        let image = format!("{}:{tag}", self.repository()).parse::<Image>().ok();
        image
            .filter(|image| image.0.tag() == Some(tag) && image.repository() == self.repository())
            .ok_or_else(|| format!("{:?} is neither a tag nor a version constraint", clip(tag, 80)))
    }

    /// The same on every replica and in every release, so that an image has one pool.
    pub fn pool(&self) -> String {
        let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
        let stem: String = self.base_name().chars().take(24).map(plain).collect();
        format!("fn-{}-{}", stem.trim_end_matches('-'), fingerprint(&self.to_string()))
    }
}

impl FromStr for Image {
    type Err = String;

    fn from_str(text: &str) -> Result<Image, String> {
        let refuse = |why: &dyn fmt::Display| format!("{:?} is not an image's name: {why}", clip(text, 200));
        if text.len() > LONGEST_NAME || !text.is_ascii() {
            return Err(refuse(&format_args!("it must be at most {LONGEST_NAME} characters of ASCII")));
        }
        // A host's case means nothing, and the parser knows Docker Hub's names in lower case only.
        let text = match text.split_once('/') {
            Some((host, path)) => format!("{}/{path}", host.to_lowercase()),
            None => text.into(),
        };
        let parsed = Reference::try_from(text).map_err(|error| refuse(&error))?;
        Ok(Image(
            parsed.digest().map_or_else(|| parsed.clone(), |digest| parsed.clone_with_digest(digest.into())),
        ))
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The tag as a name spells it, which is empty where `latest` is only implied. `None` if it has a digest.
pub fn spelt_tag(name: &str) -> Option<&str> {
    let last = name.trim().rsplit('/').next().filter(|last| !last.contains('@'))?;
    Some(last.split_once(':').map_or("", |(_, tag)| tag))
}

/// Long enough that nobody finds a second name for another image's pool.
pub fn fingerprint(text: &str) -> String {
    format!("{:.24x}", Sha256::digest(text))
}

/// A registry, or a path in one, spelt as in an [`Image`].
#[derive(Clone, Debug, PartialEq)]
pub struct Prefix(String);

impl Prefix {
    /// Whole parts of the path only: `example.com/fn` does not cover `example.com/fnord`.
    pub fn covers(&self, image: &Image) -> bool {
        image.repository().strip_prefix(&self.0).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

impl FromStr for Prefix {
    type Err = String;

    fn from_str(text: &str) -> Result<Prefix, String> {
        let stem = text.trim().trim_end_matches("/*").trim_end_matches('/');
        let inside = format!("{stem}/a/b").parse::<Image>().map(|image| image.repository());
        match inside.as_deref().map(|repository| repository.strip_suffix("/a/b")) {
            Ok(Some(prefix)) => Ok(Prefix(prefix.into())),
            _ => {
                Err(format!("{:?} is not a registry or a path in one, like ghcr.io/kptdev", clip(text, 200)))
            }
        }
    }
}

/// The repositories that a setting is for.
#[derive(Clone, Debug)]
pub enum Scope {
    /// Those of these images.
    Only(Vec<Image>),
    /// All whose path ends as this image's does.
    Namesakes(Image),
}

impl Scope {
    /// Its `image` under each of its `prefixes`, or without any, under all.
    pub fn of_function_config(spec: &Value, default_prefix: &Prefix) -> Result<Scope, String> {
        let name = spec["image"].as_str().unwrap_or_default().trim();
        let under = |prefix: &str| match prefix.trim().trim_end_matches('/') {
            "" => Image::parse(name, default_prefix),
            prefix => format!("{prefix}/{name}").parse(),
        };
        let prefixes = spec["prefixes"].as_array().into_iter().flatten().filter_map(Value::as_str);
        Ok(match prefixes.map(under).collect::<Result<Vec<_>, _>>()? {
            images if !images.is_empty() => Scope::Only(images),
            _ if name.contains('/') => Scope::Only(vec![under("")?]),
            _ => Scope::Namesakes(under("")?),
        })
    }

    pub fn first(&self) -> Option<&Image> {
        match self {
            Scope::Only(images) => images.first(),
            Scope::Namesakes(image) => Some(image),
        }
    }

    pub fn covers(&self, image: &Image) -> bool {
        match self {
            Scope::Only(images) => images.iter().any(|it| it.repository() == image.repository()),
            Scope::Namesakes(it) => it.base_name() == image.base_name(),
        }
    }
}

pub enum AllowList {
    Any,
    Under(Vec<Prefix>),
}

impl AllowList {
    pub fn new(given: &[String], default_prefix: &Prefix) -> Result<AllowList, String> {
        let given = Vec::from_iter(given.iter().map(|text| text.trim()).filter(|text| !text.is_empty()));
        if given.is_empty() {
            Ok(AllowList::Under(vec![default_prefix.clone()]))
        } else if given.contains(&"*") {
            Ok(AllowList::Any)
        } else {
            given.into_iter().map(str::parse).collect::<Result<_, _>>().map(AllowList::Under)
        }
    }

    pub fn check(&self, image: &Image) -> Result<(), String> {
        match self {
            AllowList::Under(prefixes) if !prefixes.iter().any(|prefix| prefix.covers(image)) => {
                let allowed = Vec::from_iter(prefixes.iter().map(|prefix| prefix.0.as_str())).join(", ");
                Err(format!(
                    "{image} may not run: --allowed-image-prefix allows only {}",
                    clip(&allowed, 500)
                ))
            }
            _ => Ok(()),
        }
    }
}
