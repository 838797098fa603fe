//! The releases of the chart in a cluster. Each describes itself on its ClusterRole for logins, because a team that
//! could publish a description in its own namespace could have others sign in to a server of its own.

use anyhow::Context as _;
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde::Deserialize;
use warmpod_runtime::kubernetes::{self, call};

use super::kubeconfig::Context;

const SELECTOR: &str = "app.kubernetes.io/name=warmpod,app.kubernetes.io/component=login";
const ANNOTATION: &str = "warmpod.dev/release";
const CHECK_KUBECTL: &str = "Check the context and your network, until `kubectl auth whoami` works";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// Its ClusterRole's.
    #[serde(skip)]
    pub uid: String,
    pub name: String,
    pub namespace: String,
    /// What the names of its objects start with.
    pub prefix: String,
    /// Those that it serves. With none listed, it serves all but `except_namespace`.
    pub namespaces: Vec<String>,
    pub except_namespace: String,
    /// Each is absent if it checks no callers, and the gateway also if it is off.
    pub api: Option<Endpoint>,
    pub gateway: Option<Endpoint>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Endpoint {
    pub service: String,
    pub port: String,
    pub scheme: String,
    /// The ConfigMap with the CA, if the chart made the certificate.
    pub authority: Option<String>,
}

impl Release {
    pub fn serves(&self, namespace: &str) -> bool {
        match self.namespaces.is_empty() {
            true => self.except_namespace != namespace,
            false => self.namespaces.iter().any(|served| served == namespace),
        }
    }

    pub(super) fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        with_remedy(error, &self.prefix, CHECK_KUBECTL)
    }

    pub(super) fn explain_no_tunnel(&self, error: anyhow::Error) -> anyhow::Error {
        let remedy = format!(
            "See that warmpod runs with `kubectl -n {} get pods`. If it does, a firewall or a NetworkPolicy may keep the \
             API server from the pods' ports 7070 and 7080: open them, or give --url and WARMPOD_TOKEN",
            self.namespace
        );
        with_remedy(error, &self.prefix, &remedy)
    }
}

/// `if_away` is for a call that did not get through.
fn with_remedy(error: anyhow::Error, prefix: &str, if_away: &str) -> anyhow::Error {
    let remedy = match error.downcast_ref().map(kubernetes::Error::code) {
        Some(Some(401)) => "Log in to the cluster again, until `kubectl auth whoami` works".into(),
        Some(Some(403)) => format!(
            "To sign in to warmpod you need its login role, which a cluster's administrator gives with: kubectl create \
             clusterrolebinding NAME --clusterrole={prefix}-login --user=YOU (or --group=GROUP)"
        ),
        Some(None | Some(500..)) => if_away.into(),
        _ => return error,
    };
    anyhow::anyhow!("{}\n{remedy}", warmpod_runtime::describe(error.as_ref()))
}

pub async fn list(context: &Context) -> anyhow::Result<Vec<Release>> {
    let roles = Api::<ClusterRole>::all(context.client().await?);
    let roles = call(roles.list(&ListParams::default().labels(SELECTOR))).await;
    let roles = roles.with_context(|| format!("cannot look for warmpod in context {}", context.name));
    let describe = |role: &ClusterRole| {
        let text = role.annotations().get(ANNOTATION).map_or("", String::as_str);
        serde_json::from_str(text)
            .map(|release| Release { uid: role.uid().unwrap_or_default(), ..release })
            .with_context(|| format!("cannot read {ANNOTATION} of the ClusterRole {}", role.name_any()))
    };
    roles.map_err(|error| with_remedy(error, "warmpod", CHECK_KUBECTL))?.items.iter().map(describe).collect()
}

pub fn choose(releases: Vec<Release>, name: Option<&str>, namespace: &str) -> Result<Release, String> {
    let names = Vec::from_iter(releases.iter().map(|release| release.name.as_str())).join(", ");
    let fits = |release: &&Release| match name {
        Some(name) => release.name == name,
        None => releases.len() == 1 || release.serves(namespace),
    };
    match (&Vec::from_iter(releases.iter().filter(fits))[..], name) {
        ([release], _) => Ok(Release::clone(release)),
        _ if releases.is_empty() => Err(
            "no release of warmpod's chart is found. Install or upgrade it, or give --url for a server that runs \
             without the chart"
                .into(),
        ),
        (_, Some(name)) => Err(format!("it has no release {name:?}, only {names}")),
        (_, None) => {
            Err(format!("not just one of its releases serves namespace {namespace}: give --release, one of {names}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(name: &str, namespaces: &[&str]) -> Release {
        let namespaces = namespaces.iter().map(|&name| name.into()).collect();
        Release { name: name.into(), namespaces, except_namespace: "own".into(), ..Release::default() }
    }

    #[test]
    fn the_flag_picks_a_release_and_else_the_namespace_does() {
        let two = || vec![release("blue", &["a"]), release("green", &["b", "c"])];
        let chosen =
            |releases, name, namespace| choose(releases, name, namespace).map(|release| release.name);
        assert_eq!(chosen(two(), None, "c").unwrap(), "green");
        assert_eq!(chosen(two(), Some("blue"), "c").unwrap(), "blue");
        assert_eq!(chosen(vec![release("blue", &["a"])], None, "c").unwrap(), "blue");
        assert!(chosen(two(), None, "d").unwrap_err().ends_with("give --release, one of blue, green"));
        assert!(chosen(two(), Some("red"), "a").unwrap_err().ends_with("only blue, green"));
        assert!(chosen(Vec::new(), None, "a").unwrap_err().contains("Install"));
    }

    #[test]
    fn a_tunnel_that_does_not_open_gets_the_remedy_for_its_cause() {
        let release = Release { prefix: "prod-warmpod".into(), ..Release::default() };
        let status = |code| kubernetes::Error::Status { code, reason: String::new(), message: String::new() };
        for (error, expected) in [
            (kubernetes::Error::NoAnswer("no reply".into()), "7070 and 7080"),
            (status(503), "7070 and 7080"),
            (status(403), "--clusterrole=prod-warmpod-login"),
            (status(401), "Log in"),
        ] {
            let said = release.explain_no_tunnel(anyhow::Error::from(error).context("no tunnel")).to_string();
            assert!(said.split_once('\n').unwrap().1.contains(expected), "{said}");
        }
    }

    #[test]
    fn a_release_that_lists_no_namespaces_serves_all_but_its_own() {
        assert!(release("blue", &[]).serves("a") && !release("blue", &[]).serves("own"));
    }
}
