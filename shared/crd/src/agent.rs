//! What `agent` asks of a template, and what it adds to a pod.

use serde_json::{Value, json};
use warmpod_model::agent::{INSTALLER, PORT, PORT_NAME};

use crate::AGENT_LABEL;
use crate::json::{default, items, push};

/// The name of the init container and of the volume.
const NAME: &str = INSTALLER;
const FOLDER: &str = "/.warmpod";
const IN_WARMPODS_IMAGE: &str = "/usr/local/bin/warmpod-agent";

/// `pod` is the template's spec.
pub(crate) fn check(pod: &Value) -> Result<(), String> {
    let refuse =
        |field: &str, why: &str| Err(format!("spec.template.spec.{field} cannot go with spec.agent: {why}"));
    for field in ["hostPID", "shareProcessNamespace"] {
        if pod[field] == true {
            return refuse(
                field,
                "only as its container's process 1 is the agent safe from the code that it runs",
            );
        }
    }
    if pod["hostNetwork"] == true {
        return refuse("hostNetwork", "no NetworkPolicy isolates such a pod");
    }
    let first = &pod["containers"][0];
    if items(&first["command"]).is_empty() && !items(&first["args"]).is_empty() {
        return refuse(
            "containers[0].args without a command",
            "the agent takes the place of the image's ENTRYPOINT, so give that as `command`",
        );
    }
    for kind in ["containers", "initContainers", "volumes"] {
        for (at, entry) in items(&pod[kind]).iter().enumerate() {
            if entry["name"] == NAME {
                return refuse(&format!("{kind}[{at}].name"), &format!("warmpod adds its own {NAME}"));
            }
            if items(&entry["volumeMounts"]).iter().any(|mount| mount["name"] == NAME) {
                return refuse(
                    &format!("{kind}[{at}].volumeMounts"),
                    &format!("{NAME} holds the agent's program"),
                );
            }
            let is_agents = |port: &Value| port["containerPort"] == PORT || port["name"] == PORT_NAME;
            if items(&entry["ports"]).iter().any(is_agents) {
                return refuse(
                    &format!("{kind}[{at}].ports"),
                    &format!("{PORT_NAME}, {PORT}, is the agent's"),
                );
            }
        }
    }
    Ok(())
}

/// Makes the agent process 1 of a Pod's first container. An init container copies it there from `image`.
pub fn add_agent(manifest: &mut Value, image: &str) {
    default(manifest, &["metadata", "labels", AGENT_LABEL], json!("true"));
    let Some(first) = manifest.pointer_mut("/spec/containers/0").filter(|first| first.is_object()) else {
        return;
    };
    let installer = installer(first, image);
    if let Some(Value::Array(command)) = default(first, &["command"], json!([])) {
        command.splice(0..0, [json!(format!("{FOLDER}/{NAME}")), json!("run"), json!("--")]);
    }
    // Read-only, or the code could put a program of its own there for the container's next start.
    push(first, &["volumeMounts"], json!({"name": NAME, "mountPath": FOLDER, "readOnly": true}));
    push(first, &["ports"], json!({"name": PORT_NAME, "containerPort": PORT}));
    let uid = json!({"fieldRef": {"fieldPath": "metadata.uid"}});
    push(first, &["env"], json!({"name": "WARMPOD_POD_UID", "valueFrom": uid}));
    push(&mut manifest["spec"], &["volumes"], json!({"name": NAME, "emptyDir": {}}));
    for kind in ["containers", "initContainers"] {
        manifest["spec"]
            .get_mut(kind)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .for_each(drop_raw_sockets);
    }
    push(&mut manifest["spec"], &["initContainers"], installer);
}

/// With the first container's user and resources, it passes whatever policy and quota that does, and changes neither
/// the pod's requests nor its class of service.
fn installer(first: &Value, image: &str) -> Value {
    let mut security =
        pick(&first["securityContext"], &["runAsUser", "runAsGroup", "runAsNonRoot", "seccompProfile"]);
    security["allowPrivilegeEscalation"] = false.into();
    security["readOnlyRootFilesystem"] = true.into();
    security["capabilities"] = json!({"drop": ["ALL"]});
    let amounts = |kind: &str| pick(&first["resources"][kind], &["cpu", "memory", "ephemeral-storage"]);
    json!({
        "name": NAME,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": [IN_WARMPODS_IMAGE, "install", FOLDER],
        "volumeMounts": [{"name": NAME, "mountPath": FOLDER}],
        "securityContext": security,
        "resources": {"requests": amounts("requests"), "limits": amounts("limits")},
    })
}

/// Runtimes give root NET_RAW, with which it would read the token off the pod's network. A template may still add it.
fn drop_raw_sockets(container: &mut Value) {
    let capabilities = &container["securityContext"]["capabilities"];
    let is_raw =
        |name: &str| ["ALL", "NET_RAW", "CAP_NET_RAW"].iter().any(|raw| raw.eq_ignore_ascii_case(name));
    let mut named =
        ["add", "drop"].iter().flat_map(|list| items(&capabilities[list])).filter_map(Value::as_str);
    if !named.any(is_raw) {
        push(container, &["securityContext", "capabilities", "drop"], json!("NET_RAW"));
    }
}

fn pick(object: &Value, keys: &[&str]) -> Value {
    Value::Object(keys.iter().filter_map(|key| Some((key.to_string(), object.get(key)?.clone()))).collect())
}
