//! A registry on loopback whose every reply a test decides.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use parking_lot::Mutex;
use tokio::net::TcpListener;

use super::args;
use crate::image::Image;
use crate::registry::Registries;

#[derive(Clone, Debug)]
pub struct Asked {
    pub method: String,
    pub host: String,
    /// The path and the query.
    pub target: String,
    pub authorization: String,
    /// How often it was asked for this target before.
    pub repeats: usize,
}

impl Asked {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }
}

pub struct StandIn {
    pub host: String,
    asked: Arc<Mutex<Vec<Asked>>>,
}

impl StandIn {
    pub async fn start(answer: impl Fn(&Asked) -> Response + Send + Sync + 'static) -> StandIn {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stand_in = StandIn { host: listener.local_addr().unwrap().to_string(), asked: Arc::default() };
        let (log, answer) = (stand_in.asked.clone(), Arc::new(answer));
        let routes = Router::new().fallback(move |head: http::request::Parts| {
            let header = |name| head.headers.get(name).map_or("", |value| value.to_str().unwrap()).to_owned();
            let (method, target) = (head.method.to_string(), head.uri.to_string());
            let repeats = log.lock().iter().filter(|earlier| earlier.target == target).count();
            let asked = Asked {
                method,
                host: header("host"),
                target,
                authorization: header("authorization"),
                repeats,
            };
            log.lock().push(asked.clone());
            std::future::ready(answer(&asked))
        });
        tokio::spawn(async move { axum::serve(listener, routes).await });
        stand_in
    }

    /// One that admits only the token `t`, and has its token server at `/token`.
    pub async fn guarded(
        token_server: impl Fn(&Asked) -> Response + Send + Sync + 'static,
        answer: impl Fn(&Asked) -> Response + Send + Sync + 'static,
    ) -> StandIn {
        StandIn::start(move |asked| match asked.authorization.as_str() {
            _ if asked.path() == "/token" => token_server(asked),
            "Bearer t" => answer(asked),
            _ => challenge(&format!(r#"Bearer realm="http://{}/token",service="a,b""#, asked.host)),
        })
        .await
    }

    pub fn asked(&self, path: &str) -> Vec<Asked> {
        self.asked.lock().iter().filter(|asked| asked.path().starts_with(path)).cloned().collect()
    }

    pub fn image(&self, name: &str) -> Image {
        format!("{}/{name}", self.host).parse().unwrap()
    }

    /// It holds no list of tags for any time.
    pub fn client(&self, flags: &str) -> Registries {
        let args = args(&format!("--plain-http-registry={} {flags}", self.host)).unwrap();
        Registries::new(args.registries, Duration::ZERO)
    }
}

pub fn reply(status: u16, headers: &[(&'static str, &str)], body: impl ToString) -> Response {
    let mut response = (StatusCode::from_u16(status).unwrap(), body.to_string()).into_response();
    for (name, value) in headers {
        response.headers_mut().append(*name, value.parse().unwrap());
    }
    response
}

pub fn challenge(text: &str) -> Response {
    reply(401, &[("www-authenticate", text)], "")
}

pub fn token(_: &Asked) -> Response {
    reply(200, &[], r#"{"token": "t"}"#)
}

pub fn page(tags: &[&str], link: Option<&str>) -> Response {
    reply(200, link.map(|link| ("link", link)).as_slice(), serde_json::json!({"name": "f", "tags": tags}))
}
