//! The pod that a SandboxTemplate describes, and what a claim may add to it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use warmpod_model::Cause;

use super::{INVALID, INVALID_ENV, INVALID_VOLUMES, isolation, keys};
use crate::object::{Object, items, text};
use crate::settings::Settings;

pub struct Blueprint {
    template: Object,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// A PodSpec with at least one container. Its lists of containers, variables and volumes hold objects.
    pub pod: Value,
    /// Templates of PersistentVolumeClaims, each with a name of its own.
    pub volumes: Vec<Value>,
}

impl Blueprint {
    pub fn of(template: &Object, settings: &Settings) -> Result<Blueprint, Cause> {
        let name = template.name();
        let mut pod = template["spec"]["podTemplate"]["spec"].clone();
        check_shape(&pod).map_err(|problem| {
            Cause::new(INVALID, format!("SandboxTemplate {name}: podTemplate.spec.{problem}"))
        })?;
        isolation::secure(&mut pod, template, settings);
        let meta = &template["spec"]["podTemplate"]["metadata"];
        let (labels, annotations) = (keys::of_user(&meta["labels"]), keys::of_user(&meta["annotations"]));
        let mut blueprint =
            Blueprint { template: template.clone(), labels, annotations, pod, volumes: Vec::new() };
        blueprint
            .mount(items(&template["spec"]["volumeClaimTemplates"]))
            .map_err(|problem| Cause::new(INVALID_VOLUMES, format!("SandboxTemplate {name}: {problem}")))?;
        Ok(blueprint)
    }

    pub fn template_name(&self) -> &str {
        self.template.name()
    }

    pub fn sandbox_spec(&self) -> Value {
        let metadata = json!({"labels": self.labels, "annotations": self.annotations});
        let mut spec = json!({"podTemplate": {"metadata": metadata, "spec": self.pod}});
        if let Some(service) = self.template["spec"]["service"].as_bool() {
            spec["service"] = service.into();
        }
        if !self.volumes.is_empty() {
            spec["volumeClaimTemplates"] = self.volumes.clone().into();
        }
        spec
    }

    pub fn add_volumes(&mut self, volumes: &[Value]) -> Result<(), Cause> {
        let refuse = |problem: String| Cause::new(INVALID_VOLUMES, problem);
        let may_override = self.policy("volumeClaimTemplatesPolicy", volumes).map_err(refuse)?;
        let mut names = volumes.iter().map(|volume| text(&volume["metadata"]["name"]));
        let is_taken = |name: &&str| self.volumes.iter().any(|volume| volume["metadata"]["name"] == **name);
        if let Some(name) = names.find(is_taken).filter(|_| !may_override) {
            return Err(refuse(format!(
                "the template has a volume {name:?}, and its volumeClaimTemplatesPolicy is not Overrides"
            )));
        }
        self.mount(volumes).map_err(refuse)
    }

    pub fn add_env(&mut self, variables: &[Value]) -> Result<(), Cause> {
        let refuse = |problem: String| Cause::new(INVALID_ENV, problem);
        let may_override = self.policy("envVarsInjectionPolicy", variables).map_err(refuse)?;
        for variable in variables {
            let (name, target) = (text(&variable["name"]), text(&variable["containerName"]));
            if name.is_empty() || !name.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'=') {
                return Err(refuse(format!("{name:?} is not a variable's name")));
            }
            let container = self.container(target).ok_or_else(|| {
                refuse(format!("{name} is for container {target:?}, which the template lacks"))
            })?;
            let conflict = if items(&container["env"]).iter().any(|other| other["name"] == name) {
                Some(format!("{name} is set already"))
            } else {
                (!items(&container["envFrom"]).is_empty()).then(|| format!("envFrom may set {name} already"))
            };
            if let Some(conflict) = conflict.filter(|_| !may_override) {
                return Err(refuse(format!(
                    "{conflict}, and the template's envVarsInjectionPolicy is not Overrides"
                )));
            }
            put(&mut container["env"], json!({"name": name, "value": text(&variable["value"])}));
        }
        Ok(())
    }

    /// Whether these additions may replace what the template has, if they are allowed at all.
    fn policy(&self, field: &str, additions: &[Value]) -> Result<bool, String> {
        match text(&self.template["spec"][field]) {
            "Overrides" => Ok(true),
            "Allowed" => Ok(false),
            _ if additions.is_empty() => Ok(false),
            _ => Err(format!("the {field} of SandboxTemplate {} is Disallowed", self.template.name())),
        }
    }

    /// The empty name is the first container's.
    fn container(&mut self, name: &str) -> Option<&mut Value> {
        let (list, index) = ["containers", "initContainers"].into_iter().find_map(|list| {
            let is_it = |container: &Value| name.is_empty() || container["name"] == name;
            Some((list, items(&self.pod[list]).iter().position(is_it)?))
        })?;
        Some(&mut self.pod[list][index])
    }

    /// They take the places of any of the same names.
    fn mount(&mut self, volumes: &[Value]) -> Result<(), String> {
        check_volumes(volumes)?;
        self.volumes
            .retain(|old| volumes.iter().all(|new| new["metadata"]["name"] != old["metadata"]["name"]));
        self.volumes.extend_from_slice(volumes);
        Ok(())
    }
}

pub fn check_volumes(volumes: &[Value]) -> Result<(), String> {
    let mut names = BTreeSet::new();
    for name in volumes.iter().map(|volume| text(&volume["metadata"]["name"])) {
        if !warmpod_model::is_name(name) || name.len() > 63 || name.contains('.') {
            return Err(format!("volumeClaimTemplates: {name:?} is not a volume's name"));
        } else if !names.insert(name) {
            return Err(format!("volumeClaimTemplates has {name:?} twice"));
        }
    }
    Ok(())
}

/// The name of the PersistentVolumeClaim that a Sandbox has for one of its `volumeClaimTemplates`.
pub fn volume_name(volume: &Value, sandbox: &str) -> String {
    format!("{}-{sandbox}", text(&volume["metadata"]["name"]))
}

/// The PodSpec of a Sandbox of this name and spec.
pub fn pod_spec(spec: &Value, sandbox: &str) -> Value {
    let mut pod = spec["podTemplate"]["spec"].clone();
    for volume in items(&spec["volumeClaimTemplates"]) {
        let claim = json!({"claimName": volume_name(volume, sandbox)});
        put(&mut pod["volumes"], json!({"name": volume["metadata"]["name"], "persistentVolumeClaim": claim}));
    }
    pod
}

/// Adds an item to a list, in place of any of the same name.
fn put(list: &mut Value, item: Value) {
    let mut all = items(list).to_vec();
    let mut namesakes = all.iter_mut().filter(|other| other["name"] == item["name"]).peekable();
    if namesakes.peek().is_some() {
        namesakes.for_each(|other| other.clone_from(&item));
    } else {
        all.push(item);
    }
    *list = all.into();
}

/// Only what is edited here. The API server judges the rest when a pod is made.
fn check_shape(pod: &Value) -> Result<(), String> {
    let is_list =
        |list: &Value| list.is_null() || list.as_array().is_some_and(|all| all.iter().all(Value::is_object));
    if let Some(field) =
        ["containers", "initContainers", "volumes"].iter().find(|field| !is_list(&pod[field]))
    {
        return Err(format!("{field} must be a list of objects"));
    }
    let mut containers = items(&pod["containers"]).iter().chain(items(&pod["initContainers"]));
    if items(&pod["containers"]).is_empty() {
        Err("containers is empty".into())
    } else if containers.any(|container| !is_list(&container["env"])) {
        Err("containers: env must be a list of objects".into())
    } else {
        Ok(())
    }
}
