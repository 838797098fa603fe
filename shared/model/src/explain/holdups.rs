//! Pods that take too long to become ready, though Kubernetes reports no problem.
//!
//! Nothing tells a wrong probe from a slow server but time. So a pod is late once it has taken twice as long as the
//! slowest of its revision's latest starts, and where there has been none, the message says that it may only be slow.

use std::time::Duration;

use super::obstacle::Obstacle;
use super::room::held_back;
use super::{probes, remedies};
use crate::cause::pods;
use crate::past::WORTH_NOTING;
use crate::{CauseKind, Phase, Pod, PodState, PoolSpec, PoolState, Time, show_duration};

/// No step of a start is late sooner than this.
const PATIENCE: Duration = Duration::from_secs(10);
/// A scheduler may have a long queue, and an agent has 15 s for a reset.
const LONG_PATIENCE: Duration = Duration::from_secs(30);
/// Pulling an image onto a new node often takes this long, however fast the last starts were.
const PULL_PATIENCE: Duration = Duration::from_secs(60);

/// The step of its start at which a pod is late.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Holdup {
    Creation,
    Service,
    Scheduling,
    Containers,
    Crashes,
    Probe,
    Readiness,
    Prober,
}

/// The slowest of the latest starts of a revision or, if it has had none, of the revision before it.
#[derive(Default)]
struct Usual {
    /// From being scheduled to running.
    containers: Duration,
    /// From running to being ready.
    server: Duration,
    /// They are this revision's own.
    is_own: bool,
}

impl Usual {
    fn of(state: &PoolState, spec: &PoolSpec) -> Usual {
        let started = &state.past.started;
        let is_own = started.iter().any(|pod| pod.revision == spec.revision);
        let mut usual = Usual { is_own, ..Usual::default() };
        for pod in started.iter().filter(|pod| !is_own || pod.revision == spec.revision) {
            let (Some(scheduled), Some(ready)) = (pod.scheduled_at, pod.ready_at) else { continue };
            usual.containers = usual.containers.max(pod.running_at.unwrap_or(ready).since(scheduled));
            usual.server = usual.server.max(ready.since(pod.running_at.unwrap_or(scheduled)));
        }
        usual
    }

    /// A sentence to add, on whether a step that has taken `span` before may only be slow.
    fn remark(&self, span: Duration) -> String {
        if self.is_own {
            let span = show_duration(Duration::from_secs(span.as_secs() + 1));
            format!(". The latest pods of this revision took under {span} for this step")
        } else {
            ". No start of this revision is on record, so if the pod is only slow, this clears by itself"
                .into()
        }
    }
}

/// `is_warned`: the kubelet has warned of a pod like it. It is asked about only one.
fn holdup(pod: &Pod, usual: &Usual, is_warned: bool, now: Time) -> Option<Holdup> {
    let late = |since: Time, patience: Duration, holdup| (now.since(since) >= patience).then_some(holdup);
    let Some(seen) = &pod.seen else { return late(pod.created_at, PATIENCE, Holdup::Creation) };
    if pod.service.as_ref().is_some_and(|service| !service.made) {
        return match pod.unanswered {
            Some(_) => Some(Holdup::Service),
            None => late(pod.created_at, LONG_PATIENCE, Holdup::Creation),
        };
    }
    if seen.last_exit.is_some() {
        return Some(Holdup::Crashes);
    }
    let Some(scheduled) = pod.scheduled_at else {
        return late(pod.created_at, LONG_PATIENCE, Holdup::Scheduling);
    };
    if seen.phase != Phase::Running {
        let least = if is_warned { PATIENCE } else { PULL_PATIENCE };
        return late(scheduled, least.max(2 * usual.containers), Holdup::Containers);
    }
    let (running, patience) = (pod.running_at.unwrap_or(scheduled), PATIENCE.max(2 * usual.server));
    let is_unproven = pod.probe.dials() && !pod.answered;
    if is_unproven && pod.unanswered.is_some() {
        let is_misdirected =
            !usual.is_own && probes::failure(pod) == CauseKind::ProbeRefused && wrong_port(pod).is_some();
        late(running, if is_misdirected { WORTH_NOTING } else { patience }, Holdup::Probe)
    } else if !seen.ready {
        late(running, patience, Holdup::Readiness)
    } else if is_unproven {
        late(running, LONG_PATIENCE + pod.probe.timeout, Holdup::Prober)
    } else {
        None
    }
}

fn wrong_port(pod: &Pod) -> Option<String> {
    probes::undeclared(pod, "probe", pod.probe.port?)
}

/// What the oldest of the late pods of this revision waits for.
pub fn late_starts(state: &PoolState, spec: &PoolSpec) -> Option<Obstacle> {
    let starting = || state.pods.iter().filter(|pod| pod.is_starting() && pod.revision == spec.revision);
    let usual = Usual::of(state, spec);
    // In a burst, pods queue for the API server, and a kubelet can warn of a mount that works at its next try.
    let is_filling = is_filling(state, spec);
    let is_warned = !is_filling && starting().any(|pod| pod.warning.is_some() && !is_running(pod));
    let late = starting().filter_map(|pod| Some((pod, holdup(pod, &usual, is_warned, state.now)?)));
    let late = Vec::from_iter(late.filter(|(_, step)| !is_filling || *step != Holdup::Creation));
    let &(pod, step) = late.iter().min_by_key(|(pod, _)| (pod.created_at, &pod.name))?;
    let count = pods(late.iter().filter(|(_, other)| *other == step).count());
    let Obstacle { cause, remedy } = describe(pod, step, &usual)?;
    let evidence = format!("{count} cannot start{}; {} {}", held_back(state, spec), pod.name, cause.message);
    Some(Obstacle::new(&cause.reason, evidence, remedy))
}

/// Whether a pod of this revision has just become ready.
fn is_filling(state: &PoolState, spec: &PoolSpec) -> bool {
    state.proof_of(spec).is_some_and(|at| state.now.since(at) < PATIENCE)
}

fn is_running(pod: &Pod) -> bool {
    pod.seen.as_ref().is_some_and(|seen| seen.phase == Phase::Running)
}

/// The evidence follows the pod's name.
fn describe(pod: &Pod, step: Holdup, usual: &Usual) -> Option<Obstacle> {
    let unanswered = pod.unanswered.as_deref().unwrap_or_default();
    Some(match step {
        Holdup::Creation => Obstacle::new(
            "CreatePending",
            if pod.seen.is_none() { "has not been created" } else { "has no Service yet" },
            "No field of the pool is at fault: the provisioner's log says why the API server, or a webhook behind \
             it, does not answer",
        ),
        Holdup::Service => Obstacle::new(
            "ServiceRefused",
            format!("does not answer yet: {unanswered}"),
            "Raise the quota or change the policy that refuses Services, or remove spec.service",
        ),
        Holdup::Scheduling => Obstacle::new(
            "NotScheduled",
            "has no node, and no scheduler has said why",
            "Check that the cluster's scheduler keeps up, or change spec.template.spec.schedulerName",
        ),
        Holdup::Containers => {
            let (node, remark) = (pod.node().unwrap_or("?"), usual.remark(usual.containers));
            let waits = format!("waits on node {node} for its containers to start");
            let (reason, evidence) = match &pod.warning {
                Some(warning) => (warning.reason.as_str(), format!("{waits}: {}", warning.message)),
                None => ("ContainersNotStarted", format!("{waits}{remark}")),
            };
            Obstacle::new(reason, evidence, remedies::for_containers(pod))
        }
        Holdup::Crashes => {
            let exit = pod.seen.as_ref()?.last_exit.as_ref()?;
            let since = pod.unanswered.as_ref().map(|error| format!(", and does not answer yet: {error}"));
            let evidence = format!("has restarted before it was ready ({exit}){}", since.unwrap_or_default());
            Obstacle::new("PodsCrashing", evidence, remedies::for_exit(pod, exit))
        }
        Holdup::Probe => {
            let (ports, remark) = (wrong_port(pod).unwrap_or_default(), usual.remark(usual.server));
            let evidence = format!("does not answer yet: {unanswered}{ports}{remark}");
            Obstacle::new(probes::failure(pod).as_str(), evidence, probes::remedy(pod))
        }
        Holdup::Readiness => {
            let warning = pod.warning.as_ref().filter(|warning| warning.reason == "Unhealthy");
            let words = pod.seen.as_ref()?.unready.iter().chain(warning);
            let words = String::from_iter(words.map(|word| format!(": {}", crate::clip(&word.message, 300))));
            let remark = usual.remark(usual.server);
            let evidence = format!("runs, but the kubelet does not call it Ready yet{words}{remark}");
            Obstacle::new("PodsNotReady", evidence, remedies::for_readiness(pod))
        }
        Holdup::Prober => Obstacle::new(
            "NotProbed",
            "is Ready in Kubernetes, but no prober has reported on it",
            "No field of the pool is at fault: run `warmpod doctor`, and check the prober and NATS",
        ),
    })
}

/// Recycled pods that are slow to be free again.
pub fn late_resets(state: &PoolState, spec: &PoolSpec) -> Option<Obstacle> {
    let patience = LONG_PATIENCE.max(2 * Usual::of(state, spec).server);
    let is_late = |pod: &&Pod| {
        pod.state == PodState::Resetting && pod.freed_at().is_some_and(|at| state.now.since(at) >= patience)
    };
    let late = || state.pods.iter().filter(is_late);
    let pod = late().min_by_key(|pod| (pod.freed_at(), &pod.name))?;
    let (what, remedy) = match pod.recycling.as_ref()?.awaits_agent {
        true => (
            "has not passed its probe since its last lease",
            format!(
                "Read `kubectl logs {}` to see why the template's command does not serve when it is started again, \
                 or lower spec.startTimeout, after which the pod is replaced",
                pod.name,
            ),
        ),
        false => (
            "still has its last lease's labels",
            "No field of the pool is at fault: the provisioner's log says why it cannot take them off".into(),
        ),
    };
    let evidence = format!("{} still being reset; {} {what}", pods(late().count()), pod.name);
    Some(Obstacle::new("ResetStalled", evidence, remedy))
}

/// The pod whose Events are worth reading, and for how long to read no more. Some problems show nowhere else,
/// such as a volume whose Secret is missing. The API server reads a whole namespace's Events to find one pod's, so
/// this names one pod of a pool, and only one that is half-way to being late.
pub fn pod_to_ask_about(state: &PoolState) -> Option<(&Pod, Duration)> {
    let spec = state.pool.spec.as_ref()?;
    let (usual, least) =
        (Usual::of(state, spec), if is_filling(state, spec) { LONG_PATIENCE } else { WORTH_NOTING });
    let waited = |pod: &Pod| {
        let seen =
            pod.seen.as_ref().filter(|seen| pod.is_starting() && !seen.ready && seen.problem.is_none())?;
        let (since, usual) = match seen.phase {
            Phase::Running => (pod.running_at?, usual.server),
            _ => (pod.scheduled_at?, usual.containers),
        };
        Some(state.now.since(since)).filter(|waited| *waited >= least.max(usual))
    };
    let waiting = state.pods.iter().filter_map(|pod| Some((pod, waited(pod)?)));
    let (pod, waited) = waiting.min_by_key(|(pod, _)| (pod.created_at, &pod.name))?;
    Some((pod, WORTH_NOTING.max(waited / 4)))
}
