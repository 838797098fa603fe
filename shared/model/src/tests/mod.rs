mod acquires;
mod agents;
mod auto_warm;
mod decisions;
mod diagnosis;
mod drains;
mod formats;
mod history;
mod holdups;
mod kubelet;
mod leases;
mod metadata;
mod obstacles;
mod plans;
mod properties;
mod queues;
mod ranking;
mod recycling;
mod restores;
mod rows;
mod sharing;
mod status_paces;
mod tallies;
mod trials;
mod unplaced;
mod usage;
mod values;

use std::time::Duration;

use crate::*;

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

const START: Time = Time(1_000_000);
const HEALTHY: Option<NodeHealth> = Some(NodeHealth { version: 1, ready: true, cordoned: false });

fn spec(warm: u32, max: u32) -> PoolSpec {
    PoolSpec {
        warm,
        max,
        reserve: 0,
        max_per_caller: None,
        revision: "new".into(),
        probe: Probe { check: Check::Tcp, port: Some(80), timeout: seconds(1), period: seconds(10) },
        ports: Ports { main: Some(80), ..Ports::default() },
        ttl: seconds(60),
        max_duration: seconds(3600),
        drain_timeout: seconds(1800),
        start_timeout: seconds(600),
        suspect_grace: seconds(30),
        idle_timeout: seconds(300),
        max_age: None,
        strict: false,
        sharing: None,
        service: None,
        hook: None,
        agent: None,
        recycle: None,
        auto_warm: None,
        metadata: MetadataPolicy::default(),
    }
}

fn pool(spec: PoolSpec) -> Pool {
    Pool {
        uid: "pool-uid".into(),
        namespace: "ns".into(),
        name: "p".into(),
        generation: 1,
        spec: Some(spec),
        invalid: None,
        deleting: false,
        gone: false,
        status: PoolStatus::default(),
    }
}

fn pending(version: u64) -> Observation {
    Observation {
        uid: "uid".into(),
        version,
        owner: Some("pool-uid".into()),
        node: Some("a".into()),
        ..Observation::default()
    }
}

fn running(version: u64) -> Observation {
    Observation {
        phase: Phase::Running,
        ready: true,
        ip: Some([10, 0, 0, 1].into()),
        containers: vec!["c".into()],
        ..pending(version)
    }
}

fn rejected(version: u64) -> Observation {
    Observation {
        phase: Phase::Failed,
        rejected: true,
        problem: Some(Cause::new("OutOfcpu", "no room")),
        ..pending(version)
    }
}

fn observed(seen: Observation) -> Fact {
    Fact::Observed { seen: Box::new(seen), node: HEALTHY }
}

fn after(pod: &Pod, facts: &[Fact], now: Time) -> Pod {
    facts.iter().fold(pod.clone(), |pod, fact| transition(&pod, fact, now).0)
}

fn requested(name: &str, now: Time) -> Pod {
    Pod::requested(&pool(spec(1, 1)), &spec(1, 1), name.into(), now)
}

fn started(pod: &Pod, node: &str, now: Time) -> Pod {
    let seen = Observation { node: Some(node.into()), ..running(2) };
    after(
        pod,
        &[observed(seen.clone()), Fact::Answered { incarnation: seen.incarnation(), named: false }],
        now,
    )
}

fn ready(name: &str, node: &str, now: Time) -> Pod {
    started(&requested(name, now), node, now)
}

fn silent(pod: &Pod) -> Fact {
    Fact::Silent { incarnation: pod.incarnation(), cause: Cause::new("ProbeFailed", "timeout") }
}

/// As the pod is read after a grant, which wins only if the pod is on offer.
fn grant(pod: &Pod, lease: &str) -> Pod {
    let new = pod.is_grantable().then(|| lease.to_owned());
    pod.clone().held_by(pod.holders.iter().cloned().chain(new).collect(), pod.used_at)
}

fn granted(pod: &Pod) -> Pod {
    grant(pod, &format!("lease-{}", pod.name))
}

fn lease_ended(lease: &str, state: LeaseState) -> Fact {
    Fact::LeaseEnded { lease: lease.into(), state, discard: false }
}

/// An acquire of one pod, which waits for ten seconds.
fn request(holder: &str) -> request::Request {
    request::Request {
        namespace: "ns".into(),
        pool: "p".into(),
        holder: holder.into(),
        key: None,
        batch: false,
        size: request::Size::ONE,
        priority: request::Priority::Normal,
        wait: seconds(10),
        ttl: None,
        metadata: Metadata::default(),
        payload: Default::default(),
    }
}
