//! Serves the console's files from within the binary. They hold no data, so they need no token: the page calls the
//! lease API as any client does.

#[cfg(test)]
mod tests;

use axum::Router;
use axum::extract::Path;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use data_encoding::HEXLOWER;

#[derive(rust_embed::Embed)]
#[folder = "files"]
struct Files;

/// With Trusted Types and no policy, the browser refuses every call that would turn a string into markup or code.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";

const GUARDS: [(HeaderName, &str); 5] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (REFERRER_POLICY, "no-referrer"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    // A file keeps its name from one release to the next, so the browser must ask whether its copy is current.
    (CACHE_CONTROL, "no-cache"),
];

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let to_console = get(async || Redirect::temporary("/console/"));
    Router::new()
        .route("/", to_console.clone())
        .route("/console", to_console)
        .route("/console/", get(async |headers: HeaderMap| file("index.html", &headers)))
        .route(
            "/console/{*name}",
            get(async |Path(name): Path<String>, headers: HeaderMap| file(&name, &headers)),
        )
}

fn file(name: &str, request: &HeaderMap) -> Response {
    let Some((file, content_type)) = Files::get(name).zip(content_type(name)) else {
        return (StatusCode::NOT_FOUND, GUARDS, "The console has no such file. It is at /console/.\n")
            .into_response();
    };
    let tag = format!("\"{}\"", HEXLOWER.encode(&file.metadata.sha256_hash()[..16]));
    // The header may list several tags, and a proxy that compresses puts `W/` before each.
    let known = request.get(IF_NONE_MATCH).and_then(|tags| tags.to_str().ok()).unwrap_or_default();
    if known.contains(&tag) {
        return (StatusCode::NOT_MODIFIED, GUARDS, [(ETAG, tag)]).into_response();
    }
    (GUARDS, [(ETAG, tag.as_str()), (CONTENT_TYPE, content_type)], file.data).into_response()
}

fn content_type(name: &str) -> Option<&'static str> {
    match name.rsplit_once('.')?.1 {
        "html" => Some("text/html; charset=utf-8"),
        "css" => Some("text/css; charset=utf-8"),
        "js" => Some("text/javascript; charset=utf-8"),
        "svg" => Some("image/svg+xml"),
        _ => None,
    }
}
