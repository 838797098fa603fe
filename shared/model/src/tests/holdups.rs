//! Pods that are late, though Kubernetes reports no problem.

use super::diagnosis::*;
use super::rows::Model;
use super::*;
use crate::CauseKind::{ProbeFailed, ProbeRefused, ProbeTimeout};
use crate::explain::{Shortage, pod_to_ask_about, shortage};

const REFUSED: &str = "connection refused";

fn probing(check: Check, declared: Vec<DeclaredPort>) -> PoolSpec {
    let spec = spec(1, 10);
    PoolSpec { probe: Probe { check, ..spec.probe }, ports: Ports { declared, ..spec.ports }, ..spec }
}

fn http() -> Check {
    Check::Http { path: "/healthz".into(), headers: Vec::new(), tls: false }
}

fn answer(model: &mut Model) {
    tell(model, |pod| Fact::Answered { incarnation: pod.incarnation(), named: false });
}

/// Its free pod is taken, and the next runs.
fn start_another(model: &mut Model) {
    model.change(PodState::Ready, |pod, _| granted(pod));
    model.plan();
    tell(model, |_| observed(running(2)));
}

#[test]
fn a_probe_of_a_port_that_the_template_lacks_is_explained_after_five_seconds_and_callers_keep_their_code() {
    let udp = DeclaredPort { name: None, number: 80, protocol: "UDP".into() };
    let mut model = seen_as(probing(http(), vec![tcp(8080, "http"), udp]), running(2));
    fail_probes(&mut model, ProbeRefused, REFUSED, 4);
    assert_healthy(&model);
    fail_probes(&mut model, ProbeRefused, REFUSED, 1);
    let evidence =
        "connection refused; the probe dials port 80, but the template declares only 8080 (http), 80/UDP";
    assert_explains(&model, "ProbeRefused", evidence, "spec.probe.httpGet.port");
    assert!(matches!(shortage(&model.state()), Shortage::Starting(why) if why.contains(evidence)));
}

#[test]
fn each_way_for_a_probe_to_fail_names_its_own_field() {
    for (check, kind, error, field) in [
        (Check::Tcp, ProbeRefused, REFUSED, "spec.probe.tcpSocket.port"),
        (http(), ProbeTimeout, "no answer within 1s", "spec.probe.timeoutSeconds"),
        (http(), ProbeFailed, "status 404 Not Found", "spec.probe.httpGet.path"),
        (Check::Grpc { service: "a".into() }, ProbeFailed, "gRPC status 5", "spec.probe.grpc.service"),
    ] {
        let mut model = seen_as(probing(check, vec![tcp(80, "http")]), running(2));
        fail_probes(&mut model, kind, error, 9);
        assert_healthy(&model);
        fail_probes(&mut model, kind, error, 1);
        assert_explains(
            &model,
            kind.as_str(),
            &format!("{error}. No start of this revision is on record"),
            field,
        );
    }
}

#[test]
fn the_evidence_follows_the_probe_but_changes_once_in_five_seconds_at_most() {
    let mut model = seen_as(probing(http(), Vec::new()), running(2));
    fail_probes(&mut model, ProbeRefused, REFUSED, 7);
    fail_probes(&mut model, ProbeFailed, "status 404", 3);
    assert_explains(&model, "ProbeFailed", "status 404", "spec.probe.httpGet.path");
    let mut messages = Vec::from_iter((0..60).map(|code| {
        fail_probes(&mut model, ProbeFailed, &format!("status {code}"), 1);
        said(&model.state(), ConditionKind::Degraded)
    }));
    messages.dedup();
    assert_eq!(messages.len(), 13);
}

#[test]
fn a_slow_server_alarms_at_its_first_start_only_and_keeps_its_pods() {
    let mut model = seen_as(probing(http(), vec![tcp(9090, "metrics")]), running(2));
    fail_probes(&mut model, ProbeRefused, REFUSED, 90);
    assert_explains(&model, "ProbeRefused", "if the pod is only slow, this clears by itself", "port");
    assert_eq!(model.plan(), (0, Vec::new()));
    answer(&mut model);
    let news = announcement::between(&model.pool.status, &status::status(&model.state()));
    assert_eq!(Vec::from_iter(news.iter().map(|news| &*news.cause.reason)), ["Recovered"]);

    start_another(&mut model);
    fail_probes(&mut model, ProbeRefused, REFUSED, 179);
    assert_healthy(&model);
    assert_eq!(said(&model.state(), ConditionKind::Ready).reason, "Filling");
    fail_probes(&mut model, ProbeRefused, REFUSED, 1);
    assert_explains(&model, "ProbeRefused", "took under 1m31s for this step", "port");
    assert_eq!(model.plan(), (0, Vec::new()));
}

#[test]
fn a_new_revision_has_the_time_of_the_old_and_is_not_called_failing_for_being_late() {
    let mut model = seen_as(probing(http(), Vec::new()), running(2));
    model.pass(seconds(20));
    answer(&mut model);
    model.plan();
    model.spec().revision = "edited".into();
    model.plan();
    tell(&mut model, |_| observed(running(2)));
    fail_probes(&mut model, ProbeRefused, REFUSED, 39);
    assert_healthy(&model);
    fail_probes(&mut model, ProbeRefused, REFUSED, 1);
    let state = model.state();
    assert_degraded(&state, "ProbeRefused", "revision new serves until a pod of edited is ready", "port");
    let reasons = [ConditionKind::Ready, ConditionKind::UpToDate].map(|kind| said(&state, kind).reason);
    assert_eq!(reasons, ["Warm", "RollingOut"]);
}

#[test]
fn a_long_pull_does_not_count_against_the_server() {
    let mut model = seen_as(spec(1, 1), pending(1));
    model.pass(seconds(59));
    assert_healthy(&model);
    model.pass(seconds(1));
    assert_explains(&model, "ContainersNotStarted", "on node a", "spec.template.spec.initContainers");
    tell(&mut model, |_| observed(running(2)));
    fail_probes(&mut model, ProbeRefused, REFUSED, 9);
    assert_healthy(&model);
}

#[test]
fn a_pool_does_not_recover_just_because_a_pod_that_timed_out_is_replaced() {
    let mut model = seen_as(spec(1, 10), running(2));
    fail_probes(&mut model, ProbeRefused, REFUSED, 600);
    model.plan();
    assert_explains(&model, "PodsSilent", "not ready within 10m", "spec.probe.tcpSocket.port");
    let finding = Finding::Condemned { cause: Cause::new("NotAnswering", REFUSED), disputed: true };
    model.change(PodState::Suspect, |pod, at| {
        after(pod, &[Fact::Verdict { suspicion: 1, at, finding: finding.clone() }], at)
    });
    model.plan();
    assert_explains(&model, "PodsFailing", REFUSED, "spec.probe.tcpSocket.port");
    assert!(matches!(shortage(&model.state()), Shortage::Starting(_)));
}

#[test]
fn a_volume_without_its_secret_is_explained_by_the_kubelets_event_about_one_pod() {
    let mut model = seen_as(spec(3, 3), pending(1));
    let asked = |model: &Model| pod_to_ask_about(&model.state()).map(|(pod, rest)| (pod.name.clone(), rest));
    assert_eq!(asked(&model), None);
    model.pass(seconds(10));
    assert_eq!(asked(&model), Some(("n0".into(), seconds(5))));
    let warned = Fact::Warned { cause: Some(Cause::new("FailedMount", r#"secret "keys" not found"#)) };
    let (pod, events) = transition(&model.pods[0], &warned, model.now);
    assert_eq!((events.len(), transition(&pod, &warned, model.now).1.len()), (1, 0));
    model.pods[0] = pod;
    let evidence =
        r#"3 pods cannot start; n0 waits on node a for its containers to start: secret "keys" not found"#;
    assert_explains(&model, "FailedMount", evidence, "spec.template.spec.volumes");

    tell(&mut model, |_| Fact::Warned { cause: None });
    assert_healthy(&model);
    model.pass(seconds(390));
    assert_eq!(asked(&model), Some(("n0".into(), seconds(100))));
}

#[test]
fn a_pod_that_the_kubelet_never_calls_ready_is_explained_whether_or_not_it_is_dialled() {
    for (check, reason, field) in [
        (Check::Kubelet, "ContainersNotReady", "readinessProbe"),
        (Check::Tcp, "ReadinessGatesNotReady", "spec.template.spec.readinessGates"),
    ] {
        let seen = Observation { ready: false, unready: Some(Cause::new(reason, "[server]")), ..running(2) };
        let mut model = seen_as(probing(check, Vec::new()), seen);
        answer(&mut model);
        tell(&mut model, |_| Fact::Warned { cause: Some(Cause::new("Unhealthy", "statuscode: 500")) });
        assert_healthy(&model);
        model.pass(seconds(10));
        assert_explains(&model, "PodsNotReady", "Ready yet: [server]: statuscode: 500", field);
    }
}

#[test]
fn a_container_that_crashes_is_explained_also_while_it_runs_between_crashes() {
    let last_exit = Some(Cause::new("OOMKilled", "container server exited with code 137"));
    let model = seen_as(spec(1, 1), Observation { last_exit, ..running(2) });
    assert_explains(&model, "PodsCrashing", "code 137", "resources.limits.memory");
}

#[test]
fn a_refused_service_is_explained_at_once() {
    let mut model = seen_as(PoolSpec { service: Some(ServiceKind::ClusterIp), ..spec(1, 1) }, running(2));
    let cause = Cause::new("ServiceRefused", "its Service was refused: exceeded quota");
    tell(&mut model, |pod| Fact::Silent { incarnation: pod.incarnation(), cause: cause.clone() });
    assert_explains(&model, "ServiceRefused", "exceeded quota", "spec.service");
}

#[test]
fn a_silent_api_server_scheduler_or_prober_is_named() {
    let mut uncreated = Model::new(spec(1, 1), Vec::new());
    uncreated.plan();
    for (mut model, reason, whom) in [
        (uncreated, "CreatePending", "API server"),
        (seen_as(spec(1, 1), Observation { node: None, ..pending(1) }), "NotScheduled", "schedulerName"),
        (seen_as(spec(1, 1), running(2)), "NotProbed", "prober"),
    ] {
        model.pass(seconds(9));
        assert_healthy(&model);
        model.pass(seconds(22));
        assert_explains(&model, reason, "n0", whom);
    }
}

#[test]
fn a_recycled_pod_whose_server_does_not_come_back_is_explained() {
    let mut model = seen_as(PoolSpec { recycle: Some(Recycle { max_uses: 9 }), ..spec(1, 1) }, running(2));
    answer(&mut model);
    model.change(PodState::Ready, |pod, now| {
        after(&grant(pod, "a"), &[lease_ended("a", LeaseState::Released)], now)
    });
    model.pass(seconds(29));
    assert_healthy(&model);
    model.pass(seconds(1));
    assert_explains(&model, "ResetStalled", "has not passed its probe", "spec.startTimeout");
}
