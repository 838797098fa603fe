//! What a pool says of failures, of its hook and of its `max`.

use super::diagnosis::*;
use super::rows::Model;
use super::*;
use crate::explain::{Shortage, shortage};

#[test]
fn each_problem_that_the_kubelet_or_the_scheduler_reports_names_its_field() {
    for (reason, message, container, field) in [
        ("ErrImagePull", "not found", "server", "image of container server"),
        ("ImagePullBackOff", "Back-off pulling image", agent::INSTALLER, "--agent-image"),
        (
            "CreateContainerConfigError",
            r#"secret "a" not found"#,
            "server",
            "env or envFrom of container server",
        ),
        (
            "CreateContainerConfigError",
            "container has runAsNonRoot and image will run as root",
            "a",
            "runAsUser",
        ),
        ("RunContainerError", "executable file not found", "server", "command"),
        ("Error", "container server exited with code 1", "server", "command"),
        ("Unschedulable", "3 Insufficient cpu.", "", "containers[].resources.requests"),
        ("Unschedulable", "1 node(s) had untolerated taint", "", "spec.template.spec.tolerations"),
        ("Unschedulable", r#"persistentvolumeclaim "a" not found"#, "", "spec.template.spec.volumes"),
        ("SomethingNew", "never seen before", "server", "spec.template"),
    ] {
        let (problem, problem_container) = (Some(Cause::new(reason, message)), Some(container.into()));
        let spec = PoolSpec { agent: Some(agent::Agent::default()), ..spec(1, 1) };
        let model = seen_as(spec, Observation { problem, problem_container, ..pending(1) });
        assert_explains(&model, reason, message, field);
        assert!(matches!(shortage(&model.state()), Shortage::Unhealthy(cause) if cause.reason == reason));
    }
}

#[test]
fn a_crash_loop_says_how_the_container_ended() {
    let problem = Some(Cause::new("CrashLoopBackOff", "back-off 10s"));
    let last_exit = Some(Cause::new("OOMKilled", "container server exited with code 137"));
    let model = seen_as(spec(1, 1), Observation { problem, last_exit, ..running(2) });
    assert_explains(&model, "CrashLoopBackOff", "code 137", "resources.limits.memory");
}

#[test]
fn each_refusal_names_what_refused_and_long_evidence_does_not_push_out_the_field() {
    let long = "é".repeat(2000);
    for (message, field) in [
        ("exceeded quota: q, requested: pods=1", "ResourceQuota"),
        ("failed quota: q: must specify limits.cpu", "Set the resources"),
        ("maximum cpu usage per Container is 1, but limit is 2", "LimitRange"),
        (r#"violates PodSecurity "restricted:latest""#, "securityContext"),
        (r#"admission webhook "a" denied the request"#, "admission policy"),
        ("error looking up service account ns/a", "serviceAccountName"),
        (&long, "spec.template"),
    ] {
        let mut model = Model::new(spec(2, 2), Vec::new());
        model.plan();
        tell(&mut model, |_| Fact::CreateRefused { cause: Cause::new("Forbidden", message) });
        assert_explains(&model, "CreateRefused", &clip(message, 700).replace('…', ""), field);
    }
}

#[test]
fn rejected_and_silent_pods_name_their_fields() {
    let model = seen_as(spec(2, 2), rejected(2));
    assert_explains(&model, "PodsRejected", "OutOfcpu", "spec.template.spec.nodeName");
    let pod = ready("a", "a", START);
    let model = Model::new(spec(1, 1), vec![after(&pod, &[silent(&pod)], START)]);
    assert_explains(&model, "PodsSilent", "timeout", "spec.probe.timeoutSeconds");
}

/// A warm pool, whose latest leases lost so many pods to the hook.
fn with_hook_failures(count: usize) -> PoolState {
    let hook = Some(Hook { port: 81, path: "/lease".into(), timeout: seconds(5) });
    let ports = Ports { declared: vec![tcp(80, "http")], ..spec(1, 1).ports };
    let spec = PoolSpec { hook, ports, ..spec(1, 9) };
    let new =
        |name: &str| started(&Pod::requested(&pool(spec.clone()), &spec, name.into(), START), "a", START);
    let failure = Fact::HookFailed { lease: "a".into(), message: "POST /lease: connection refused".into() };
    let failed = after(&grant(&new("failed"), "a"), &[failure], START);
    let mut state = Model::new(spec.clone(), vec![new("free")]).state();
    state.past.hook_failures = vec![failed; count];
    state
}

#[test]
fn a_full_pool_whose_hook_keeps_failing_is_not_ready() {
    let mut state = with_hook_failures(4);
    let evidence = "connection refused; the hook dials port 81, but the template declares only 80 (http)";
    assert_degraded(&state, "HookFailed", evidence, "spec.onLease.port");
    assert_eq!(said(&state, ConditionKind::Ready).reason, "HookFailed");
    assert_eq!(plan::plan(&state).facts, []);

    state.now = state.now + backoff::MEMORY;
    let reasons = [ConditionKind::Ready, ConditionKind::Degraded].map(|kind| said(&state, kind).reason);
    assert_eq!(reasons, ["Warm", "HookFailed"]);
}

#[test]
fn a_pool_whose_hook_refuses_payloads_stays_ready() {
    let mut state = with_hook_failures(4);
    state.past.hook_failures[0].end.as_mut().unwrap().cause.message =
        "POST /lease on 10.0.0.1:81: status 400 Bad Request".into();
    let reasons = [ConditionKind::Ready, ConditionKind::Degraded].map(|kind| said(&state, kind).reason);
    assert_eq!(reasons, ["Warm", "HookFailed"]);
}

#[test]
fn a_hooks_record_does_not_hide_what_keeps_new_pods_from_starting() {
    let mut state = with_hook_failures(4);
    state.pods = vec![Pod::requested(&state.pool, state.pool.spec.as_ref().unwrap(), "new".into(), START)];
    state.counted = Default::default();
    state.now = START + seconds(60);
    assert_eq!(said(&state, ConditionKind::Degraded).reason, "CreatePending");
}

#[test]
fn one_acquires_failures_of_the_hook_are_no_alarm_and_nor_are_those_of_an_older_revision() {
    let mut edited = with_hook_failures(4);
    edited.pool.spec.as_mut().unwrap().revision = "edited".into();
    for state in [with_hook_failures(3), edited] {
        assert_eq!(said(&state, ConditionKind::Degraded).reason, "Healthy");
    }
}

/// A pool whose one pod has been retired, and is deleted with this grace period, if at all.
fn stopping(max: u32, grace: Option<u64>, node_is_ready: bool) -> Model {
    let node = Some(NodeHealth { version: 2, ready: node_is_ready, cordoned: false });
    let deleting = grace.map(|grace| START + seconds(grace));
    let facts = [
        Fact::Observed { seen: Box::new(running(3)), node },
        Fact::Dismissed { cause: Cause::default() },
        observed(Observation { deleting, ..running(4) }),
    ];
    Model::new(spec(1, max), vec![after(&ready("a", "a", START), &facts, START)])
}

#[test]
fn terminating_pods_that_hold_max_are_explained_by_what_keeps_them() {
    for (grace, node_is_ready, evidence, field) in [
        (Some(600), true, "ends at 1970-01-01T00:26:40Z", "spec.template.spec.terminationGracePeriodSeconds"),
        (Some(600), false, "is on node a, which was not Ready", "spec.max"),
        (None, true, "a has not been deleted", "evictor"),
    ] {
        let mut model = stopping(1, grace, node_is_ready);
        model.pass(seconds(9));
        assert_healthy(&model);
        model.pass(seconds(1));
        assert_explains(&model, "PodsTerminating", evidence, field);
        assert!(matches!(shortage(&model.state()), Shortage::Starting(_)));
    }
}

#[test]
fn a_terminating_pod_is_no_obstacle_below_max_or_while_a_finalizer_keeps_it_past_its_grace_period() {
    for mut model in [stopping(2, Some(600), true), stopping(1, Some(30), true)] {
        model.pass(seconds(30));
        assert_healthy(&model);
        assert_eq!(model.plan().0, 1);
    }
}

#[test]
fn reaching_max_makes_one_event_and_a_warning_once_callers_wait() {
    let mut model = Model::new(spec(1, 1), vec![granted(&ready("a", "a", START))]);
    let mut warnings = |waiting| {
        model.waiting = waiting;
        let previous = model.pool.status.clone();
        model.plan();
        let news = announcement::between(&previous, &model.pool.status);
        for news in &news {
            assert!(news.cause.is(CauseKind::AtMax) && news.cause.message.ends_with("spec.max"), "{news:?}");
            assert_eq!(news.rest, seconds(300));
        }
        Vec::from_iter(news.iter().map(|news| news.is_warning))
    };
    assert_eq!([0, 0, 1, 2].map(&mut warnings), [vec![false], vec![], vec![true], vec![]]);
}

#[test]
fn a_pool_of_which_kubernetes_says_nothing_names_the_watcher_unless_it_is_new() {
    let mut model = Model::new(spec(1, 1), vec![ready("a", "a", START)]);
    model.plan();
    let stale = |model: &Model| PoolState { view_is_fresh: false, ..model.state() };
    assert_eq!(said(&stale(&model), ConditionKind::Degraded).reason, "Healthy");
    model.pass(seconds(15));
    assert_degraded(&stale(&model), "ViewStale", "no word from Kubernetes", "watcher");
}
