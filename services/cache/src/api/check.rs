//! The limits on a request's fields.

use std::sync::Arc;
use std::time::Duration;

use warmpod_api::{BATCH_LIMIT, Error, PAYLOAD_LIMIT, Reason, v1};
use warmpod_model::request::{Priority, Size};
use warmpod_model::selector::Selector;
use warmpod_model::usage::{LONGEST_WINDOW, SHORTEST_WINDOW};
use warmpod_model::{Metadata, PodStatus, clip, is_name};

use crate::errors::pool_not_found;

pub const REQUEST_LIMIT: usize = 256 * 1024;
/// Each lease of a reply has them all, and a gRPC client takes 4 MiB unless it is told otherwise.
const BATCH_METADATA_LIMIT: usize = 2 * 1024 * 1024;
const KEY_LIMIT: usize = 256;
const TEXT_LIMIT: usize = 2048;
const DEFAULT_WAIT: Duration = Duration::from_secs(30);
const WAIT: (u64, u64, &str) = (0, 3600, "from 0s to 1h");
const TTL: (u64, u64, &str) = (1, 365 * 86_400, "from 1s to 365d");
const WINDOW: (u64, u64, &str) = (SHORTEST_WINDOW.as_secs(), LONGEST_WINDOW.as_secs(), "from 1m to 7d");
const DEFAULT_PAGE: usize = 100;
const LARGEST_PAGE: usize = 1000;

pub fn invalid(message: impl Into<String>) -> Error {
    Reason::InvalidArgument.because(message)
}

pub fn namespace(name: &str) -> Result<(), Error> {
    match name {
        "" => Err(invalid("namespace is required")),
        _ if is_name(name) && name.len() <= 63 => Ok(()),
        _ => Err(invalid(format!("{:?} is not a namespace's name", clip(name, 80)))),
    }
}

/// `None` for the empty name. A name that no pool can have is not found, like any other misspelling.
pub fn pool<'a>(namespace: &str, name: &'a str) -> Result<Option<&'a str>, Error> {
    match name {
        "" => Ok(None),
        _ if is_name(name) => Ok(Some(name)),
        _ => Err(pool_not_found(namespace, name)),
    }
}

pub fn key(key: &str) -> Result<Option<&str>, Error> {
    if key.len() > KEY_LIMIT {
        Err(invalid(format!("key has {} bytes, and the limit is {KEY_LIMIT}", key.len())))
    } else if key.contains(char::is_control) {
        Err(invalid("key must not contain control characters"))
    } else {
        Ok(Some(key).filter(|key| !key.is_empty()))
    }
}

/// A filter's text, without the space around it. `None` if that leaves nothing.
pub fn text<'a>(field: &str, text: &'a str) -> Result<Option<&'a str>, Error> {
    let text = text.trim();
    if text.len() > TEXT_LIMIT {
        Err(invalid(format!("{field} has {} bytes, and the limit is {TEXT_LIMIT}", text.len())))
    } else if text.contains(char::is_control) {
        Err(invalid(format!("{field} must not contain control characters")))
    } else {
        Ok(Some(text).filter(|text| !text.is_empty()))
    }
}

pub fn selector(text: &str) -> Result<Selector, Error> {
    Selector::parse(text).map_err(|problem| invalid(format!("labelSelector is not valid: {problem}")))
}

pub fn pod_status(word: &str) -> Result<Option<PodStatus>, Error> {
    let status = text("state", word)?.map(PodStatus::parse).transpose();
    status.map_err(|problem| invalid(format!("state is not valid: {problem}")))
}

pub fn payload(payload: Vec<u8>) -> Result<Arc<[u8]>, Error> {
    match payload.len() {
        0..=PAYLOAD_LIMIT => Ok(payload.into()),
        size => Err(Reason::RequestTooLarge
            .because(format!("payload has {size} bytes, and the limit is {PAYLOAD_LIMIT}"))),
    }
}

pub fn priority(number: i32) -> Result<Priority, Error> {
    match v1::Priority::try_from(number) {
        Ok(v1::Priority::Normal) => Ok(Priority::Normal),
        Ok(v1::Priority::Low) => Ok(Priority::Low),
        Err(_) => Err(invalid("priority must be NORMAL or LOW")),
    }
}

pub fn size(count: u32, min: Option<u32>) -> Result<Size, Error> {
    let (count, min) = (count as usize, min.unwrap_or(count) as usize);
    if !(1..=BATCH_LIMIT).contains(&count) {
        Err(invalid(format!("count must be from 1 to {BATCH_LIMIT}")))
    } else if !(1..=count).contains(&min) {
        Err(invalid(format!("min must be from 1 to count, which is {count}")))
    } else {
        Ok(Size { count, min })
    }
}

/// For each of `count` leases.
pub fn metadata(metadata: &Metadata, count: usize) -> Result<(), Error> {
    metadata.check().map_err(invalid)?;
    let entries = metadata.labels.iter().chain(&metadata.annotations);
    match count * entries.map(|(key, value)| key.len() + value.len()).sum::<usize>() {
        0..=BATCH_METADATA_LIMIT => Ok(()),
        size => Err(Reason::RequestTooLarge.because(format!(
            "the labels and annotations of {count} leases have {size} bytes, and the limit is {BATCH_METADATA_LIMIT}"
        ))),
    }
}

pub fn ids(ids: &[String]) -> Result<(), Error> {
    match ids.len() {
        0..=BATCH_LIMIT => Ok(()),
        count => Err(invalid(format!("there are {count} ids, and the limit is {BATCH_LIMIT}"))),
    }
}

pub fn wait(wait: Option<pbjson_types::Duration>) -> Result<Duration, Error> {
    Ok(duration("wait", wait, WAIT)?.unwrap_or(DEFAULT_WAIT))
}

pub fn ttl(ttl: Option<pbjson_types::Duration>) -> Result<Option<Duration>, Error> {
    duration("ttl", ttl, TTL)
}

pub fn window(window: Option<pbjson_types::Duration>) -> Result<Option<Duration>, Error> {
    duration("window", window, WINDOW)
}

fn duration(
    field: &str,
    value: Option<pbjson_types::Duration>,
    (least, most, range): (u64, u64, &str),
) -> Result<Option<Duration>, Error> {
    let Some(value) = value else { return Ok(None) };
    let parts = u64::try_from(value.seconds).ok().zip(u32::try_from(value.nanos).ok());
    match parts.map(|(seconds, nanos)| Duration::new(seconds, nanos)) {
        Some(span) if (Duration::from_secs(least)..=Duration::from_secs(most)).contains(&span) => {
            Ok(Some(span))
        }
        _ => Err(invalid(format!("{field} must be {range}"))),
    }
}

pub fn page_size(size: u32) -> usize {
    if size == 0 { DEFAULT_PAGE } else { LARGEST_PAGE.min(size as usize) }
}

pub fn bad_page_token() -> Error {
    invalid("pageToken is not one that this list gave out")
}
