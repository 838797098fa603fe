//! Who a caller is, and what it may do. Kubernetes decides both.

pub mod login;
mod memo;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use kube::api::PostParams;
use kube::{Api, Client};
use sha2::{Digest, Sha256};
use warmpod_api::{Error, Reason};
use warmpod_model::clip;
use warmpod_runtime::Service;
use warmpod_runtime::kubernetes::{self, call};

use self::login::Login;
use self::memo::{Answer, Memo};

const AUDIENCE: &str = "warmpod";
const TOKEN_LIMIT: usize = 16 * 1024;

#[derive(clap::ValueEnum, Clone, Copy)]
pub enum AuthMode {
    /// Logins or tokens with the audience `warmpod`, and RBAC on warmpools/leases
    Kubernetes,
    /// Anybody who can reach the port may do anything
    None,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Verb {
    /// Acquire, and act on one's own leases.
    Create,
    /// See all pools, pods, leases and events.
    List,
    /// Act on anybody's leases.
    Manage,
    /// Be told the agent token of anybody's lease.
    Connect,
}

/// Tokens are kept only as their hashes.
type TokenHash = [u8; 32];

#[derive(Clone)]
pub struct Caller {
    token: TokenHash,
    user: Arc<UserInfo>,
}

pub struct Auth(Option<Reviews>);

struct Reviews {
    client: Client,
    users: Memo<TokenHash, Arc<UserInfo>>,
    rights: Memo<(TokenHash, Verb, String, Option<String>), ()>,
}

impl AuthMode {
    pub fn knows_callers(self) -> bool {
        matches!(self, AuthMode::Kubernetes)
    }
}

impl Caller {
    pub fn name(&self) -> &str {
        self.user.username.as_deref().unwrap_or("anonymous")
    }
}

impl Auth {
    /// While the API server is away, its last answers hold for `max_staleness` more.
    pub async fn new(mode: AuthMode, max_staleness: Duration, service: &Service) -> anyhow::Result<Auth> {
        if let AuthMode::None = mode {
            tracing::warn!("--auth none: anybody who can reach the API may lease pods and end any lease");
            return Ok(Auth(None));
        }
        let client = kubernetes::connect(service).await?;
        Ok(Auth(Some(Reviews { client, users: Memo::new(max_staleness), rights: Memo::new(max_staleness) })))
    }

    /// From the value of an Authorization header.
    pub async fn identify(&self, authorization: Option<&[u8]>) -> Result<Caller, Error> {
        let Some(reviews) = &self.0 else {
            return Ok(Caller { token: TokenHash::default(), user: Arc::default() });
        };
        let token = bearer(authorization)?;
        let hash = Sha256::digest(token).into();
        let user = reviews.users.get(hash, || review_token(reviews.client.clone(), token.into())).await?;
        Ok(Caller { token: hash, user })
    }

    /// Without a pool, the right must hold for the whole namespace, and with an empty namespace for all of them.
    pub async fn require(
        &self,
        caller: &Caller,
        verb: Verb,
        namespace: &str,
        pool: Option<&str>,
    ) -> Result<(), Error> {
        let Some(reviews) = &self.0 else { return Ok(()) };
        let key = (caller.token, verb, namespace.to_owned(), pool.map(String::from));
        let review = || {
            review_access(
                reviews.client.clone(),
                caller.clone(),
                verb,
                namespace.into(),
                pool.map(String::from),
            )
        };
        reviews.rights.get(key, review).await
    }

    /// Returns the first of `verbs` that the caller has. A refusal names the first of all.
    pub async fn require_any(
        &self,
        caller: &Caller,
        verbs: &[Verb],
        namespace: &str,
        pool: Option<&str>,
    ) -> Result<Verb, Error> {
        let mut refusal = None;
        for verb in verbs {
            match self.require(caller, *verb, namespace, pool).await {
                Ok(()) => return Ok(*verb),
                Err(error) => refusal.get_or_insert(error),
            };
        }
        Err(refusal.expect("there is at least one verb"))
    }
}

/// The token in the value of an Authorization header.
pub fn bearer(authorization: Option<&[u8]>) -> Result<&str, Error> {
    let header = authorization.and_then(|value| std::str::from_utf8(value).ok()).unwrap_or_default();
    match header.trim().split_once(' ') {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") && token.len() <= TOKEN_LIMIT => Ok(token.trim()),
        _ => Err(Reason::Unauthenticated.because(format!(
            "no usable token: send `Authorization: Bearer TOKEN`, with one from `kubectl create token ACCOUNT --audience {AUDIENCE}`"
        ))),
    }
}

async fn review_login(client: Client, login: Login) -> Answer<Arc<UserInfo>> {
    let requests = Api::<CertificateSigningRequest>::all(client);
    let request = call(requests.get_opt(&login::request_name(&login.secret))).await?;
    Ok(login
        .user(request, SystemTime::now())
        .map(Arc::new)
        .map_err(|why| Reason::Unauthenticated.because(why)))
}

async fn review_token(client: Client, token: String) -> Answer<Arc<UserInfo>> {
    if let Some(login) = Login::parse(&token) {
        return review_login(client, login).await;
    }
    let spec = TokenReviewSpec { token: Some(token), audiences: Some(vec![AUDIENCE.into()]) };
    let review = TokenReview { spec, ..TokenReview::default() };
    let status =
        call(Api::all(client).create(&PostParams::default(), &review)).await?.status.unwrap_or_default();
    // An authenticator that knows nothing of audiences passes any token, and names none.
    let ours = status.audiences.iter().flatten().any(|audience| audience == AUDIENCE);
    Ok(
        match status.user.filter(|user| status.authenticated == Some(true) && ours && user.username.is_some())
        {
            Some(user) => Ok(Arc::new(user)),
            None => {
                let why = status.error.map(|error| format!(": {}", clip(&error, 300))).unwrap_or_default();
                Err(Reason::Unauthenticated.because(format!(
                    "Kubernetes does not accept the token for the audience {AUDIENCE}{why}"
                )))
            }
        },
    )
}

async fn review_access(
    client: Client,
    caller: Caller,
    verb: Verb,
    namespace: String,
    pool: Option<String>,
) -> Answer<()> {
    let verb = match verb {
        Verb::Create => "create",
        Verb::List => "list",
        Verb::Manage => "manage",
        Verb::Connect => "connect",
    };
    let scope = pool.as_ref().map(|pool| format!(" for pool {pool}")).unwrap_or_default();
    let place = if namespace.is_empty() { "all namespaces".into() } else { format!("namespace {namespace}") };
    let refusal = format!("{} lacks the verb `{verb}` on warmpools/leases{scope} in {place}", caller.name());
    let UserInfo { username: user, uid, groups, extra } = UserInfo::clone(&caller.user);
    let resource_attributes = Some(ResourceAttributes {
        group: Some("warmpod.dev".into()),
        resource: Some("warmpools".into()),
        subresource: Some("leases".into()),
        verb: Some(verb.into()),
        namespace: Some(namespace),
        name: pool,
        ..ResourceAttributes::default()
    });
    let spec =
        SubjectAccessReviewSpec { user, uid, groups, extra, resource_attributes, ..Default::default() };
    let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let status = call(Api::all(client).create(&PostParams::default(), &review)).await?.status;
    Ok(if status.is_some_and(|status| status.allowed) {
        Ok(())
    } else {
        Err(Reason::Forbidden.because(refusal))
    })
}
