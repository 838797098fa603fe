//! What the registries say about an image: its digest, its entry point and its tags.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use moka::sync::Cache;
use oci_client::client::{
    Certificate, CertificateEncoding, ClientConfig, ClientProtocol, current_platform_resolver,
};
use oci_client::errors::{OciDistributionError as OciError, OciErrorCode};
use oci_client::manifest::ImageIndexEntry;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, RegistryOperation};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Semaphore;
use tonic::{Code, Status};
use tracing::Instrument;
use warmpod_model::clip;
use warmpod_runtime::metrics::Counters;
use warmpod_runtime::{describe, telemetry};

use crate::args::RegistryArgs;
use crate::credentials::{Credentials, read_authorities};
use crate::image::{Image, fingerprint};

const DEADLINE: Duration = Duration::from_secs(30);
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
const MOST_AT_ONCE: usize = 16;
const CONFIG_LIMIT: usize = 4 << 20;
const TAGS_PER_PAGE: usize = 1000;
const MOST_TAGS: usize = 100_000;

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
    turns: Semaphore,
    /// A client keeps its first login, so there is one for each.
    clients: Cache<String, Client>,
    tags: Cache<String, (Instant, Tags)>,
    tags_hold: Duration,
}

impl Registries {
    pub fn new(args: RegistryArgs, tags_hold: Duration) -> Registries {
        let clients = Cache::builder().max_capacity(32).time_to_live(Duration::from_secs(600)).build();
        let weigh = |_: &String, (_, tags): &(Instant, Tags)| tags.len() as u32 + 100;
        let tags = Cache::builder().weigher(weigh).max_capacity(2 * MOST_TAGS as u64).build();
        Registries { args, turns: Semaphore::new(MOST_AT_ONCE), clients, tags, tags_hold }
    }

    pub async fn function(&self, image: &Image) -> Result<Function, Status> {
        let (digest, config) = self.ask(image, |client, login| read_config(client, login, image)).await?;
        let command = entry_point(&config).ok_or_else(|| {
            Status::failed_precondition(format!("{image} has neither an Entrypoint nor a Cmd to run"))
        })?;
        Ok(Function { digest, command })
    }

    /// Registries do not count this against a limit on pulls.
    pub async fn digest(&self, image: &Image) -> Result<String, Status> {
        let ask = |client: Client, login| async move {
            client.fetch_manifest_digest(image.reference(), &login).await
        };
        self.ask(image, ask).await
    }

    /// While the registry is away, its last answer stands.
    pub async fn tags(&self, image: &Image) -> Result<Tags, Status> {
        let known = self.tags.get(&image.repository());
        if let Some((_, tags)) = known.as_ref().filter(|(at, _)| at.elapsed() < self.tags_hold) {
            return Ok(tags.clone());
        }
        let tags = match (self.ask(image, |client, login| read_tags(client, login, image)).await, known) {
            (Err(error), Some((_, tags))) if error.code() == Code::Unavailable => tags,
            (answer, _) => Arc::new(answer?),
        };
        self.tags.insert(image.repository(), (Instant::now(), tags.clone()));
        Ok(tags)
    }

    async fn ask<T, F: Future<Output = Result<T, OciError>>>(
        &self,
        image: &Image,
        question: impl Fn(Client, RegistryAuth) -> F,
    ) -> Result<T, Status> {
        let (client, login) = self.client(image).map_err(Status::failed_precondition)?;
        let attempt = || async {
            let token = client.auth(image.reference(), &login, RegistryOperation::Pull).await?;
            // The client panics on a token that is no header's value.
            if token.is_some_and(|token| http::HeaderValue::try_from(token).is_err()) {
                return Err(OciError::RegistryTokenDecodeError(String::new()));
            }
            question(client.clone(), login.clone()).await
        };
        // Porch never repeats a call, so one lost connection must not fail it.
        let answer = async {
            let _turn = self.turns.acquire().await;
            for pause in PAUSES {
                match attempt().await.map_err(explain) {
                    Err((Code::Unavailable, _)) => tokio::time::sleep(pause).await,
                    answer => return answer,
                }
            }
            attempt().await.map_err(explain)
        };
        let timed = async {
            let (code, why) = match tokio::time::timeout(DEADLINE, answer).await {
                Ok(Ok(answer)) => {
                    LOOKUPS.inc("answered");
                    return Ok(answer);
                }
                Ok(Err(failure)) => failure,
                Err(_) => (Code::Unavailable, format!("its registry did not answer within {DEADLINE:?}")),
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
    fn client(&self, image: &Image) -> Result<(Client, RegistryAuth), String> {
        let login = Credentials::read(&self.args)?.map_or(RegistryAuth::Anonymous, |all| all.login(image));
        let authorities = read_authorities(&self.args)?;
        let pair =
            if let RegistryAuth::Basic(user, password) = &login { Some((user, password)) } else { None };
        let key = fingerprint(&format!("{:?}", (image.reference().registry(), pair, &authorities)));
        let client = self.clients.try_get_with(key, || self.connect(authorities));
        Ok((client.map_err(|why| why.to_string())?, login))
    }

    fn connect(&self, authorities: Option<String>) -> Result<Client, String> {
        let plain = self.args.plain_http_registry.iter().map(|host| host.trim().to_lowercase());
        let pem = |text: String| Certificate { encoding: CertificateEncoding::Pem, data: text.into_bytes() };
        let config = ClientConfig {
            protocol: ClientProtocol::HttpsExcept(plain.collect()),
            extra_root_certificates: Vec::from_iter(authorities.map(pem)),
            platform_resolver: Some(Box::new(choose_platform)),
            connect_timeout: Some(Duration::from_secs(10)),
            user_agent: concat!("warmpod/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        // On a system without CAs, the first is an error and the second may be a panic.
        Client::try_from(ClientConfig::default())
            .and_then(|_| Client::try_from(config))
            .map_err(|error| format!("cannot set up TLS for registries: {}", describe(&error)))
    }
}

/// The runner's own if it is there. An image's entry point is the same on each, in practice.
fn choose_platform(entries: &[ImageIndexEntry]) -> Option<String> {
    let is_linux =
        |entry: &&ImageIndexEntry| entry.platform.as_ref().is_none_or(|on| on.os.to_string() == "linux");
    current_platform_resolver(entries).or_else(|| Some(entries.iter().find(is_linux)?.digest.clone()))
}

async fn read_config(
    client: Client,
    login: RegistryAuth,
    image: &Image,
) -> Result<(String, Value), OciError> {
    let (manifest, digest, index) =
        client.pull_image_manifest_and_list_digest(image.reference(), &login).await?;
    // By its digest alone: a descriptor can name URLs outside the registry.
    let mut chunks = client.pull_blob_stream(image.reference(), manifest.config.digest.as_str()).await?;
    let mut config = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        config.extend_from_slice(&chunk);
        if config.len() > CONFIG_LIMIT {
            return Err(OciError::SpecViolationError(format!("its config is over {CONFIG_LIMIT} bytes")));
        }
    }
    Ok((index.unwrap_or(digest), serde_json::from_slice(&config)?))
}

/// As in Porch, a Cmd beside an Entrypoint is not passed to it.
pub fn entry_point(config: &Value) -> Option<Vec<String>> {
    let words = |field: &str| Vec::<String>::deserialize(&config["config"][field]).ok();
    ["Entrypoint", "Cmd"]
        .into_iter()
        .filter_map(words)
        .find(|words| words.iter().any(|word| !word.is_empty()))
}

/// Some registries send shorter pages than were asked for, and some send everything every time.
async fn read_tags(client: Client, login: RegistryAuth, image: &Image) -> Result<Vec<String>, OciError> {
    let (mut tags, mut last) = (BTreeSet::new(), None);
    while tags.len() <= MOST_TAGS {
        let page = client.list_tags(image.reference(), &login, Some(TAGS_PER_PAGE), last.as_deref()).await?;
        let before = tags.len();
        last = page.tags.last().cloned();
        tags.extend(page.tags);
        if tags.len() == before {
            return Ok(Vec::from_iter(tags));
        }
    }
    Err(OciError::SpecViolationError(format!("it has over {MOST_TAGS} tags")))
}

/// Without URLs and replies of a token server, which can hold a token.
fn explain(error: OciError) -> (Code, String) {
    use OciErrorCode::{Denied, ManifestUnknown, NameUnknown, NotFound, Toomanyrequests, Unauthorized};
    let missing = || (Code::NotFound, "its registry has no such image".into());
    let denied = || {
        let why = "its registry refused access; check the name, and the runner's registry credentials";
        (Code::PermissionDenied, why.into())
    };
    let away = |why: &str| (Code::Unavailable, clip(why, 300));
    match error {
        OciError::UnauthorizedError { .. } | OciError::AuthenticationFailure(_) => denied(),
        OciError::ServerError { code: 403, .. } => denied(),
        OciError::ServerError { code: 404, .. } => missing(),
        OciError::ServerError { code, .. } => away(&format!("its registry answered {code}")),
        OciError::RegistryError { envelope, .. } => match envelope.errors.first().map(|error| &error.code) {
            Some(ManifestUnknown | NameUnknown | NotFound) => missing(),
            Some(Denied | Unauthorized) => denied(),
            Some(Toomanyrequests) => away("its registry has had too many requests"),
            _ => (Code::FailedPrecondition, clip(&envelope.to_string(), 300)),
        },
        OciError::RegistryTokenDecodeError(_) => away("its registry sent a token that cannot be used"),
        OciError::RequestError(error) => away(&describe(&error.without_url())),
        OciError::IoError(error) => away(&format!("its config did not arrive whole: {}", error.kind())),
        other => (Code::FailedPrecondition, clip(&other.to_string(), 300)),
    }
}
