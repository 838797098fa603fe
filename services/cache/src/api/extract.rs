//! Reads an HTTP request's path, query and body, with the API's own errors.

use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use futures::TryStreamExt;
use http::request::Parts;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use warmpod_api::{Error, Reason, v1};
use warmpod_model::{clip, parse_duration};

use super::check::{REQUEST_LIMIT, invalid};
use super::http_error::Refusal;

const BODY_DEADLINE: Duration = Duration::from_secs(10);

/// The names in the path. Those that the route lacks are empty.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Target {
    pub namespace: String,
    pub pool: String,
    pub pod: String,
    pub id: String,
}

/// A call's fields, from its JSON body or else its query. `curl -d` works: the content type is not checked.
pub struct Input<T>(pub T);

/// A duration as people write it, or a number of seconds.
pub struct Span(Duration);

impl<S: Send + Sync> FromRequestParts<S> for Target {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Target, Refusal> {
        Ok(Path::from_request_parts(parts, state).await.map_err(|error| invalid(error.body_text()))?.0)
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Input<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Input<T>, Refusal> {
        let (parts, body) = request.into_parts();
        let body = tokio::time::timeout(BODY_DEADLINE, read(body)).await;
        let body =
            body.map_err(|_| invalid(format!("the body did not arrive within {BODY_DEADLINE:?}")))??;
        let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body).trim_ascii();
        let fields = match (json, parts.uri.query().unwrap_or_default()) {
            (b"" | b"null", _) => {
                Query::try_from_uri(&parts.uri).map(|query| query.0).map_err(|error| error.body_text())
            }
            (_, "") => parse(json).map_err(|error| format!("the body is not valid: {error}")),
            _ => Err("give the fields in the body or in the query, not in both".into()),
        };
        Ok(Input(fields.map_err(|problem| invalid(clip(&problem, 300)))?))
    }
}

async fn read(body: axum::body::Body) -> Result<Vec<u8>, Error> {
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) =
        chunks.try_next().await.map_err(|error| invalid(format!("cannot read the body: {error}")))?
    {
        if bytes.len() + chunk.len() > REQUEST_LIMIT {
            return Err(Reason::RequestTooLarge
                .because(format!("the body is over the limit of {REQUEST_LIMIT} bytes")));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    if !json.starts_with(b"{") {
        return Err("it must be a JSON object, in UTF-8".into());
    }
    let mut reader = serde_json::Deserializer::from_slice(json);
    let fields = serde_path_to_error::deserialize(&mut reader).map_err(|error| error.to_string())?;
    reader.end().map_err(|error| error.to_string())?;
    Ok(fields)
}

/// Takes either alphabet of base64, padded or not, and across lines. No error quotes the payload.
pub fn payload(json: Option<Box<RawValue>>, base64: Option<Value>) -> Result<Vec<u8>, Error> {
    let standard = |letter: u8| match letter {
        b'-' => Some(b'+'),
        b'_' => Some(b'/'),
        b'=' | b'\r' | b'\n' => None,
        other => Some(other),
    };
    match (json, base64) {
        (json, None) => Ok(json.map(|json| json.get().into()).unwrap_or_default()),
        (None, Some(text)) => (text.as_str())
            .and_then(|text| STANDARD_NO_PAD.decode(Vec::from_iter(text.bytes().filter_map(standard))).ok())
            .ok_or_else(|| invalid("payloadBase64 must be a string in base64")),
        _ => Err(invalid("give payload or payloadBase64, not both")),
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Span, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            other => other.to_string(),
        };
        parse_duration(&text).map(Span).map_err(D::Error::custom)
    }
}

/// By its name, in any case.
pub fn priority(name: Option<String>) -> Result<i32, Error> {
    let name = name.unwrap_or_default().trim().to_ascii_uppercase();
    let priority =
        if name.is_empty() { Some(v1::Priority::Normal) } else { v1::Priority::from_str_name(&name) };
    priority.map(Into::into).ok_or_else(|| invalid("priority must be NORMAL or LOW"))
}

impl From<Span> for pbjson_types::Duration {
    fn from(Span(span): Span) -> pbjson_types::Duration {
        pbjson_types::Duration {
            seconds: span.as_secs().try_into().unwrap_or(i64::MAX),
            nanos: span.subsec_nanos() as i32,
        }
    }
}
