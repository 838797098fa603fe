//! What the registries say about an image: its digest, its entry point and its tags.
//!
//! It makes the requests of the OCI distribution specification itself, because oci-client hides the headers and
//! the statuses that paging and retries need.

mod content;
mod failure;
mod session;
mod tags;

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use moka::sync::Cache;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tonic::{Code, Status};
use tracing::Instrument;
use warmpod_runtime::metrics::Counters;
use warmpod_runtime::{describe, telemetry};

#[cfg(test)]
pub use self::{content::entry_point, session::may_receive_password};

use self::failure::Failure;
use self::session::Session;
use self::tags::MOST_TAGS;
use crate::args::RegistryArgs;
use crate::credentials::{Credentials, read_authorities};
use crate::image::{Image, fingerprint};

const DEADLINE: Duration = Duration::from_secs(30);
const MOST_AT_ONCE: usize = 16;

pub static LOOKUPS: LazyLock<Counters> = LazyLock::new(|| {
    let results = ["answered", "not_found", "denied", "failed"];
    Counters::new("registry_lookups", "Questions to image registries", "result", &results)
});

/// What a pod needs to know of an image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// The index's, if the image has one, so that each node pulls its own architecture.
    pub digest: String,
    pub command: Vec<String>,
}

type Tags = Arc<Vec<String>>;

pub struct Registries {
    args: RegistryArgs,
    /// Each registry has its own turns, so that one which hangs holds up no other.
    clients: Cache<String, (reqwest::Client, Arc<Semaphore>)>,
    tags: Cache<String, (Instant, Tags)>,
    tags_hold: Duration,
}

impl Registries {
    pub fn new(args: RegistryArgs, tags_hold: Duration) -> Registries {
        let clients = Cache::builder().max_capacity(32).time_to_live(Duration::from_secs(600)).build();
        let weigh = |_: &String, (_, tags): &(Instant, Tags)| tags.len() as u32 + 100;
        let tags = Cache::builder().weigher(weigh).max_capacity(2 * MOST_TAGS as u64).build();
        Registries { args, clients, tags, tags_hold }
    }

    pub async fn function(&self, image: &Image) -> Result<Function, Status> {
        let (digest, config) = self.ask(image, content::read_config).await?;
        let command = content::entry_point(&config).ok_or_else(|| {
            Status::failed_precondition(format!("{image} has neither an Entrypoint nor a Cmd to run"))
        })?;
        Ok(Function { digest, command })
    }

    pub async fn digest(&self, image: &Image) -> Result<String, Status> {
        self.ask(image, content::read_digest).await
    }

    /// While the registry is away, its last answer stands.
    pub async fn tags(&self, image: &Image) -> Result<Tags, Status> {
        let known = self.tags.get(&image.repository());
        if let Some((_, tags)) = known.as_ref().filter(|(at, _)| at.elapsed() < self.tags_hold) {
            return Ok(tags.clone());
        }
        let tags = match (self.ask(image, tags::read).await, known) {
            (Err(error), Some((_, tags))) if error.code() == Code::Unavailable => tags,
            (answer, _) => Arc::new(answer?),
        };
        self.tags.insert(image.repository(), (Instant::now(), tags.clone()));
        Ok(tags)
    }

    async fn ask<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        image: &Image,
        question: impl FnOnce(Session) -> F,
    ) -> Result<T, Status> {
        let (session, turns) = self.session(image).map_err(Status::failed_precondition)?;
        let answer = async {
            let _turn = turns.acquire().await;
            question(session).await
        };
        let timed = async {
            let Failure { code, why, .. } = match tokio::time::timeout(DEADLINE, answer).await {
                Ok(Ok(answer)) => {
                    LOOKUPS.inc("answered");
                    return Ok(answer);
                }
                Ok(Err(failure)) => failure,
                Err(_) => Failure::away(format!("its registry did not answer within {DEADLINE:?}")),
            };
            LOOKUPS.inc(match code {
                Code::NotFound => "not_found",
                Code::PermissionDenied => "denied",
                _ => "failed",
            });
            telemetry::fail(&why);
            Err(Status::new(code, format!("cannot look up {image}: {why}")))
        };
        timed.instrument(tracing::info_span!("ask registry", %image, otel.kind = "client")).await
    }

    /// It reads the files each time, since Kubernetes replaces them in place.
    fn session(&self, image: &Image) -> Result<(Session, Arc<Semaphore>), String> {
        let login = Credentials::read(&self.args)?.and_then(|all| all.login(image));
        let authorities = read_authorities(&self.args)?.unwrap_or_default();
        let key = fingerprint(&format!("{} {authorities}", image.reference().registry()));
        let new = || connect(&authorities).map(|http| (http, Arc::new(Semaphore::new(MOST_AT_ONCE))));
        let (http, turns) = self
            .clients
            .try_get_with(key, new)
            .map_err(|error| format!("cannot set up TLS for registries: {}", describe(&*error)))?;
        Ok((Session::new(http, image, login, &self.args.plain_http_registry)?, turns))
    }
}

fn connect(authorities: &str) -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder()
        .tls_certs_merge(reqwest::Certificate::from_pem_bundle(authorities.as_bytes())?)
        .connect_timeout(Duration::from_secs(10))
        .user_agent(concat!("warmpod/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .build()
}
