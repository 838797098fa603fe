use warmpod_model::agent::{Agent, Network, PORT};

use super::*;
use crate::{add_agent, policy_manifest};

/// With `agent: {}`, no probe, and this pod.
fn with_agent(pod: Value) -> Value {
    let mut spec = spec_with("/template/spec", pod);
    spec.as_object_mut().unwrap().remove("probe");
    spec["agent"] = json!({});
    spec
}

fn pod_with(container: Value) -> Value {
    let mut pod = manifest(json!({"spec": {"containers": [container]}}));
    add_agent(&mut pod, "warmpod:1");
    pod["spec"].take()
}

#[test]
fn an_agent_stands_in_for_the_probe_and_the_hook() {
    let (spec, _) = read(&with_agent(json!({"containers": [{"name": "a"}]}))).unwrap();
    assert_eq!((spec.probe.port, spec.hook.unwrap().port), (Some(PORT), PORT));
    assert_eq!((spec.ports.main, spec.ports.named["warmpod-agent"]), (Some(PORT), PORT));

    let mut own = spec_with("/warm", json!(1));
    own["agent"] = json!({});
    let (spec, _) = read(&own).unwrap();
    assert_eq!((spec.probe.port, spec.ports.main, spec.hook.unwrap().port), (Some(80), Some(9000), PORT));
    own["template"]["spec"] = json!({"containers": [{"name": "a"}]});
    assert_eq!(read(&own).unwrap().0.ports.main, Some(80));
}

#[test]
fn an_agent_makes_a_revision_and_its_network_does_not() {
    let revision = |agent: Value| {
        let mut spec = spec_with("/warm", json!(1));
        spec["agent"] = agent;
        read(&spec).unwrap().0.revision
    };
    assert_ne!(revision(json!({})), revision(Value::Null));
    assert_eq!(revision(json!({})), revision(json!({"network": "None", "callers": [{"podSelector": {}}]})));
}

#[test]
fn a_template_that_would_expose_or_displace_the_agent_is_refused() {
    let plain = json!([{"name": "a"}]);
    for (pod, field) in [
        (json!({"containers": plain, "hostPID": true}), "hostPID"),
        (json!({"containers": plain, "shareProcessNamespace": true}), "shareProcessNamespace"),
        (json!({"containers": plain, "hostNetwork": true}), "hostNetwork"),
        (json!({"containers": [{"name": "a", "args": ["x"]}]}), "containers[0].args without a command"),
        (json!({"containers": plain, "volumes": [{"name": "warmpod-agent"}]}), "volumes[0].name"),
        (
            json!({"containers": [{"volumeMounts": [{"name": "warmpod-agent"}], "name": "a"}]}),
            "containers[0].volumeMounts",
        ),
        (json!({"containers": [{"name": "a", "ports": [{"containerPort": PORT}]}]}), "containers[0].ports"),
    ] {
        let error = read(&with_agent(pod)).unwrap_err();
        assert!(error.contains(&format!("spec.template.spec.{field} cannot go with spec.agent")), "{error}");
    }
}

#[test]
fn the_agent_runs_the_templates_command_from_a_folder_that_the_code_cannot_write() {
    let pod = pod_with(json!({"name": "a", "command": ["serve"], "args": ["--fast"]}));
    let first = &pod["containers"][0];
    assert_eq!(first["command"], json!(["/.warmpod/warmpod-agent", "run", "--", "serve"]));
    assert_eq!((&first["args"], &first["volumeMounts"][0]["readOnly"]), (&json!(["--fast"]), &json!(true)));
    assert_eq!(pod["initContainers"][0]["image"], "warmpod:1");
}

#[test]
fn the_installer_has_the_first_containers_user_and_resources_but_for_its_devices() {
    let resources = json!({"limits": {"cpu": "1", "example.com/gpu": 1}});
    let pod = pod_with(json!({"name": "a", "securityContext": {"runAsUser": 7}, "resources": resources}));
    let installer = &pod["initContainers"][0];
    assert_eq!(installer["securityContext"]["runAsUser"], 7);
    assert_eq!(installer["resources"]["limits"], json!({"cpu": "1"}));
}

#[test]
fn raw_sockets_are_dropped_unless_the_template_names_them() {
    for (given, made) in [
        (Value::Null, json!({"drop": ["NET_RAW"]})),
        (json!({"drop": ["MKNOD"]}), json!({"drop": ["MKNOD", "NET_RAW"]})),
        (json!({"drop": ["ALL"]}), json!({"drop": ["ALL"]})),
        (json!({"add": ["NET_RAW"]}), json!({"add": ["NET_RAW"]})),
    ] {
        let pod = pod_with(json!({"name": "a", "securityContext": {"capabilities": given}}));
        assert_eq!(pod["containers"][0]["securityContext"]["capabilities"], made);
    }
}

#[test]
fn a_policy_admits_warmpod_and_the_callers_and_lets_out_what_the_network_says() {
    let callers = vec![json!({"podSelector": {"matchLabels": {"app": "caller"}}})];
    let policy =
        |network| policy_manifest(&pool(), &Agent { network, callers: callers.clone() }, false, "system");
    let public = policy(Network::Public).unwrap()["spec"].take();
    let from = &public["ingress"][0]["from"];
    assert_eq!(from[0]["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"], "system");
    assert_eq!((from.as_array().unwrap().len(), &from[1]), (2, &callers[0]));
    let barred = public["egress"][1]["to"][0]["ipBlock"]["except"].as_array().unwrap();
    assert!(
        ["169.254.0.0/16", "10.0.0.0/8", "240.0.0.0/4"].iter().all(|range| barred.contains(&json!(range)))
    );

    let closed = policy(Network::None).unwrap()["spec"].take();
    assert_eq!((&closed["egress"], &closed["policyTypes"]), (&json!([]), &json!(["Ingress", "Egress"])));
    assert_eq!(policy(Network::Unmanaged), None);
}
