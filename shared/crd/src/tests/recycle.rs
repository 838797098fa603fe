use warmpod_model::Metadata;
use warmpod_model::agent::{Agent, PORT};

use super::*;
use crate::{pod_manifest, policy_manifest, release_patch};

fn recyclable() -> Value {
    let security = json!({
        "readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
    });
    let mounts = json!([
        {"name": "work", "mountPath": "/work/$(HOME)"},
        {"name": "bare", "mountPath": "/tmp"},
        {"name": "bare", "mountPath": "/seen", "readOnly": true},
        {"name": "settings", "mountPath": "/etc/app"},
        {"name": "data", "mountPath": "/data", "readOnly": true},
    ]);
    let pod = json!({
        "securityContext": {"runAsUser": 1000},
        "initContainers": [{"name": "seed"}],
        "containers": [{"name": "a", "ports": [{"containerPort": 80}], "securityContext": security, "volumeMounts": mounts}],
        "volumes": [
            {"name": "work", "emptyDir": {}},
            {"name": "bare"},
            {"name": "settings", "configMap": {"name": "app"}},
            {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
        ],
    });
    let mut spec = spec_with("/template/spec", pod);
    (spec["agent"], spec["recycle"]) = (json!({}), json!({"maxUses": 100}));
    spec
}

/// With one field of the pod set, which is given as in a refusal.
fn with(field: &str, value: Value) -> Value {
    let mut spec = recyclable();
    let steps = field.split(['.', '[', ']']).filter(|step| !step.is_empty());
    let slot = steps.fold(&mut spec["template"]["spec"], |parent, step| match step.parse::<usize>() {
        Ok(at) => &mut parent[at],
        Err(_) => &mut parent[step],
    });
    *slot = value;
    spec
}

#[test]
fn a_template_that_cannot_be_proved_clean_is_refused_with_the_field_to_change() {
    let labels = json!({"items": [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels['a']"}}]});
    for (field, value) in [
        ("containers", json!([{"name": "a"}, {"name": "b"}])),
        ("initContainers[0].restartPolicy", json!("Always")),
        ("hostIPC", json!(true)),
        ("automountServiceAccountToken", json!(true)),
        ("volumes[2]", json!({"name": "settings", "projected": {"sources": [{"serviceAccountToken": {}}]}})),
        ("containers[0].ports[0].hostPort", json!(8080)),
        ("restartPolicy", json!("Always")),
        ("securityContext.runAsUser", json!(0)),
        ("securityContext.seccompProfile.type", json!("Unconfined")),
        ("containers[0].securityContext.runAsUser", json!(0)),
        ("containers[0].securityContext.readOnlyRootFilesystem", Value::Null),
        ("containers[0].securityContext.privileged", json!(true)),
        ("containers[0].securityContext.allowPrivilegeEscalation", Value::Null),
        ("containers[0].securityContext.capabilities.drop", json!(["NET_RAW"])),
        ("containers[0].securityContext.capabilities.add", json!(["CHOWN"])),
        ("containers[0].securityContext.procMount", json!("Unmasked")),
        ("containers[0].securityContext.seccompProfile.type", json!("Localhost")),
        ("containers[0].startupProbe", json!({})),
        ("containers[0].lifecycle.postStart", json!({})),
        ("containers[0].tty", json!(true)),
        ("containers[0].volumeDevices", json!([{}])),
        ("containers[0].resources.limits.gpu", json!(1)),
        ("containers[0].volumeMounts[4].readOnly", json!(false)),
        ("volumes[3].hostPath", json!({"path": "/run"})),
        ("volumes[2]", json!({"name": "settings", "downwardAPI": labels})),
        ("volumes[2]", json!({"name": "settings", "projected": {"sources": [{"downwardAPI": labels}]}})),
    ] {
        let error = read(&with(field, value)).unwrap_err();
        assert!(
            error.starts_with(&format!("with spec.recycle, spec.template.spec.{field} must ")),
            "{error}"
        );
    }
    assert!(read(&with("securityContext", json!({}))).unwrap_err().contains("runAsNonRoot must be true"));
    read(&with("securityContext", json!({"runAsNonRoot": true}))).unwrap();
}

#[test]
fn recycling_needs_an_agent_and_no_service() {
    for (field, value) in [("agent", Value::Null), ("service", json!({"headless": true}))] {
        let mut spec = recyclable();
        spec[field] = value;
        assert!(read(&spec).unwrap_err().contains(&format!("spec.{field}")));
    }
}

#[test]
fn a_server_that_each_reset_starts_anew_needs_a_probe_of_its_own() {
    let unprobed = |mut spec: Value| {
        spec["probe"]["httpGet"].take();
        read(&spec).map(drop)
    };
    let mut server = with("containers[0].command", json!(["serve"]));
    assert!(read(&server).is_ok());
    assert!(
        unprobed(server.clone())
            .unwrap_err()
            .contains("spec.probe must dial a port, as with tcpSocket: {port: 80}")
    );
    let mut trusting = server.clone();
    trusting["probe"]["kubelet"] = json!({});
    assert!(unprobed(trusting).unwrap_err().contains("spec.probe must dial a port"));
    assert_eq!(unprobed(recyclable()), Ok(()));
    server["template"]["spec"]["containers"][0]["ports"] = json!([]);
    assert_eq!(unprobed(server), Ok(()));
}

#[test]
fn recycling_makes_a_revision_and_sizing_does_not() {
    let revision = |field: &str, value| {
        let mut spec = recyclable();
        spec[field] = value;
        read(&spec).unwrap().0.revision
    };
    let usual = read(&recyclable()).unwrap().0.revision;
    assert_ne!(revision("recycle", Value::Null), usual);
    assert_ne!(revision("recycle", json!({"maxUses": 5})), usual);
    assert_eq!(revision("autoWarm", json!({"hitRate": 0.99})), usual);
}

#[test]
fn the_agent_is_told_the_writable_folders_and_is_never_restarted() {
    let spec = recyclable();
    let pod = pod_manifest(&requested(&read(&spec).unwrap().0), &spec["template"], &[], "")["spec"].take();
    let variable = json!({"name": "WARMPOD_RECYCLE", "value": r#"["/work/$$(HOME)","/tmp"]"#});
    assert_eq!(pod["containers"][0]["env"], json!([variable]));
    assert_eq!(pod["restartPolicy"], "Never");
    assert_eq!(pod["securityContext"]["seccompProfile"]["type"], "RuntimeDefault");
}

#[test]
fn callers_reach_the_agent_alone() {
    let agent = Agent { callers: vec![json!({"podSelector": {}})], ..Agent::default() };
    let rules =
        |agent: &Agent| policy_manifest(&pool(), agent, true, "system").unwrap()["spec"]["ingress"].take();
    assert_eq!(rules(&agent)[0]["from"].as_array().unwrap().len(), 1);
    assert_eq!(
        rules(&agent)[1],
        json!({"from": agent.callers, "ports": [{"protocol": "TCP", "port": PORT}]})
    );
    // A rule with no peers would admit everybody.
    assert_eq!(rules(&Agent::default()).as_array().unwrap().len(), 1);
}

#[test]
fn a_release_takes_the_leases_keys_off_and_leaves_the_guard_on() {
    let entries = |keys: &[&str]| keys.iter().map(|key| (key.to_string(), "x".to_string())).collect();
    let metadata = Metadata { labels: entries(&["a"]), annotations: entries(&["b", crate::DO_NOT_DISRUPT]) };
    let patch = release_patch("uid", &metadata, 7, true)["metadata"].take();
    assert_eq!(patch["labels"], json!({"a": null, "warmpod.dev/lease": "in-use"}));
    let guard = json!({"b": null, crate::DO_NOT_DISRUPT: "true", crate::SAFE_TO_EVICT: "false", "warmpod.dev/uses": "7"});
    assert_eq!(patch["annotations"], guard);
}
