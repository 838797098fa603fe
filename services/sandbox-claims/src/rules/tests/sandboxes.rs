use warmpod_model::Time;

use super::*;
use crate::rules::notices::{LeaseState, Notices};
use crate::rules::sandbox::{State, Write, next_write, status};
use crate::rules::{
    BLOCKED, FAILED, INVALID_VOLUMES, NOT_READY, READY, SANDBOX_EXPIRED, SUCCEEDED, SUSPENDED,
};

const HASH: &str = "agents.x-k8s.io/sandbox-name-hash";

fn new(spec: Value) -> State {
    let pod = json!({"spec": {"containers": [{"name": "main"}], "restartPolicy": "Never"}});
    let volumes = json!([{"metadata": {"name": "data", "labels": {"tier": "fast"}}, "spec": {}}]);
    let spec = merge(json!({"podTemplate": pod, "volumeClaimTemplates": volumes, "service": true}), spec);
    State::new(object("a", spec), Time(0))
}

/// Does what the API server would until nothing is left to write, and names the writes.
fn settle(state: &mut State) -> Vec<String> {
    let mut done = Vec::new();
    for _ in 0..2 {
        while let Some(write) = next_write(state) {
            assert!(done.len() < 10, "it never settles: {done:?}");
            match write {
                Write::Create(kind, object) => {
                    done.push(format!("create {} {}", kind.name(), object.name()));
                    state.put(kind, object);
                }
                Write::Patch(kind, object, patch) => {
                    done.extend((kind != Kind::Sandbox).then(|| format!("patch {}", kind.name())));
                    state.put(kind, patched(&object, &patch));
                }
                Write::Delete(kind, _) => {
                    done.push(format!("delete {}", kind.name()));
                    match kind {
                        Kind::Pod => state.pod = None,
                        Kind::Service => state.service = None,
                        _ => return done,
                    }
                }
            }
        }
        state.sandbox = patched(&state.sandbox, &json!({"status": status(state, None, &settings())}));
    }
    done
}

fn edit(state: &mut State, spec: Value) -> Vec<String> {
    state.sandbox = patched(&state.sandbox, &json!({"spec": spec}));
    settle(state)
}

fn pod_becomes(state: &mut State, patch: Value) -> Vec<String> {
    state.pod = Some(patched(state.pod.as_ref().unwrap(), &patch));
    settle(state)
}

fn running(spec: Value) -> State {
    let mut state = new(spec);
    settle(&mut state);
    let conditions = json!([{"type": "Ready", "status": "True"}]);
    pod_becomes(
        &mut state,
        json!({"status": {"phase": "Running", "conditions": conditions, "podIPs": [{"ip": "10.0.0.1"}]}}),
    );
    state
}

fn leased() -> State {
    let mut state = running(json!({}));
    state.sandbox =
        patched(&state.sandbox, &json!({"metadata": {"annotations": {"warmpod.dev/lease": "id"}}}));
    state.lease = LeaseState::Live(Notices::default());
    state
}

fn reason<'a>(state: &'a State, kind: &str) -> &'a str {
    crate::object::text(&state.sandbox.condition(kind)["reason"])
}

#[test]
fn volumes_come_before_the_pod_that_mounts_them() {
    let mut state = new(json!({}));
    assert_eq!(
        settle(&mut state),
        ["create PersistentVolumeClaim data-a", "create Pod a", "create Service a"]
    );
    let pod = state.pod.as_ref().unwrap();
    assert_eq!(
        pod["spec"]["volumes"],
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data-a"}}])
    );
    assert_eq!(state.volumes["data-a"]["metadata"]["labels"], json!({"tier": "fast", HASH: "e40c292c"}));
    assert_eq!((pod.label(HASH), reason(&state, "Ready")), ("e40c292c", NOT_READY));

    let state = running(json!({}));
    let status = &state.sandbox["status"];
    assert_eq!((reason(&state, "Ready"), reason(&state, "Suspended")), (READY, "NotSuspended"));
    assert_eq!(
        (&status["podIPs"], &status["serviceFQDN"]),
        (&json!(["10.0.0.1"]), &json!("a.ns.svc.cluster.local"))
    );
    assert_eq!(status["selector"], format!("{HASH}=e40c292c"));
}

#[test]
fn suspension_and_expiry_take_no_volume() {
    let mut state = running(json!({}));
    assert_eq!(edit(&mut state, json!({"operatingMode": "Suspended"})), ["delete Pod"]);
    assert_eq!((reason(&state, "Ready"), reason(&state, "Suspended")), (SUSPENDED, "PodTerminated"));
    assert_eq!(edit(&mut state, json!({"operatingMode": "Running"})), ["create Pod a"]);
    assert_eq!(reason(&state, "Restarted"), "");

    assert_eq!(
        edit(&mut state, json!({"shutdownTime": "1970-01-01T00:00:00Z"})),
        ["delete Pod", "delete Service"]
    );
    assert_eq!(reason(&state, "Ready"), SANDBOX_EXPIRED);
    assert_eq!(crate::object::fields(&state.sandbox["status"]).count(), 1);
    assert_eq!(edit(&mut state.clone(), json!({"shutdownPolicy": "Delete"})), ["delete Sandbox"]);
    assert_eq!(edit(&mut state, json!({"shutdownTime": null})), ["create Pod a", "create Service a"]);
}

#[test]
fn a_pod_that_is_lost_is_replaced_and_one_that_finished_is_not() {
    let mut state = running(json!({}));
    let deleted = json!({"metadata": {"deletionTimestamp": "now"}, "status": {"phase": "Failed"}});
    assert!(pod_becomes(&mut state, deleted).is_empty());
    assert_eq!((reason(&state, "Ready"), reason(&state, "Finished")), (NOT_READY, ""));
    state.pod = None;
    assert_eq!(settle(&mut state), ["create Pod a"]);
    assert_eq!(reason(&state, "Restarted"), "PodReplaced");

    let evicted = json!({"phase": "Failed", "conditions": [{"type": "DisruptionTarget", "status": "True"}]});
    assert_eq!(pod_becomes(&mut state, json!({"status": evicted})), ["delete Pod", "create Pod a"]);
    assert!(pod_becomes(&mut state, json!({"status": {"phase": "Succeeded"}})).is_empty());
    assert_eq!((reason(&state, "Ready"), reason(&state, "Finished")), (SUCCEEDED, SUCCEEDED));
    edit(&mut state, json!({"shutdownTime": "1970-01-01T00:00:00Z"}));
    assert_eq!((reason(&state, "Ready"), reason(&state, "Finished")), (SANDBOX_EXPIRED, SUCCEEDED));
}

#[test]
fn a_leased_pod_that_is_gone_is_replaced_once_its_lease_says_that_it_had_not_finished() {
    let gone = |lease| State { pod: None, lease, ..leased() };
    assert!(settle(&mut gone(LeaseState::Unknown)).is_empty());
    let mut lost = gone(LeaseState::None);
    assert_eq!(settle(&mut lost), ["create Pod a"]);
    assert_eq!(lost.sandbox.annotation("warmpod.dev/lease"), "");

    let mut finished = gone(LeaseState::Finished(Cause::new(FAILED, "OOMKilled")));
    assert!(settle(&mut finished).is_empty());
    finished.lease = LeaseState::None;
    assert!(settle(&mut finished).is_empty() && reason(&finished, "Finished") == FAILED);
    edit(&mut finished, json!({"operatingMode": "Suspended"}));
    assert_eq!(edit(&mut finished, json!({"operatingMode": "Running"})), ["create Pod a"]);
}

#[test]
fn a_leases_notices_stay_while_warmpod_cannot_be_asked() {
    let notice = |reason| Some(Cause::new(reason, "why"));
    let notices = Notices { silent: notice("Silent"), draining: notice("Draining"), restarted: None };
    let mut state = leased();
    for (lease, ready) in
        [(LeaseState::Live(notices), NOT_READY), (LeaseState::Unknown, NOT_READY), (LeaseState::None, READY)]
    {
        state.lease = lease;
        settle(&mut state);
        assert_eq!((reason(&state, "Ready"), reason(&state, "Draining").is_empty()), (ready, ready == READY));
    }
}

#[test]
fn a_restart_is_shown_with_its_reason_and_without_the_containers_own_words() {
    let mut state = running(json!({}));
    let exit = json!({"reason": "OOMKilled", "exitCode": 137, "message": "a secret"});
    let container = json!({"name": "main", "restartCount": 2, "lastState": {"terminated": exit}});
    pod_becomes(&mut state, json!({"status": {"containerStatuses": [container]}}));
    let message = "OOMKilled: container main exited with code 137 (restart 2)";
    assert_eq!(state.sandbox.condition("Restarted")["message"], message);
}

#[test]
fn an_object_of_its_name_is_taken_only_if_it_is_free_and_marked() {
    let stranger = object("other", json!({}));
    for (kind, name) in [(Kind::Pod, "a"), (Kind::Service, "a"), (Kind::Volume, "data-a")] {
        let plain =
            patched(&object(name, json!({"clusterIP": "None"})), &json!({"metadata": {"uid": "found"}}));
        let marked = patched(&plain, &json!({"metadata": {"labels": {"agents.x-k8s.io/adoptable": "true"}}}));
        let taken = [Kind::Sandbox, Kind::WarmPool].map(|owner| owned_by(owner, &stranger, &marked));
        for found in taken.into_iter().chain([plain]) {
            let mut state = new(json!({}));
            state.put(kind, found);
            let mut done = settle(&mut state);
            assert_eq!(reason(&state, "Ready"), BLOCKED);
            assert_eq!(done.contains(&"create Pod a".into()), kind == Kind::Service);
            done.extend(edit(&mut state, json!({"operatingMode": "Suspended", "service": false})));
            done.extend(edit(&mut state, json!({"shutdownTime": "1970-01-01T00:00:00Z"})));
            assert!(!done.iter().any(|write| write.contains(kind.name())), "{done:?}");
        }
        let mut state = new(json!({}));
        state.put(kind, marked);
        assert!(settle(&mut state).contains(&format!("patch {}", kind.name())));
        assert_eq!(reason(&state, "Ready"), NOT_READY);
    }
}

#[test]
fn a_volume_without_a_name_starts_nothing() {
    let mut state = new(json!({"volumeClaimTemplates": [{"spec": {}}], "service": null}));
    assert!(settle(&mut state).is_empty() && reason(&state, "Ready") == INVALID_VOLUMES);
}

#[test]
fn the_pods_metadata_follows_the_template_and_leaves_others_alone() {
    let with = |labels: Value| json!({"podTemplate": {"metadata": {"labels": labels}}});
    let mut state = running(json!({}));
    let forged = json!({"a": "1", HASH: "other", "warmpod.dev/pool": "p", "agents.x-k8s.io/sandbox-template-ref-hash": "x"});
    edit(&mut state, with(forged));
    pod_becomes(&mut state, json!({"metadata": {"labels": {"added": "by hand"}}}));
    assert_eq!(edit(&mut state, with(json!({"a": null, "b": "2"}))), ["patch Pod"]);
    assert_eq!(
        state.pod.unwrap()["metadata"]["labels"],
        json!({HASH: "e40c292c", "added": "by hand", "b": "2"})
    );
}

#[test]
fn a_service_has_each_port_once_under_a_name_of_its_own() {
    let ports = json!([{"containerPort": 80}, {"containerPort": 53, "protocol": "UDP", "name": "p-80-tcp"}]);
    let sidecar = json!({"restartPolicy": "Always", "ports": [{"containerPort": 90, "name": "web"}, {"containerPort": 80}]});
    let pod = json!({"containers": [{"ports": ports}], "initContainers": [sidecar, {"ports": [{"containerPort": 1}]}]});
    let mut state = running(json!({"podTemplate": {"spec": pod}}));
    let ports = crate::object::items(&state.service.as_ref().unwrap()["spec"]["ports"]);
    let ports = Value::from_iter(ports.iter().map(|port| json!([port["name"], port["port"]])));
    assert_eq!(ports, json!([["p-80-tcp", 53], ["p-80-tcp-2", 80], ["web", 90]]));
    assert!(edit(&mut state, json!({"service": null})).is_empty());
    assert_eq!(edit(&mut state, json!({"service": false})), ["delete Service"]);
}
