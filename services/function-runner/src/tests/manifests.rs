use std::collections::HashMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256, Sha512};
use tonic::Code;

use super::assert_says;
use super::stand_in::{StandIn, reply};

const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// What a registry has, by tag and by digest. It sends no digests of its own, which the specification allows.
#[derive(Default)]
struct Content(HashMap<String, String>);

impl Content {
    fn add(&mut self, kind: &str, content: Value) -> Value {
        let (text, digest) =
            (content.to_string(), format!("sha256:{:x}", Sha256::digest(content.to_string())));
        let descriptor = json!({"mediaType": kind, "size": text.len(), "digest": digest});
        self.0.extend([(digest, text.clone()), ("latest".into(), text)]);
        descriptor
    }

    fn image(&mut self, command: &str) -> Value {
        let config =
            self.add("application/vnd.oci.image.config.v1+json", json!({"config": {"Cmd": [command]}}));
        self.add(MANIFEST, json!({"schemaVersion": 2, "config": config, "layers": []}))
    }

    fn index(&mut self, entries: &[Value]) -> Value {
        self.add(INDEX, json!({"schemaVersion": 2, "manifests": entries}))
    }

    async fn serve(self) -> StandIn {
        StandIn::start(move |asked| match self.0.get(asked.path().rsplit('/').next().unwrap()) {
            Some(text) => reply(200, &[], text),
            None => reply(404, &[], ""),
        })
        .await
    }
}

fn on(os: &str, architecture: &str, mut descriptor: Value) -> Value {
    descriptor["platform"] = json!({"os": os, "architecture": architecture});
    descriptor
}

#[tokio::test]
async fn an_index_in_an_index_leads_to_an_image_for_linux() {
    let mut content = Content::default();
    let attestation = on("unknown", "unknown", content.image("attestation"));
    let windows = on("windows", "amd64", content.image("windows"));
    let linux = on("linux", "mips", content.image("linux"));
    let inner = content.index(&[attestation.clone(), windows, linux]);
    let outer = content.index(&[attestation, inner]);
    let registry = content.serve().await;
    let (client, image) = (registry.client(""), registry.image("f"));
    let function = client.function(&image).await.unwrap();
    assert_eq!(json!(function), json!({"digest": outer["digest"], "command": ["linux"]}));
    assert_eq!(client.digest(&image).await.unwrap(), function.digest);
}

#[tokio::test]
async fn content_must_be_what_its_digest_names() {
    let mut content = Content::default();
    let (other, wanted) = (content.image("other"), content.image("wanted"));
    let [other, wanted] = [other, wanted].map(|descriptor| descriptor["digest"].as_str().unwrap().to_owned());
    let long = format!("sha512:{:x}", Sha512::digest(&content.0[&wanted]));
    content.0.insert(long.clone(), content.0[&wanted].clone());
    content.0.insert(wanted.clone(), content.0[&other].clone());
    let registry = content.serve().await;
    let function = async |digest| registry.client("").function(&registry.image(&format!("f@{digest}"))).await;
    assert_eq!(function(&long).await.unwrap().command, ["wanted"]);
    assert_eq!(function(&wanted).await.unwrap_err().code(), Code::FailedPrecondition);
}

#[tokio::test]
async fn what_is_no_image_is_refused_with_the_cause() {
    let config = |digest: &str| json!({"mediaType": "a/b", "size": 1, "digest": digest});
    for (manifest, why) in [
        (json!("<html>"), "is not a manifest"),
        (json!({"schemaVersion": 1, "fsLayers": []}), "schema version 1"),
        (json!({"schemaVersion": 2, "manifests": []}), "no image for Linux"),
        (
            json!({"schemaVersion": 2, "config": config("../../other/blobs/x"), "layers": []}),
            "is not a digest",
        ),
        (json!("x".repeat(5 << 20)), "over 4194304 bytes"),
    ] {
        let mut content = Content::default();
        content.add(MANIFEST, manifest);
        let registry = content.serve().await;
        let error = registry.client("").function(&registry.image("f")).await.unwrap_err();
        assert_says(error.message(), why);
        assert_eq!((error.code(), registry.asked("/v2/other").len()), (Code::FailedPrecondition, 0));
    }
}

#[tokio::test]
async fn a_tags_digest_takes_no_pull_where_the_registry_tells_it() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let told = digest.clone();
    let registry = StandIn::start(move |_| reply(200, &[("docker-content-digest", &told)], "")).await;
    assert_eq!(registry.client("").digest(&registry.image("f")).await.unwrap(), digest);
    assert_eq!(Vec::from_iter(registry.asked("/v2/f").into_iter().map(|asked| asked.method)), ["HEAD"]);
}
