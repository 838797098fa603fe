//! Which sandboxes a list has, and in what order.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use url::form_urlencoded;
use warmpod_model::clip;

use crate::error::Error;
use crate::sandbox::Sandbox;

const USUAL_PAGE: usize = 100;
const LARGEST_PAGE: usize = 1000;

/// A start in milliseconds, and a lease's ID. A page begins after one, so a sandbox that ends shifts nothing.
type Position = (u128, String);

#[derive(Debug, Default, PartialEq)]
pub struct Listing {
    pub metadata: Vec<(String, String)>,
    pub template: Option<String>,
    only_paused: bool,
    started_after: Duration,
    oldest_first: bool,
    limit: Option<usize>,
    after: Option<Position>,
}

fn position(sandbox: Sandbox) -> Position {
    (sandbox.started().as_millis(), sandbox.lease().id.clone())
}

impl Listing {
    /// An unknown filter is refused: its caller may go on to kill whatever is listed.
    pub fn parse(query: &str) -> Result<Listing, Error> {
        let (mut listing, mut states) = (Listing::default(), Vec::new());
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            let invalid =
                |must: &str| Error::invalid(format!("{name} must be {must}, not {:?}", clip(&value, 80)));
            let word = value.trim().to_ascii_lowercase();
            match &*name {
                "metadata" => listing.metadata.extend(metadata_filter(&value)),
                "template" => listing.template = Some(word),
                "state" if word.split(',').all(|state| matches!(state.trim(), "running" | "paused")) => {
                    states.push(word);
                }
                "state" => return Err(invalid("running, paused or both")),
                "order" if word == "asc" || word == "desc" => listing.oldest_first = word == "asc",
                "order" => return Err(invalid("asc or desc")),
                "limit" => {
                    let limit = word.parse().ok().filter(|limit| *limit > 0);
                    listing.limit = Some(limit.ok_or_else(|| invalid("a number above 0"))?);
                }
                "startedAfter" => {
                    listing.started_after = time(&value).ok_or_else(|| invalid("an RFC 3339 time"))?
                }
                "nextToken" => {
                    let after =
                        word.split_once('_').and_then(|(start, id)| Some((start.parse().ok()?, id.into())));
                    listing.after = Some(after.ok_or_else(|| invalid("the X-Next-Token of a page"))?);
                }
                _ => return Err(Error::unsupported(format!("listing by {:?}", clip(&name, 80)))),
            }
        }
        listing.only_paused = !states.is_empty() && !states.iter().any(|states| states.contains("running"));
        Ok(listing)
    }

    /// One page, and the token of the next if there is one.
    pub fn page<'a>(&self, all: impl Iterator<Item = Sandbox<'a>>) -> (Vec<Sandbox<'a>>, Option<String>) {
        let mut page = Vec::from_iter(all.filter(|sandbox| self.admits(*sandbox)));
        page.sort_by_cached_key(|sandbox| position(*sandbox));
        if !self.oldest_first {
            page.reverse();
        }
        let limit = self.limit.unwrap_or(USUAL_PAGE).min(LARGEST_PAGE);
        let next = (page.len() > limit).then(|| position(page[limit - 1]));
        page.truncate(limit);
        (page, next.map(|(start, id)| format!("{start}_{id}")))
    }

    fn admits(&self, sandbox: Sandbox) -> bool {
        let is_after = |after: &Position| {
            if self.oldest_first { position(sandbox) > *after } else { position(sandbox) < *after }
        };
        let has_metadata = || {
            let metadata = sandbox.metadata();
            self.metadata.iter().all(|(key, value)| metadata.get(key) == Some(value))
        };
        !self.only_paused
            && sandbox.started() >= self.started_after
            && self.template.as_ref().is_none_or(|template| *template == sandbox.lease().pool)
            && self.after.as_ref().is_none_or(is_after)
            && (self.metadata.is_empty() || has_metadata())
    }
}

/// The SDKs percent-encode each key and value, make a form of those, and put the form in the query.
fn metadata_filter(form: &str) -> impl Iterator<Item = (String, String)> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    form_urlencoded::parse(form.as_bytes()).map(move |(key, value)| (decode(&key), decode(&value)))
}

/// A time before 1970 is taken as the epoch.
fn time(text: &str) -> Option<Duration> {
    // An unescaped plus arrives as a space.
    let text = serde_json::Value::from(text.trim().replace(' ', "+"));
    let time: pbjson_types::Timestamp = serde_json::from_value(text).ok()?;
    Some(warmpod_client::since_epoch(Some(time)))
}
