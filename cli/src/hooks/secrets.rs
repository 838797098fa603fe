//! Makes each password and certificate once. What is there, and still fits, is kept.

use std::collections::BTreeMap;

use anyhow::Context;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use rand::distr::{Alphanumeric, SampleString};
use warmpod_runtime::kubernetes::call;

use super::certificates::{self, Pair};

const CA: &str = "ca.crt";
const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
const HOSTS: &str = "hosts";

type Data = BTreeMap<String, ByteString>;

pub async fn passwords(client: &Client, name: &str, keys: &[String]) -> anyhow::Result<()> {
    let fill = |data: &mut Data| {
        for key in keys {
            let password = || ByteString(Alphanumeric.sample_string(&mut rand::rng(), 32).into());
            data.entry(key.clone()).or_insert_with(password);
        }
        Ok(())
    };
    update(client, name, fill).await.map(drop)
}

/// The certificate also goes into a ConfigMap, which callers can read with no right on Secrets.
pub async fn authority(client: &Client, name: &str) -> anyhow::Result<Pair> {
    let fill = |data: &mut Data| {
        if pair(data).is_none() {
            put_pair(data, certificates::new_authority()?);
        }
        Ok(())
    };
    let authority = pair(&update(client, name, fill).await?).context("the authority was not stored")?;
    let data = BTreeMap::from([(CA.into(), authority.certificate.clone())]);
    let public = ConfigMap { metadata: metadata(name), data: Some(data), ..ConfigMap::default() };
    let maps = Api::<ConfigMap>::default_namespaced(client.clone());
    call(maps.patch(name, &PatchParams::apply("warmpod").force(), &Patch::Apply(public))).await?;
    Ok(authority)
}

pub async fn certificate(
    client: &Client,
    name: &str,
    hosts: &[String],
    authority: &Pair,
) -> anyhow::Result<()> {
    let wanted = [(CA, authority.certificate.clone()), (HOSTS, hosts.join(","))];
    let fill = |data: &mut Data| {
        let fits = wanted.iter().all(|(key, value)| text(data, key).as_ref() == Some(value));
        if !fits || pair(data).is_none() {
            let issued = certificates::issue(authority, hosts);
            put_pair(data, issued.with_context(|| format!("cannot issue a certificate for {hosts:?}"))?);
            data.extend(wanted.clone().map(|(key, value)| (key.into(), ByteString(value.into()))));
        }
        Ok(())
    };
    update(client, name, fill).await.map(drop)
}

/// A write names the version that it read, so two hooks at once cannot both fill a Secret.
async fn update(
    client: &Client,
    name: &str,
    fill: impl FnOnce(&mut Data) -> anyhow::Result<()>,
) -> anyhow::Result<Data> {
    let secrets = Api::<Secret>::default_namespaced(client.clone());
    let stored = call(secrets.get_opt(name)).await?;
    let mut secret = stored.clone().unwrap_or(Secret { metadata: metadata(name), ..Secret::default() });
    fill(secret.data.get_or_insert_default())?;
    match stored {
        Some(stored) if stored == secret => eprintln!("kept the Secret {name}"),
        Some(_) => {
            call(secrets.replace(name, &PostParams::default(), &secret)).await?;
            eprintln!("updated the Secret {name}");
        }
        None => {
            call(secrets.create(&PostParams::default(), &secret)).await?;
            eprintln!("made the Secret {name}");
        }
    }
    Ok(secret.data.unwrap_or_default())
}

/// Without the release's `instance` label, by which Argo CD would take the object for its own and prune it.
fn metadata(name: &str) -> ObjectMeta {
    let labels = BTreeMap::from([("app.kubernetes.io/managed-by".into(), "warmpod".into())]);
    // Helm deletes an object that an earlier revision of the release had, even one that was made anew since.
    let annotations = Some(BTreeMap::from([("helm.sh/resource-policy".into(), "keep".into())]));
    ObjectMeta { name: Some(name.into()), labels: Some(labels), annotations, ..ObjectMeta::default() }
}

fn text(data: &Data, key: &str) -> Option<String> {
    String::from_utf8(data.get(key)?.0.clone()).ok()
}

fn pair(data: &Data) -> Option<Pair> {
    Some(Pair { certificate: text(data, CERTIFICATE)?, key: text(data, KEY)? })
}

fn put_pair(data: &mut Data, pair: Pair) {
    data.insert(CERTIFICATE.into(), ByteString(pair.certificate.into()));
    data.insert(KEY.into(), ByteString(pair.key.into()));
}
