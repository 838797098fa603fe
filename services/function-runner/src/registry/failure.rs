//! What a registry's refusal means to Porch. It quotes no URL and no token server, since either can hold a token.

use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use serde_json::Value;
use tonic::Code;
use warmpod_model::{clip, show_duration};
use warmpod_runtime::describe;

pub struct Failure {
    /// Only UNAVAILABLE is tried again.
    pub code: Code,
    pub why: String,
    /// How long the server wants to be left alone.
    pub pause: Duration,
}

impl Failure {
    fn new(code: Code, why: impl AsRef<str>) -> Failure {
        Failure { code, why: clip(why.as_ref(), 300), pause: Duration::ZERO }
    }

    pub fn away(why: impl AsRef<str>) -> Failure {
        Failure::new(Code::Unavailable, why)
    }

    pub fn unusable(why: impl AsRef<str>) -> Failure {
        Failure::new(Code::FailedPrecondition, why)
    }

    pub fn denied() -> Failure {
        let why = "its registry refused access; check the name, and the runner's registry credentials";
        Failure::new(Code::PermissionDenied, why)
    }

    pub fn of_registry(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Failure {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let [code, message] =
            ["code", "message"].map(|it| body["errors"][0][it].as_str().unwrap_or_default());
        let missing = || Failure::new(Code::NotFound, "its registry has no such image");
        match (status.as_u16(), code) {
            _ if is_passing(status) => Failure::busy("its registry", status, headers),
            (401 | 403, _) => Failure::denied(),
            (404, _) | (_, "MANIFEST_UNKNOWN" | "NAME_UNKNOWN" | "NOT_FOUND") => missing(),
            (_, "DENIED" | "UNAUTHORIZED") => Failure::denied(),
            (_, "TOOMANYREQUESTS") => Failure::busy("its registry", status, headers),
            _ => Failure::unusable(format!("its registry answered {status} {code} {message}")),
        }
    }

    pub fn of_token_server(status: StatusCode, headers: &HeaderMap) -> Failure {
        if is_passing(status) {
            Failure::busy("its registry's token server", status, headers)
        } else {
            Failure::denied()
        }
    }

    fn busy(who: &str, status: StatusCode, headers: &HeaderMap) -> Failure {
        let seconds = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        let Some(pause) = seconds.map(|seconds| Duration::from_secs(seconds.into())) else {
            return Failure::away(format!("{who} answered {status}"));
        };
        let why = format!("{who} answered {status}, and asks for a pause of {}", show_duration(pause));
        Failure { pause, ..Failure::away(why) }
    }
}

fn is_passing(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500..)
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Failure {
        Failure::away(describe(&error.without_url()))
    }
}
