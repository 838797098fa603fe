//! Reads the settings from their files and from Kubernetes, and writes the pods' pull secret.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::{
    ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectMeta, Patch, PatchParams, PostParams,
};
use parking_lot::Mutex;
use serde_json::json;
use warmpod_runtime::kubernetes::{Error, call};

use crate::args::{Args, RegistryArgs};
use crate::binaries::{self, Binary};
use crate::credentials::Credentials;
use crate::files::read_text;
use crate::image::{Image, Prefix};
use crate::pod_cache::parse_file;
use crate::settings::{FunctionConfig, Settings, Tuning};

const DEFAULT_FILE: &str = "/pod-cache-config/pod-cache-config.yaml";
const BASE_TEMPLATE: &str = "base-pod-template";
/// Porch's own runner leaves it on each FunctionConfig, and nobody else would take it off.
const FINALIZER: &str = "config.porch.kpt.dev/functionconfig-function-runner";
const OBSERVED: &str = "functionRunnerObservedGeneration";

pub struct Sources {
    file: Option<PathBuf>,
    binaries_file: Option<PathBuf>,
    has_binaries: bool,
    default_prefix: Prefix,
    registries: RegistryArgs,
    configs: Api<DynamicObject>,
    templates: Api<DynamicObject>,
    secrets: Api<Secret>,
    latest: Mutex<Arc<Settings>>,
    problems: Mutex<HashSet<String>>,
}

pub fn read_file(given: Option<&Path>, default_prefix: &Prefix) -> Result<Vec<(Image, Tuning)>, String> {
    let path = given.unwrap_or(Path::new(DEFAULT_FILE));
    let listed = match read_text(path) {
        Ok(text) => parse_file(&text, default_prefix),
        Err(error) if error.kind() == ErrorKind::NotFound && given.is_none() => Ok(Vec::new()),
        Err(error) => Err(error.to_string()),
    };
    listed.map_err(|why| format!("cannot use {} (--pod-cache-config): {why}", path.display()))
}

/// The file is in Porch's image, so flags that were copied from Porch may name one that is not here.
pub fn read_binaries(given: Option<&Path>, default_prefix: &Prefix) -> Result<Vec<Binary>, String> {
    let Some(path) = given else { return Ok(Vec::new()) };
    let listed = match read_text(path) {
        Ok(text) => binaries::parse_file(&text, default_prefix),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error.to_string()),
    };
    listed.map_err(|why| format!("cannot use {} (--config): {why}", path.display()))
}

impl Sources {
    pub fn new(args: &Args, client: &kube::Client, namespace: &str) -> Sources {
        let api = |group, version, kind| {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
            Api::namespaced_with(client.clone(), namespace, &resource)
        };
        Sources {
            file: args.pod_cache_config.clone(),
            binaries_file: args.binaries_file().map(PathBuf::from),
            has_binaries: args.has_binaries(),
            default_prefix: args.default_image_prefix.clone(),
            registries: args.registries.clone(),
            configs: api("config.porch.kpt.dev", "v1alpha1", "FunctionConfig"),
            templates: api("", "v1", "PodTemplate"),
            secrets: Api::namespaced(client.clone(), namespace),
            latest: Mutex::default(),
            problems: Mutex::default(),
        }
    }

    /// The settings as they are now. A mistake in one place is logged, once, and spoils no other.
    pub async fn load(&self) -> Result<Arc<Settings>, Error> {
        let objects = match call(self.configs.list(&ListParams::default())).await {
            // Only later releases of Porch define the resource.
            Err(error) if error.code() == Some(404) => Vec::new(),
            list => list?.items,
        };
        let template = call(self.templates.get_opt(BASE_TEMPLATE)).await?;
        let base_template = template.map(|object| object.data["template"].clone()).unwrap_or_default();
        let (mut configs, mut configured_binaries, mut problems) = (Vec::new(), Vec::new(), HashSet::new());
        for object in &objects {
            let name = object.metadata.name.as_deref().unwrap_or_default();
            let (spec, prefix) = (&object.data["spec"], &self.default_prefix);
            match (FunctionConfig::parse(spec, prefix), binaries::parse_executor(spec, prefix)) {
                _ if object.metadata.deletion_timestamp.is_some() => {}
                (Ok(config), Ok(binary)) => {
                    configs.extend(config);
                    configured_binaries.extend(binary.filter(|_| self.has_binaries));
                }
                (Err(why), _) | (_, Err(why)) => {
                    problems.insert(format!("FunctionConfig {name} is ignored: {why}"));
                    continue;
                }
            }
            if let Err(error) = self.acknowledge(name, object).await
                && !matches!(error.code(), Some(404 | 409))
            {
                problems.insert(format!("cannot write to FunctionConfig {name}: {error}"));
            }
        }
        let listed = read_file(self.file.as_deref(), &self.default_prefix).unwrap_or_else(|why| {
            problems.insert(format!("{why}; its last settings stay"));
            self.latest().listed.clone()
        });
        let listed_binaries = read_binaries(self.binaries_file.as_deref(), &self.default_prefix)
            .unwrap_or_else(|why| {
                problems.insert(format!("{why}; its last settings stay"));
                self.latest().listed_binaries.clone()
            });
        let mut known = self.problems.lock();
        problems.difference(&known).for_each(|problem| tracing::warn!("{problem}"));
        *known = problems;
        *self.latest.lock() =
            Arc::new(Settings { listed, configs, listed_binaries, configured_binaries, base_template });
        Ok(self.latest())
    }

    pub fn latest(&self) -> Arc<Settings> {
        self.latest.lock().clone()
    }

    /// Does for a FunctionConfig what Porch's tools expect of its runner.
    async fn acknowledge(&self, name: &str, object: &DynamicObject) -> Result<(), Error> {
        let (meta, params) = (&object.metadata, PatchParams::default());
        let (ours, others): (Vec<_>, Vec<_>) =
            meta.finalizers.iter().flatten().partition(|it| *it == FINALIZER);
        if meta.deletion_timestamp.is_some() && !ours.is_empty() {
            let patch = json!({"metadata": {"resourceVersion": meta.resource_version, "finalizers": others}});
            call(self.configs.patch(name, &params, &Patch::Merge(patch))).await?;
        } else if object.data["status"][OBSERVED].as_i64() != meta.generation {
            let patch = json!({"status": {OBSERVED: meta.generation}});
            call(self.configs.patch_status(name, &params, &Patch::Merge(patch))).await?;
        }
        Ok(())
    }

    /// The name of the pods' pull secret, if they have one.
    pub fn pull_secret(&self) -> Option<&str> {
        self.registries.enable_private_registries.then_some(&self.registries.registry_auth_secret_name)
    }

    /// It writes without reading, which needs no right to read. An equal write changes nothing.
    pub async fn write_pull_secret(&self) -> Result<(), String> {
        let Some(credentials) = Credentials::read(&self.registries)? else { return Ok(()) };
        let (name, params) = (&self.registries.registry_auth_secret_name, PostParams::default());
        let secret = Secret {
            metadata: ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() },
            type_: Some("kubernetes.io/dockerconfigjson".into()),
            data: Some([(".dockerconfigjson".into(), ByteString(credentials.text.into_bytes()))].into()),
            ..Secret::default()
        };
        let written = match call(self.secrets.replace(name, &params, &secret)).await {
            Err(error) if error.code() == Some(404) => call(self.secrets.create(&params, &secret)).await,
            other => other,
        };
        match written {
            // A conflict means that another replica has just written the same.
            Err(error) if error.code() != Some(409) => {
                Err(format!("cannot write the pods' registry credentials to {name}: {error}"))
            }
            _ => Ok(()),
        }
    }
}
