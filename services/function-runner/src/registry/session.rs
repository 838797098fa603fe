//! The requests of one look-up in one repository. Each is repeated if it may yet succeed, and logs in when asked to.

use std::time::Duration;

use futures::TryStreamExt;
use http::header::{ACCEPT, AUTHORIZATION, LOCATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use http_auth::{ChallengeParser, ChallengeRef};
use reqwest::{RequestBuilder, Response, Url};
use serde_json::Value;
use tonic::Code;

use super::failure::Failure;
use crate::credentials::Login;
use crate::image::Image;

const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
/// A server that wants a longer pause is not asked again in this look-up.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const MOST_REDIRECTS: usize = 10;
/// On the body of a refusal, or of a token.
const SHORT_BODY: usize = 256 << 10;

pub struct Session {
    http: reqwest::Client,
    pub image: Image,
    /// `https://HOST/v2/REPOSITORY/`
    base: Url,
    login: Option<Login>,
    plain_hosts: Vec<String>,
    authorization: Option<HeaderValue>,
}

pub struct Query<'a> {
    pub method: Method,
    pub url: Url,
    pub accept: &'a str,
    /// On the reply's body.
    pub limit: usize,
}

pub struct Reply {
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Challenged {
    Repository,
    /// Its scope, if it names one, is only an example.
    Root,
}

impl Session {
    pub fn new(
        http: reqwest::Client,
        image: &Image,
        login: Option<Login>,
        plain_hosts: &[String],
    ) -> Result<Session, String> {
        let plain_hosts = Vec::from_iter(plain_hosts.iter().map(|host| host.trim().to_lowercase()));
        let (host, repository) = (image.reference().resolve_registry(), image.reference().repository());
        let scheme = if plain_hosts.iter().any(|plain| plain == host) { "http" } else { "https" };
        let base = Url::parse(&format!("{scheme}://{host}/v2/{repository}/"))
            .map_err(|error| format!("{host} is not a registry's address: {error}"))?;
        Ok(Session { http, image: image.clone(), base, login, plain_hosts, authorization: None })
    }

    /// Of something in the repository, such as `["tags", "list"]`.
    pub fn url(&self, path: [&str; 2]) -> Url {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
        url
    }

    /// Porch never repeats a call, so one lost connection must not fail it.
    pub async fn fetch(&mut self, query: Query<'_>) -> Result<Reply, Failure> {
        for pause in PAUSES {
            match self.attempt(&query).await {
                Err(failure) if failure.code == Code::Unavailable && failure.pause <= LONGEST_PAUSE => {
                    tokio::time::sleep(pause.max(failure.pause)).await;
                }
                outcome => return outcome,
            }
        }
        self.attempt(&query).await
    }

    async fn attempt(&mut self, query: &Query<'_>) -> Result<Reply, Failure> {
        let mut response = self.send(query).await?;
        if let Some(authorization) = self.answer_refusal(&response).await? {
            self.authorization = Some(authorization);
            response = self.send(query).await?;
        }
        let (status, headers) = (response.status(), response.headers().clone());
        if status != StatusCode::OK {
            let body = read_body(response, SHORT_BODY).await.unwrap_or_default();
            return Err(Failure::of_registry(status, &headers, &body));
        }
        Ok(Reply { headers, body: read_body(response, query.limit).await? })
    }

    async fn send(&self, query: &Query<'_>) -> reqwest::Result<Response> {
        let mut request = self.http.request(query.method.clone(), query.url.clone());
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        self.follow(request.header(ACCEPT, query.accept)).await
    }

    /// Follows redirects, without the login from the first that leaves its server. reqwest would put that back at
    /// the next one.
    async fn follow(&self, request: RequestBuilder) -> reqwest::Result<Response> {
        let mut request = request.build()?;
        for _ in 0..MOST_REDIRECTS {
            let response = self.http.execute(request.try_clone().expect("it has no body")).await?;
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            let Some(target) = location.and_then(|it| response.url().join(it.to_str().ok()?).ok()) else {
                return Ok(response);
            };
            if target.origin() != request.url().origin() {
                request.headers_mut().remove(AUTHORIZATION);
            }
            *request.url_mut() = target;
        }
        self.http.execute(request).await
    }

    /// `None` if the response is not one that a login would change.
    async fn answer_refusal(&self, response: &Response) -> Result<Option<HeaderValue>, Failure> {
        // The place that a redirect leads to has no claim on the registry's password.
        let is_challenge = |it: &Response| {
            it.status() == StatusCode::UNAUTHORIZED && it.url().origin() == self.base.origin()
        };
        if is_challenge(response) {
            return self.log_in(response.headers(), Challenged::Repository).await.map(Some);
        }
        // Some registries hide a private repository from strangers, and say only at their root how to log in.
        let may_be_hidden = matches!(response.status(), StatusCode::FORBIDDEN | StatusCode::NOT_FOUND);
        if may_be_hidden && self.login.is_some() && self.authorization.is_none() {
            let root = self.follow(self.http.get(self.base.join("/v2/").expect("that is a path"))).await?;
            if is_challenge(&root) {
                return self.log_in(root.headers(), Challenged::Root).await.map(Some);
            }
        }
        Ok(None)
    }

    async fn log_in(&self, refusal: &HeaderMap, at: Challenged) -> Result<HeaderValue, Failure> {
        let texts = refusal.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let challenges =
            Vec::from_iter(texts.flat_map(|text| ChallengeParser::new(text).map_while(Result::ok)));
        let text = match challenges.iter().find(|it| it.scheme.eq_ignore_ascii_case("bearer")) {
            Some(challenge) => format!("Bearer {}", self.token(challenge, at).await?),
            None => self.login.as_ref().ok_or_else(Failure::denied)?.basic(),
        };
        let mut value = HeaderValue::try_from(text).map_err(|_| unusable_token())?;
        value.set_sensitive(true);
        Ok(value)
    }

    async fn token(&self, challenge: &ChallengeRef<'_>, at: Challenged) -> Result<String, Failure> {
        let parameter = |name: &str| {
            let found = challenge.params.iter().find(|(it, _)| it.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped()).filter(|value| !value.is_empty())
        };
        let realm = parameter("realm").and_then(|realm| Url::parse(&realm).ok());
        let realm = realm.ok_or_else(|| Failure::unusable("its registry names no token server"))?;
        let own_scope = || format!("repository:{}:pull", self.image.reference().repository());
        let scopes = parameter("scope").filter(|_| at == Challenged::Repository).unwrap_or_else(own_scope);
        let service = parameter("service");
        let mut wanted = Vec::from_iter(service.as_deref().map(|service| ("service", service)));
        wanted.extend(scopes.split_whitespace().map(|scope| ("scope", scope)));

        let mut request = self.http.get(realm.clone()).query(&wanted);
        if let Some(Login { user, password }) = &self.login {
            if !may_receive_password(&realm, &self.base, &self.plain_hosts) {
                let why = "has no TLS, so it gets a password only if --plain-http-registry names it";
                return Err(Failure::unusable(format!("its token server, {}, {why}", address(&realm))));
            }
            request = request.basic_auth(user, Some(password));
        }
        let response = self.follow(request).await?;
        if !response.status().is_success() {
            return Err(Failure::of_token_server(response.status(), response.headers()));
        }
        let body: Value = serde_json::from_slice(&read_body(response, SHORT_BODY).await?).unwrap_or_default();
        let mut tokens = ["token", "access_token"].into_iter().filter_map(|field| body[field].as_str());
        tokens.find(|token| !token.is_empty()).map(String::from).ok_or_else(unusable_token)
    }
}

fn unusable_token() -> Failure {
    Failure::away("its registry sent a token that cannot be used")
}

/// A registry with TLS must not have its password sent in the clear, unless the user has said so.
pub fn may_receive_password(token_server: &Url, registry: &Url, plain_hosts: &[String]) -> bool {
    token_server.scheme() == "https"
        || registry.scheme() == "http"
        || plain_hosts.contains(&address(token_server))
}

/// As --plain-http-registry spells it.
fn address(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    url.port().map_or_else(|| host.into(), |port| format!("{host}:{port}"))
}

async fn read_body(response: Response, limit: usize) -> Result<Vec<u8>, Failure> {
    let (mut chunks, mut body) = (std::pin::pin!(response.bytes_stream()), Vec::new());
    while let Some(chunk) = chunks.try_next().await? {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            return Err(Failure::unusable(format!("its registry sent a reply of over {limit} bytes")));
        }
    }
    Ok(body)
}
