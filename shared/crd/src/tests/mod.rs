use serde_json::{Value, json};
use warmpod_model::{Check, Observation, Pod, Pool, PoolSpec, PoolStatus, Time};

use crate::spec::read;

mod agent;
mod recycle;

/// As the API server returns it, with one value replaced.
fn spec_with(pointer: &str, value: Value) -> Value {
    let mut spec = json!({
        "warm": 1, "max": 10, "lease": {"ttl": "60s", "maxDuration": "24h"}, "update": {"type": "Rolling"},
        "startTimeout": "10m", "suspectGrace": "30s", "idleTimeout": "5m",
        "probe": {"httpGet": {"port": 80, "path": "/", "scheme": "HTTP", "httpHeaders": []}, "timeoutSeconds": 1, "periodSeconds": 10},
        "template": {"metadata": {"creationTimestamp": null}, "spec": {
            "containers": [{"name": "a", "ports": [{"containerPort": 9000}, {"name": "http", "containerPort": 8080}]}],
            "initContainers": [{"name": "b", "restartPolicy": "Always", "ports": [{"name": "proxy", "containerPort": 15000}]}],
        }},
    });
    *spec.pointer_mut(pointer).unwrap() = value;
    spec
}

fn valid(pointer: &str, value: Value) -> PoolSpec {
    read(&spec_with(pointer, value)).unwrap().0
}

#[test]
fn a_port_is_a_number_or_a_name_and_the_address_has_the_templates_first() {
    for (port, number) in [(json!(81), 81), (json!("81"), 81), (json!("http"), 8080), (json!("proxy"), 15000)]
    {
        let spec = valid("/probe/httpGet/port", port);
        assert_eq!((spec.probe.port, spec.ports.main, spec.ports.named.len()), (Some(number), Some(9000), 2));
    }
    assert_eq!(valid("/template/spec", json!({"containers": [{"name": "a"}]})).ports.main, Some(80));
}

#[test]
fn a_path_needs_no_leading_slash() {
    let expected = Check::Http { path: "/up?a=b%20c".into(), headers: Vec::new(), tls: false };
    assert_eq!(valid("/probe/httpGet/path", json!("up?a=b c")).probe.check, expected);
}

#[test]
fn a_fault_is_named_by_its_field() {
    for (pointer, value, problem) in [
        ("/probe/httpGet/port", json!(70_000), "spec.probe.httpGet.port: 70000 is not from 1 to 65535"),
        ("/probe/httpGet/path", json!("/a\r\nX: y"), "spec.probe.httpGet.path"),
        (
            "/probe/httpGet/httpHeaders",
            json!([{"name": "X", "value": "a\r\nY: b"}]),
            "spec.probe.httpGet.httpHeaders",
        ),
        ("/lease/ttl", json!("0s"), "spec.lease.ttl is 0s, and must be from 1s to 365d"),
        ("/template", json!({"containers": []}), "unknown field `containers`, expected `metadata` or `spec`"),
        ("/template/spec/containers", json!([]), "spec.template.spec.containers is empty"),
        (
            "/template/metadata",
            json!({"labels": {"version": 2}}),
            "spec.template.metadata.labels.version: invalid type",
        ),
        ("/template/metadata", json!({"labels": {"warmpod.dev/lease": "x"}}), "warmpod's own prefix"),
    ] {
        let error = read(&spec_with(pointer, value)).unwrap_err();
        assert!(error.contains(problem), "{error}");
    }
}

#[test]
fn only_the_template_and_the_probe_make_a_revision_and_no_release_changes_it() {
    assert_eq!(valid("/warm", json!(1)).revision, "c5aeae609b");
    assert_eq!(valid("/suspectGrace", json!("1h")).revision, "c5aeae609b");
    assert_ne!(valid("/probe/periodSeconds", json!(5)).revision, "c5aeae609b");
    assert_ne!(valid("/template/spec/containers/0/name", json!("z")).revision, "c5aeae609b");
}

#[test]
fn a_reserve_and_a_limit_for_each_caller_leave_the_revision_as_it_is() {
    let mut spec = spec_with("/warm", json!(1));
    (spec["reserve"], spec["lease"]["maxPerCaller"]) = (json!(2), json!(3));
    let (spec, _) = read(&spec).unwrap();
    assert_eq!((spec.reserve, spec.max_per_caller, &*spec.revision), (2, Some(3), "c5aeae609b"));
}

/// With a `kubelet` probe, and a template that declares these ports.
fn undialled(ports: Value, more: Value) -> Result<PoolSpec, String> {
    let mut spec = spec_with("/probe", json!({"kubelet": {}, "timeoutSeconds": 1, "periodSeconds": 10}));
    spec["template"]["spec"] = json!({"containers": [{"name": "a", "ports": ports}]});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    read(&spec).map(|(spec, _)| spec)
}

#[test]
fn a_kubelet_probe_has_no_port_and_its_pods_have_one_only_if_they_declare_it() {
    let spec = undialled(json!([]), json!({})).unwrap();
    assert_eq!((spec.probe.check, spec.probe.port, spec.ports.main), (Check::Kubelet, None, None));
    let spec = undialled(json!([{"containerPort": 81}]), json!({})).unwrap();
    assert_eq!((spec.probe.port, spec.ports.main), (None, Some(81)));
    let both = json!({"kubelet": {}, "tcpSocket": {"port": 1}, "timeoutSeconds": 1, "periodSeconds": 10});
    assert!(read(&spec_with("/probe", both)).unwrap_err().contains("exactly one of"));
}

#[test]
fn without_a_port_a_hook_names_its_own_and_a_service_is_headless() {
    let hook = |port: Value| json!({"onLease": {"port": port, "path": "/", "timeoutSeconds": 5}});
    assert!(
        undialled(json!([]), hook(Value::Null)).unwrap_err().contains("spec.onLease.port: it must be set")
    );
    assert_eq!(undialled(json!([]), hook(json!(82))).unwrap().hook.unwrap().port, 82);

    let service = |headless: bool| json!({"service": {"headless": headless}});
    assert!(undialled(json!([]), service(false)).unwrap_err().contains("headless: true"));
    assert!(undialled(json!([{"containerPort": 53, "protocol": "UDP"}]), service(false)).is_ok());
    let pod = requested(&undialled(json!([]), service(true)).unwrap());
    let made = crate::service_manifest(&pod, pod.service.as_ref().unwrap());
    assert_eq!((&made["spec"]["clusterIP"], &made["spec"]["ports"]), (&json!("None"), &json!([])));
    let on_host = json!({"spec": {"hostNetwork": true, "containers": [{"name": "a"}]}});
    assert_eq!(crate::pod_manifest(&pod, &on_host, &[], "")["spec"]["containers"], json!([{"name": "a"}]));
}

fn pool() -> Pool {
    let (uid, namespace, name, status) = ("uid".into(), "ns".into(), "p".into(), PoolStatus::default());
    Pool {
        uid,
        namespace,
        name,
        generation: 1,
        spec: None,
        invalid: None,
        deleting: false,
        gone: false,
        status,
    }
}

fn requested(spec: &PoolSpec) -> Pod {
    Pod::requested(&pool(), spec, "p-1".into(), Time(0))
}

fn manifest(template: Value) -> Value {
    crate::pod_manifest(&requested(&valid("/warm", json!(1))), &template, &["bad".into()], "")
}

#[test]
fn a_volumes_claim_can_be_named_after_its_pod() {
    let volumes = |claim: &str| json!([{"persistentVolumeClaim": {"claimName": claim}}, {"emptyDir": {}}]);
    let pod = manifest(json!({"spec": {"volumes": volumes("data-$(POD_NAME)")}}));
    assert_eq!(
        pod["spec"]["volumes"],
        volumes(&format!("data-{}", pod["metadata"]["name"].as_str().unwrap()))
    );
}

#[test]
fn a_pod_keeps_what_its_template_asks_for() {
    let required = json!({"nodeSelectorTerms": []});
    let pod = manifest(json!({
        "metadata": {"name": "ignored", "labels": {"app": "a"}},
        "spec": {"automountServiceAccountToken": true, "futureField": 1, "affinity": {"nodeAffinity": {"required": required}}},
    }));
    assert_eq!((&pod["metadata"]["name"], &pod["metadata"]["labels"]["app"]), (&json!("p-1"), &json!("a")));
    assert_eq!(
        (&pod["spec"]["automountServiceAccountToken"], &pod["spec"]["futureField"]),
        (&json!(true), &json!(1))
    );
    let affinity = &pod["spec"]["affinity"]["nodeAffinity"];
    assert_eq!(affinity["required"], required);
    assert_eq!(
        affinity["preferredDuringSchedulingIgnoredDuringExecution"][0]["preference"]["matchFields"][0]["values"],
        json!(["bad"])
    );
    assert_eq!(manifest(json!({"spec": {"affinity": "odd"}}))["spec"]["affinity"], "odd");
}

fn observe(status: Value) -> Observation {
    crate::observe(&serde_json::from_value(json!({"metadata": {}, "status": status})).unwrap())
}

#[test]
fn a_rejection_is_told_by_the_phase_and_not_by_its_reason() {
    let rejected = observe(json!({"phase": "Failed", "reason": "SomethingNew", "message": "no"}));
    assert!(rejected.rejected && rejected.end().unwrap().reason == "SomethingNew");
    let evicted = observe(json!({"phase": "Failed", "reason": "Evicted", "podIP": "10.0.0.1"}));
    assert!(!evicted.rejected && evicted.end().is_some());
    assert_eq!(observe(json!({"phase": "Running", "reason": "OutOfcpu"})).end(), None);
}

#[test]
fn an_exit_is_explained_without_what_the_container_wrote() {
    let exit =
        json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "the holder's data"}});
    let container =
        json!({"name": "a", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": exit});
    let seen = observe(json!({"phase": "Failed", "containerStatuses": [container]}));
    assert_eq!(seen.end().unwrap().to_string(), "OOMKilled: container a exited with code 137");
}

#[test]
fn a_problem_names_its_container() {
    let waiting = json!({"waiting": {"reason": "ErrImagePull"}});
    let container =
        json!({"name": "a", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": waiting});
    assert_eq!(observe(json!({"initContainerStatuses": [container]})).problem_container.unwrap(), "a");
}

#[test]
fn a_warning_holds_until_the_kubelet_says_something_else() {
    let event = |version: &str, kind: &str, reason: &str| {
        let metadata = json!({"resourceVersion": version});
        serde_json::from_value(
            json!({"metadata": metadata, "involvedObject": {}, "type": kind, "reason": reason}),
        )
        .unwrap()
    };
    let warning = crate::warning(&[event("10", "Warning", "FailedMount"), event("9", "Normal", "Pulled")]);
    assert_eq!(warning.unwrap().reason, "FailedMount");
    assert_eq!(
        crate::warning(&[event("9", "Warning", "FailedMount"), event("10", "Normal", "Pulled")]),
        None
    );
}

#[test]
fn a_warning_about_a_probe_keeps_neither_its_url_nor_its_output() {
    for (details, kept) in [
        ("HTTP probe failed with statuscode: 404", ": statuscode: 404"),
        (r#"Get "http://10.0.0.1/ready?key=hunter2": connect: connection refused"#, ": connection refused"),
        ("cannot log in with hunter2", ""),
    ] {
        let message = format!("Readiness probe failed: {details}");
        let event = json!({"metadata": {}, "involvedObject": {}, "type": "Warning", "reason": "Unhealthy", "message": message});
        let warning = crate::warning(&[serde_json::from_value(event).unwrap()]).unwrap();
        assert_eq!(warning.message, format!("Readiness probe failed{kept}"));
    }
}
