//! What `recycle` asks of a template, and what it adds to a pod. The agent must see all that a lease can change.

use serde_json::{Value, json};

use crate::json::{default, items, push};
use crate::probe_spec::ProbeSpec;

/// Tells the agent to recycle, and which folders to restore.
const VARIABLE: &str = "WARMPOD_RECYCLE";
/// Volumes that Kubernetes itself mounts read-only.
const READ_ONLY_KINDS: [&str; 5] = ["configMap", "secret", "projected", "downwardAPI", "image"];
const PLAIN_RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

/// A field under `spec.template.spec`, and what it must be.
type Refusal = (String, String);

/// `pod` is the template's spec, which has passed the agent's own check.
pub(crate) fn check(pod: &Value) -> Result<(), String> {
    let checks = [check_pod, check_privileges, check_container, check_volumes];
    let outcome = checks.iter().try_for_each(|check| check(pod));
    outcome.map_err(|(field, demand)| format!("with spec.recycle, spec.template.spec.{field} must {demand}"))
}

/// `port` is the first TCP port that the template declares.
pub(crate) fn check_probe(pod: &Value, probe: &ProbeSpec, port: Option<u16>) -> Result<(), String> {
    let has_command = !items(&pod["containers"][0]["command"]).is_empty();
    match port {
        Some(port) if has_command && !probe.names_a_port() => Err(format!(
            "with spec.recycle, spec.probe must dial a port, as with tcpSocket: {{port: {port}}}: the template has a command and a port, and a lease would begin before its server is back"
        )),
        _ => Ok(()),
    }
}

fn require(holds: bool, field: impl Into<String>, demand: impl Into<String>) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err((field.into(), demand.into())) }
}

fn check_pod(pod: &Value) -> Result<(), Refusal> {
    let alone = "the agent can reset only its own container";
    require(items(&pod["containers"]).len() == 1, "containers", format!("have one entry: {alone}"))?;
    for (at, init) in items(&pod["initContainers"]).iter().enumerate() {
        let field = format!("initContainers[{at}].restartPolicy");
        require(init["restartPolicy"] != "Always", field, format!("not be Always: {alone}"))?;
    }
    require(pod["hostIPC"] != true, "hostIPC", "be false: a lease could leave things on the node")?;
    let token = "automountServiceAccountToken";
    require(pod[token] != true, token, format!("be false: {LASTING_TOKEN}"))?;
    require(is_absent_or(&pod["restartPolicy"], "Never"), "restartPolicy", NO_RESTART)
}

const LASTING_TOKEN: &str = "a holder could keep the token, which is good for as long as the pod lasts";
const NO_RESTART: &str = "be Never, or absent: a restarted agent cannot tell what the pod was like when new";

fn check_privileges(pod: &Value) -> Result<(), Refusal> {
    let own = &pod["containers"][0]["securityContext"];
    let field = |name: &str| format!("containers[0].securityContext.{name}");
    let inherited = |name: &str| match &own[name] {
        Value::Null if !pod["securityContext"][name].is_null() => {
            (&pod["securityContext"][name], format!("securityContext.{name}"))
        }
        value => (value, field(name)),
    };
    let unseen = "a lease could change what the agent cannot see";
    let demand = "be true: the agent restores emptyDirs alone";
    require(own["readOnlyRootFilesystem"] == true, field("readOnlyRootFilesystem"), demand)?;
    match (inherited("runAsUser"), inherited("runAsNonRoot")) {
        ((Value::Null, _), (non_root, field)) => {
            require(non_root == true, field, format!("be true, unless runAsUser is set: as root, {unseen}"))?
        }
        ((user, field), _) => require(user != 0, field, format!("not be 0: as root, {unseen}"))?,
    }
    require(own["privileged"] != true, field("privileged"), format!("be false: {unseen}"))?;
    let escalation = "allowPrivilegeEscalation";
    require(own[escalation] == false, field(escalation), format!("be false: {unseen}"))?;
    let is_all = |name: &Value| name.as_str().is_some_and(|name| name.eq_ignore_ascii_case("ALL"));
    let drops_all = items(&own["capabilities"]["drop"]).iter().any(is_all);
    require(drops_all, field("capabilities.drop"), format!("be [ALL]: {unseen}"))?;
    require(
        items(&own["capabilities"]["add"]).is_empty(),
        field("capabilities.add"),
        format!("be empty: {unseen}"),
    )?;
    require(is_absent_or(&own["procMount"], "Default"), field("procMount"), format!("be Default: {unseen}"))?;
    let (seccomp, field) = inherited("seccompProfile");
    let demand = "be RuntimeDefault, or absent: that profile keeps a lease from keyrings and namespaces";
    require(is_absent_or(&seccomp["type"], "RuntimeDefault"), field + ".type", demand)
}

fn check_container(pod: &Value) -> Result<(), Refusal> {
    let container = &pod["containers"][0];
    let field = |name: &str| format!("containers[0].{name}");
    for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
        let demand = "be absent: the kubelet knows nothing of a reset, so give the check as spec.probe";
        require(container[probe].is_null(), field(probe), demand)?;
    }
    let demand = "be absent: a reset would undo it, and runs only `command` again";
    require(container["lifecycle"]["postStart"].is_null(), field("lifecycle.postStart"), demand)?;
    require(is_absent_or(&container["restartPolicy"], "Never"), field("restartPolicy"), NO_RESTART)?;
    require(items(&container["restartPolicyRules"]).is_empty(), field("restartPolicyRules"), "be absent")?;
    for stream in ["stdin", "tty"] {
        require(container[stream] != true, field(stream), "be false: it would outlast a lease")?;
    }
    for (at, port) in items(&container["ports"]).iter().enumerate() {
        let demand = "be absent: an earlier holder could reach the pod through its node";
        require(
            port["hostPort"].as_u64().unwrap_or(0) == 0,
            field(&format!("ports[{at}].hostPort")),
            demand,
        )?;
    }
    let device = "be absent: the agent cannot clear a device";
    require(items(&container["volumeDevices"]).is_empty(), field("volumeDevices"), device)?;
    require(items(&container["resources"]["claims"]).is_empty(), field("resources.claims"), device)?;
    for kind in ["requests", "limits"] {
        for name in container["resources"][kind].as_object().into_iter().flat_map(|amounts| amounts.keys()) {
            require(
                PLAIN_RESOURCES.contains(&name.as_str()),
                field(&format!("resources.{kind}.{name}")),
                device,
            )?;
        }
    }
    Ok(())
}

fn check_volumes(pod: &Value) -> Result<(), Refusal> {
    for (at, mount) in items(&pod["containers"][0]["volumeMounts"]).iter().enumerate() {
        // The API server names a mount that has no volume.
        let Some((place, volume)) = volume_of(pod, mount) else { continue };
        let demand = "be absent: a socket or a pipe on the node can be written to through a read-only mount";
        require(volume["hostPath"].is_null(), format!("volumes[{place}].hostPath"), demand)?;
        let is_read_only =
            mount["readOnly"] == true || READ_ONLY_KINDS.iter().any(|kind| !volume[kind].is_null());
        let demand = "be true, or its volume an emptyDir: the agent restores emptyDirs alone";
        require(
            is_read_only || is_empty_dir(volume),
            format!("containers[0].volumeMounts[{at}].readOnly"),
            demand,
        )?;
        let demand =
            "not show the pod's labels or annotations: the kubelet would show the last lease's to the next";
        require(!shows_metadata(volume), format!("volumes[{place}]"), demand)?;
        let has_token = sources(volume).any(|source| !source["serviceAccountToken"].is_null());
        require(
            !has_token,
            format!("volumes[{place}]"),
            format!("have no serviceAccountToken: {LASTING_TOKEN}"),
        )?;
    }
    Ok(())
}

fn sources(volume: &Value) -> impl Iterator<Item = &Value> {
    items(&volume["projected"]["sources"]).iter().chain([volume])
}

fn shows_metadata(volume: &Value) -> bool {
    let files = sources(volume).flat_map(|source| items(&source["downwardAPI"]["items"]));
    let mut paths = files.filter_map(|file| file["fieldRef"]["fieldPath"].as_str());
    paths.any(|path| path.starts_with("metadata.labels") || path.starts_with("metadata.annotations"))
}

fn is_absent_or(value: &Value, text: &str) -> bool {
    value.is_null() || value == text
}

fn volume_of<'a>(pod: &'a Value, mount: &Value) -> Option<(usize, &'a Value)> {
    items(&pod["volumes"]).iter().enumerate().find(|(_, volume)| volume["name"] == mount["name"])
}

/// Kubernetes makes an emptyDir of a volume that names no source.
fn is_empty_dir(volume: &Value) -> bool {
    let mut fields = volume.as_object().into_iter().flatten();
    fields.all(|(key, value)| key == "name" || key == "emptyDir" || value.is_null())
}

/// Has the agent of a Pod recycle it.
pub(crate) fn add_recycling(pod: &mut Value) {
    let is_writable = |mount: &&Value| {
        mount["readOnly"] != true && volume_of(pod, mount).is_some_and(|(_, volume)| is_empty_dir(volume))
    };
    let mounts = items(&pod["containers"][0]["volumeMounts"]).iter().filter(is_writable);
    let folders = Value::from_iter(mounts.map(|mount| mount["mountPath"].clone()));
    default(pod, &["restartPolicy"], json!("Never"));
    default(pod, &["securityContext", "seccompProfile", "type"], json!("RuntimeDefault"));
    if let Some(first) = pod.pointer_mut("/containers/0") {
        // The kubelet would expand `$(NAME)` in it.
        push(first, &["env"], json!({"name": VARIABLE, "value": folders.to_string().replace('$', "$$")}));
    }
}
