//! An image's manifests and its config, each checked against its digest.

use http::Method;
use oci_spec::image::Arch;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256, Sha384, Sha512};
use tonic::Code;
use warmpod_model::clip;

use super::failure::Failure;
use super::session::{Query, Reply, Session};

const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";
/// The size of manifest that the specification expects a client to take.
const LIMIT: usize = 4 << 20;
const MOST_INDEXES: usize = 4;

/// The image's digest, which is its index's if it has one, and its config.
pub async fn read_config(mut session: Session) -> Result<(String, Value), Failure> {
    let name = name(&session);
    let (digest, mut manifest) = read_manifest(&mut session, &name).await?;
    for _ in 0..MOST_INDEXES {
        let Some(entries) = manifest["manifests"].as_array() else { break };
        let entry = choose(entries).ok_or_else(|| Failure::unusable("its index has no image for Linux"))?;
        manifest = read_manifest(&mut session, digest_of(entry)?).await?.1;
    }
    // By its digest alone: a descriptor can name URLs outside the registry.
    let wanted = digest_of(&manifest["config"])?;
    let query =
        Query { method: Method::GET, url: session.url(["blobs", wanted]), accept: "*/*", limit: LIMIT };
    let config = session.fetch(query).await?.body;
    verify(&config, wanted)?;
    Ok((digest, serde_json::from_slice(&config).map_err(|_| Failure::unusable("its config is not JSON"))?))
}

/// Registries do not count a HEAD against a limit on pulls.
pub async fn read_digest(mut session: Session) -> Result<String, Failure> {
    let name = name(&session);
    let told = match ask_for_manifest(&mut session, Method::HEAD, &name).await {
        Err(failure) if failure.code == Code::FailedPrecondition => None,
        reply => told_digest(&reply?).map(String::from),
    };
    match told {
        Some(digest) => Ok(digest),
        None => Ok(read_manifest(&mut session, &name).await?.0),
    }
}

/// As in Porch, a Cmd beside an Entrypoint is not passed to it.
pub fn entry_point(config: &Value) -> Option<Vec<String>> {
    let words = |field: &str| Vec::<String>::deserialize(&config["config"][field]).ok();
    ["Entrypoint", "Cmd"]
        .into_iter()
        .filter_map(words)
        .find(|words| words.iter().any(|word| !word.is_empty()))
}

/// The image's tag or digest.
fn name(session: &Session) -> String {
    let reference = session.image.reference();
    reference.digest().or(reference.tag()).unwrap_or_default().into()
}

async fn ask_for_manifest(session: &mut Session, method: Method, name: &str) -> Result<Reply, Failure> {
    let url = session.url(["manifests", name]);
    session.fetch(Query { method, url, accept: MANIFESTS, limit: LIMIT }).await
}

async fn read_manifest(session: &mut Session, name: &str) -> Result<(String, Value), Failure> {
    let reply = ask_for_manifest(session, Method::GET, name).await?;
    let manifest: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    match manifest["schemaVersion"].as_u64() {
        Some(2) => {}
        Some(other) => {
            return Err(Failure::unusable(format!("its manifest has schema version {other}, not 2")));
        }
        None => return Err(Failure::unusable("what its registry sent is not a manifest")),
    }
    let digest = match Some(name).filter(|name| name.contains(':')).or(told_digest(&reply)) {
        Some(digest) => verify(&reply.body, digest).map(|()| digest.to_owned())?,
        None => format!("sha256:{:x}", Sha256::digest(&reply.body)),
    };
    Ok((digest, manifest))
}

fn told_digest(reply: &Reply) -> Option<&str> {
    reply.headers.get("docker-content-digest")?.to_str().ok().filter(|digest| !digest.is_empty())
}

/// The runner's own architecture if it is there. An image's entry point is the same on each, in practice.
fn choose(entries: &[Value]) -> Option<&Value> {
    let own = Arch::default().to_string();
    let for_linux =
        entries.iter().filter(|entry| entry["platform"].is_null() || entry["platform"]["os"] == "linux");
    for_linux.min_by_key(|entry| (entry["platform"]["architecture"] != own, entry["platform"].is_null()))
}

fn digest_of(descriptor: &Value) -> Result<&str, Failure> {
    let text =
        descriptor["digest"].as_str().ok_or_else(|| Failure::unusable("it is not a container image"))?;
    let refusal = |_| Failure::unusable(format!("{:?}, in its manifest, is not a digest", clip(text, 80)));
    text.parse::<oci_spec::image::Digest>().map(|_| text).map_err(refusal)
}

fn verify(content: &[u8], digest: &str) -> Result<(), Failure> {
    let actual = match digest.split(':').next() {
        Some("sha256") => format!("sha256:{:x}", Sha256::digest(content)),
        Some("sha384") => format!("sha384:{:x}", Sha384::digest(content)),
        Some("sha512") => format!("sha512:{:x}", Sha512::digest(content)),
        _ => return Err(Failure::unusable(format!("the digest {digest} is of an unknown kind"))),
    };
    if actual != digest {
        return Err(Failure::unusable(format!("what its registry sent as {digest} has another digest")));
    }
    Ok(())
}
