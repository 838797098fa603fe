//! An image's WarmPool. The pod's parts have Porch's names, so that a template written for Porch fits.

use std::time::Duration;

use kube::api::DynamicObject;
use serde_json::{Value, json};

use crate::args::PodArgs;
use crate::image::{Image, fingerprint};
use crate::registry::Function;
use crate::settings::Settings;
use crate::wrapper;

pub const OWNER: (&str, &str) = ("app.kubernetes.io/managed-by", "warmpod-function-runner");
const IMAGE: &str = "warmpod.dev/image";
const FUNCTION: &str = "warmpod.dev/function";
/// Of the spec as it was written, before the API server added its defaults.
const SPEC_HASH: &str = "warmpod.dev/spec-hash";

const VOLUME: &str = "wrapper-server-tools";
const MOUNT: &str = "/wrapper-server-tools";
const YEAR: Duration = Duration::from_secs(365 * 86_400);

pub struct Recipe<'a> {
    pub args: &'a PodArgs,
    pub settings: &'a Settings,
    pub pull_secret: Option<&'a str>,
}

/// What a pool was made for. With that on the pool, a change of settings needs no registry.
pub fn origin(pool: &DynamicObject) -> Option<(Image, Function)> {
    let notes = pool.metadata.annotations.as_ref()?;
    let image: Image = notes.get(IMAGE)?.parse().ok()?;
    let function = serde_json::from_str(notes.get(FUNCTION)?).ok()?;
    (pool.metadata.name == Some(image.pool())).then_some((image, function))
}

impl Recipe<'_> {
    /// Makes `pool` the image's, and says whether that changed it.
    pub fn apply(&self, pool: &mut DynamicObject, image: &Image, function: &Function) -> bool {
        let spec = self.spec(image, function);
        let hash = fingerprint(&spec.to_string());
        let notes = pool.metadata.annotations.get_or_insert_default();
        if notes.get(SPEC_HASH) == Some(&hash) {
            return false;
        }
        let new = [(SPEC_HASH, hash), (IMAGE, image.to_string()), (FUNCTION, json!(function).to_string())];
        notes.extend(new.map(|(key, value)| (key.into(), value)));
        pool.metadata.labels.get_or_insert_default().insert(OWNER.0.into(), OWNER.1.into());
        pool.data["spec"] = spec;
        true
    }

    pub fn spec(&self, image: &Image, function: &Function) -> Value {
        let (args, tuning) = (self.args, self.settings.tuning(image));
        let or_default = |flag: u32, default: u32| if flag == 0 { default } else { flag };
        let ttl = tuning.ttl.unwrap_or(args.pod_ttl).clamp(Duration::from_secs(1), YEAR);
        json!({
            "warm": 0,
            "max": tuning.pods.unwrap_or(or_default(args.max_parallel_pods_per_function, 1)),
            "sharing": {"slots": tuning.slots.unwrap_or(or_default(args.max_waitlist_length, 2))},
            "service": {},
            "idleTimeout": format!("{}s", ttl.as_secs()),
            // A runner that dies keeps its slots for this long.
            "lease": {"ttl": "30s"},
            // A busy function under a CPU limit slows the wrapper too.
            "probe": {"httpGet": {"port": wrapper::PORT, "path": "/healthz"}, "timeoutSeconds": 5, "periodSeconds": 5},
            "template": self.template(image, function, &tuning.overrides),
        })
    }

    fn template(&self, image: &Image, function: &Function, overrides: &Value) -> Value {
        let base = &self.settings.base_template;
        let mut pod = if base["spec"].is_object() { base["spec"].clone() } else { json!({}) };
        for field in ["serviceAccountName", "securityContext"] {
            if !overrides[field].is_null() && overrides[field] != "" {
                pod[field] = overrides[field].clone();
            }
        }
        // Whoever names an account wants its token.
        if pod["serviceAccountName"].is_string() && pod["automountServiceAccountToken"].is_null() {
            pod["automountServiceAccountToken"] = true.into();
        }
        // Each pod has a Service, which would put variables into every later function's environment.
        pod["enableServiceLinks"] = false.into();
        // A pod is deleted once its calls have ended, and as process 1 the wrapper gets no SIGTERM.
        pod["terminationGracePeriodSeconds"] = 1.into();
        *named(&mut pod["volumes"], VOLUME) = json!({"name": VOLUME, "emptyDir": {}});
        if let Some(name) = self.pull_secret {
            named(&mut pod["imagePullSecrets"], name);
        }

        let mounts_it =
            |container: &&Value| items(&container["volumeMounts"]).any(|mount| mount["name"] == VOLUME);
        let name =
            items(&pod["initContainers"]).find(mounts_it).and_then(|container| container["name"].as_str());
        let name = name.unwrap_or("copy-wrapper-server").to_owned();
        self.fill_installer(named(&mut pod["initContainers"], &name), &overrides["initContainer"]);
        self.fill_function(
            named(&mut pod["containers"], "function"),
            image,
            function,
            &overrides["container"],
        );
        // A lease's address is the first container's first port.
        if let Some(containers) = pod["containers"].as_array_mut() {
            containers.sort_by_key(|container| container["name"] != "function");
        }

        let metadata = ["labels", "annotations"].map(|field| (field, base["metadata"][field].clone()));
        let metadata = Value::from_iter(metadata.into_iter().filter(|(_, map)| map.is_object()));
        json!({"metadata": metadata, "spec": pod})
    }

    fn fill_installer(&self, container: &mut Value, overrides: &Value) {
        take_over(container, overrides, false);
        container["image"] = self.args.wrapper_image.as_str().into();
        container["args"] = json!(["install-wrapper", MOUNT]);
        if container["securityContext"].is_null() {
            container["securityContext"] = json!({
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            });
        }
    }

    fn fill_function(&self, container: &mut Value, image: &Image, function: &Function, overrides: &Value) {
        take_over(container, overrides, true);
        // By digest, so that the entry point is that of the image which the node runs.
        let pinned = image.reference().digest().is_some();
        container["image"] =
            if pinned { image.to_string() } else { format!("{image}@{}", function.digest) }.into();
        container["imagePullPolicy"] = container["imagePullPolicy"].as_str().unwrap_or("IfNotPresent").into();
        container["command"] = json!([format!("{MOUNT}/{}", wrapper::FILE)]);
        let own = [wrapper::PORT.to_string(), self.args.max_request_body_size.to_string()];
        // The kubelet expands $(NAME) in arguments, and reads $$ as $.
        let command = function.command.iter().map(|word| word.replace('$', "$$"));
        container["args"] = own.into_iter().chain(command).collect();
        container["ports"] = json!([{"name": "http", "containerPort": wrapper::PORT}]);
        let uid =
            json!({"name": "WARMPOD_POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}});
        *named(&mut container["env"], "WARMPOD_POD_UID") = uid;
    }
}

/// Removes what runs Porch's own wrapper, mounts ours, and applies a FunctionConfig's overrides.
fn take_over(container: &mut Value, overrides: &Value, read_only: bool) {
    if let Some(fields) = container.as_object_mut() {
        fields.retain(|field, _| field != "command" && !field.ends_with("Probe"));
    }
    *named(&mut container["volumeMounts"], VOLUME) =
        json!({"name": VOLUME, "mountPath": MOUNT, "readOnly": read_only});
    for field in ["requests", "limits"] {
        if !overrides["resources"][field].is_null() {
            container["resources"][field] = overrides["resources"][field].clone();
        }
    }
    for field in ["env", "envFrom"] {
        if overrides[field].is_array() {
            container[field] = overrides[field].clone();
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The list's item of this name, which is added if there is none.
fn named<'a>(list: &'a mut Value, name: &str) -> &'a mut Value {
    let mut all = Vec::from_iter(items(list).cloned());
    let index = all.iter().position(|item| item["name"] == name).unwrap_or_else(|| {
        all.push(json!({"name": name}));
        all.len() - 1
    });
    *list = all.into();
    &mut list[index]
}
