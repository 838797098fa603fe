//! `warmpod console`: leads a browser to the console. The browser gets a secret that opens only this port, only for
//! reading and only while the command runs, and never the user's token.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::header::{ACCEPT, AUTHORIZATION, CONNECTION, IF_NONE_MATCH, TRANSFER_ENCODING};
use http::{HeaderMap, StatusCode, Uri};
use rand::distr::{Alphanumeric, SampleString};
use reqwest::Url;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use warmpod_client::{Client, Error, Reason};
use warmpod_runtime::describe;

use crate::connect::Link;
use crate::output;

const REPLY_LIMIT: Duration = Duration::from_secs(30);

struct Relay {
    secret: String,
    client: Client,
    base: Url,
    http: reqwest::Client,
}

pub async fn console(link: &Link, port: u16) -> anyhow::Result<()> {
    // A wrong address or token is better told here than in the browser.
    link.client.status().await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.with_context(|| format!("cannot listen on 127.0.0.1:{port} (--port)"))?;
    let secret = Alphanumeric.sample_string(&mut rand::rng(), 32);
    let namespace =
        String::from_iter(url::form_urlencoded::byte_serialize(link.client.namespace().as_bytes()));
    let address = listener.local_addr()?;
    let (base, http) = link.caller().http(&link.config.url)?;
    output::print(&format!(
        "The console is at http://{address}/console/#token={secret}&namespace={namespace}"
    ))?;
    let relay = Arc::new(Relay { secret, client: link.client.clone(), base, http });
    let routes = axum::Router::new().fallback(axum::routing::get(answer)).with_state(relay);
    warmpod_listen::serve(listener, None, routes, CancellationToken::new()).await;
    Ok(())
}

async fn answer(State(relay): State<Arc<Relay>>, uri: Uri, headers: HeaderMap) -> Response {
    relay.fetch(&uri, &headers).await.unwrap_or_else(|error| {
        let status = StatusCode::from_u16(error.reason.http_status()).unwrap_or(StatusCode::BAD_GATEWAY);
        (status, Json(error.json())).into_response()
    })
}

impl Relay {
    async fn fetch(&self, uri: &Uri, headers: &HeaderMap) -> Result<Response, Error> {
        let mut url = self.base.clone();
        url.set_path(uri.path());
        url.set_query(uri.query());
        let mut request = self.http.get(url.clone()).timeout(REPLY_LIMIT);
        if !is_public(&url) {
            if !shows(headers, &self.secret) {
                return Err(
                    Reason::Unauthenticated.because("open the address that `warmpod console` printed")
                );
            }
            if let Some(token) = self.client.token() {
                request = request.bearer_auth(token.read()?);
            }
        }
        for name in [ACCEPT, IF_NONE_MATCH] {
            if let Some(value) = headers.get(&name) {
                request = request.header(name, value);
            }
        }
        let reply = request.send().await.map_err(|error| {
            Reason::Unreachable.because(format!("cannot reach warmpod: {}", describe(&error.without_url())))
        })?;
        let (status, mut headers) = (reply.status(), reply.headers().clone());
        for name in [CONNECTION, TRANSFER_ENCODING] {
            headers.remove(name);
        }
        Ok((status, headers, Body::from_stream(reply.bytes_stream())).into_response())
    }
}

/// The console's own files. It takes the URL that will be fetched, in which `..` has been resolved.
fn is_public(url: &Url) -> bool {
    matches!(url.path(), "/" | "/console" | "/favicon.ico") || url.path().starts_with("/console/")
}

/// Hashes are compared, so that the time taken says nothing of the secret.
fn shows(headers: &HeaderMap, secret: &str) -> bool {
    let shown = warmpod_auth::bearer(headers.get(AUTHORIZATION).map(|value| value.as_bytes()));
    shown.is_ok_and(|shown| Sha256::digest(shown) == Sha256::digest(secret))
}

#[cfg(test)]
mod tests {
    use warmpod_client::{Config, Token};

    use super::*;

    #[tokio::test]
    async fn only_the_secret_gets_the_users_token_added() {
        warmpod_runtime::install_crypto();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut config = Config::new(listener.local_addr().unwrap().to_string(), "default");
        config.token = Some(Token::Value("users".into()));
        let echo = async |headers: HeaderMap| format!("{:?}", headers.get(AUTHORIZATION));
        tokio::spawn(warmpod_listen::serve(
            listener,
            None,
            axum::Router::new().fallback(echo),
            Default::default(),
        ));
        let (base, http) = warmpod_agent_client::Caller::from(&config).http(&config.url).unwrap();
        let relay = Relay { secret: "right".into(), client: Client::new(config).unwrap(), base, http };

        for (path, shown, expected) in [
            ("/v1/status", "Bearer right", Some("Some(\"Bearer users\")")),
            ("/console/app.js", "Bearer right", Some("None")),
            ("/v1/status", "Bearer wrong", None),
            ("/v1/status", "", None),
            ("/console/../v1/status", "", None),
            ("/console/%2e%2e/v1/status", "", None),
        ] {
            let headers = HeaderMap::from_iter([(AUTHORIZATION, shown.parse().unwrap())]);
            match relay.fetch(&path.parse().unwrap(), &headers).await {
                Ok(reply) => {
                    let body = axum::body::to_bytes(reply.into_body(), 1000).await.unwrap();
                    assert_eq!(std::str::from_utf8(&body).ok(), expected, "{path}");
                }
                Err(error) => assert_eq!((error.reason, expected), (Reason::Unauthenticated, None), "{path}"),
            }
        }
    }
}
