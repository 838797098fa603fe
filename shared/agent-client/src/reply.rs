//! Reading a reply that is not a stream, within a limit.

use reqwest::{Response, StatusCode};
use serde::de::DeserializeOwned;

use crate::Error;

/// Room for a folder of 100,000 files.
const REPLY_LIMIT: usize = 64 << 20;
const REFUSAL_LIMIT: usize = 64 << 10;

pub async fn accepted(response: Response) -> Result<Response, Error> {
    let status = response.status();
    if status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS {
        return Ok(response);
    }
    let body = body(response, REFUSAL_LIMIT).await.unwrap_or_default();
    let body = serde_json::from_slice(&body).unwrap_or_default();
    Err(Error::of_gateway(&body).unwrap_or_else(|| Error::refusal(status.as_u16(), &body)))
}

pub async fn json<T: DeserializeOwned>(response: Response) -> Result<T, Error> {
    serde_json::from_slice(&body(response, REPLY_LIMIT).await?).map_err(Error::malformed)
}

async fn body(mut response: Response, limit: usize) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(Error::broken)? {
        if body.len() + chunk.len() > limit {
            return Err(Error::malformed(format!("it is over the limit of {limit} bytes")));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
