//! The API keys, and what each may do. No message here quotes the file, since any part of it may be a key.

use std::collections::BTreeSet;
use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{Digest, SHA256, digest};
use serde::{Deserialize, Deserializer};
use warmpod_model::{Metadata, is_name};

pub const KEY_HEADER: &str = "x-api-key";
const KEY_LENGTH: std::ops::RangeInclusive<usize> = 16..=256;

/// What a key opens.
#[derive(Debug, PartialEq, Eq)]
pub struct Account {
    pub namespace: String,
    pub owner: String,
    /// `None`: every pool of the namespace.
    pub pools: Option<Vec<String>>,
}

/// It keeps digests, so that comparing takes the same time for a key of any length.
pub struct Keys(Vec<(Digest, Arc<Account>)>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(deserialize_with = "list")]
    keys: Vec<Entry>,
}

/// An unknown field is refused, or a misspelt `pools` would open every pool.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    key: Option<String>,
    namespace: Option<String>,
    owner: Option<String>,
    #[serde(default, deserialize_with = "present")]
    pools: Option<Vec<String>>,
}

/// A `keys:` whose last entry has been taken out is valid, or that key would stay in use.
fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(field: D) -> Result<Vec<T>, D::Error> {
    Ok(Option::deserialize(field)?.unwrap_or_default())
}

/// A `pools:` whose last entry has been taken out must not open every pool.
fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Vec<String>>, D::Error> {
    list(field).map(Some)
}

impl Account {
    pub fn may_use(&self, pool: &str) -> bool {
        self.pools.as_ref().is_none_or(|pools| pools.iter().any(|allowed| allowed == pool))
    }
}

impl Keys {
    /// `served` has the namespaces that a key may name, or none for any.
    pub fn parse(text: &str, served: &[String]) -> Result<Keys, String> {
        let file: File = serde_saphyr::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            let place = error.location().map(|at| format!("line {}: ", at.line())).unwrap_or_default();
            format!(
                "{place}it must be YAML with a list `keys`, whose fields are key, namespace, owner and pools"
            )
        })?;
        let mut keys = Keys(Vec::new());
        for (entry, number) in file.keys.into_iter().zip(1..) {
            let (key, account) =
                entry.check(served).map_err(|problem| format!("entry {number}: {problem}"))?;
            if keys.find(key.as_bytes()).is_some() {
                return Err(format!("entry {number}: an earlier entry has the same key"));
            }
            keys.0.push((digest(&SHA256, key.as_bytes()), Arc::new(account)));
        }
        Ok(keys)
    }

    pub fn find(&self, key: &[u8]) -> Option<Arc<Account>> {
        let given = digest(&SHA256, key.trim_ascii());
        let is_given = |known: &Digest| verify_slices_are_equal(known.as_ref(), given.as_ref()).is_ok();
        self.0
            .iter()
            .fold(None, |found, (known, account)| if is_given(known) { Some(account) } else { found })
            .cloned()
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn namespaces(&self) -> BTreeSet<String> {
        self.0.iter().map(|(_, account)| account.namespace.clone()).collect()
    }
}

impl Entry {
    fn check(self, served: &[String]) -> Result<(String, Account), String> {
        let required = |value: Option<String>, name| {
            let value = value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
            value.ok_or_else(|| format!("{name} is missing"))
        };
        let key = required(self.key, "key")?;
        let (namespace, owner) = (required(self.namespace, "namespace")?, required(self.owner, "owner")?);
        let pools = self.pools.map(|pools| Vec::from_iter(pools.iter().map(|pool| pool.trim().to_owned())));
        let as_label = Metadata { labels: [("owner".into(), owner.clone())].into(), ..Metadata::default() };
        let problem = if !KEY_LENGTH.contains(&key.len()) || !key.bytes().all(|byte| byte.is_ascii_graphic())
        {
            "key must have 16 to 256 ASCII characters and no space, such as e2b_ and 32 hex digits"
        } else if !is_name(&namespace) || namespace.len() > 63 {
            "namespace is not a namespace's name"
        } else if !served.is_empty() && !served.contains(&namespace) {
            "its namespace is not among those that are served (--namespace)"
        } else if as_label.check().is_err() {
            "owner must have at most 63 letters, digits, '-', '_' or '.', and start and end with a letter or digit"
        } else if pools.as_ref().is_some_and(Vec::is_empty) {
            "pools is empty; leave it out to allow every pool"
        } else if !pools.iter().flatten().all(|pool| is_name(pool)) {
            "pools has something that is not a pool's name"
        } else {
            return Ok((key, Account { namespace, owner, pools }));
        };
        Err(problem.into())
    }
}
