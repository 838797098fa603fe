//! The model's types as the API's messages.

use pbjson_types::Timestamp;
use warmpod_api::{Error, v1};
use warmpod_model::{Change, Lease, LeaseState, Notice, Pod, PodState, Time};
use warmpod_runtime::telemetry;

pub fn timestamp(time: Time) -> Option<Timestamp> {
    Some(Timestamp { seconds: time.0.div_euclid(1000), nanos: time.0.rem_euclid(1000) as i32 * 1_000_000 })
}

pub fn lease(lease: Lease) -> v1::Lease {
    use v1::lease::{Notice as WireNotice, State};
    let state = match lease.state {
        LeaseState::Reserved => State::Unspecified,
        LeaseState::Active => State::Active,
        LeaseState::Released => State::Released,
        LeaseState::Expired => State::Expired,
        LeaseState::Lost => State::Lost,
    };
    let notice = |notice: &Notice| match notice {
        Notice::Silent => WireNotice::Silent,
        Notice::Restarted => WireNotice::Restarted,
        Notice::Draining => WireNotice::Draining,
        Notice::Wanted => WireNotice::Wanted,
        Notice::MetadataRefused => WireNotice::MetadataRefused,
    };
    let place = lease.place;
    v1::Lease {
        id: lease.id,
        namespace: lease.namespace,
        pool: lease.pool,
        state: state.into(),
        created: false,
        key: lease.key.unwrap_or_default(),
        holder: lease.holder,
        address: place.address(place.ports.main),
        endpoints: place
            .ports
            .named
            .iter()
            .map(|(name, port)| (name.clone(), place.address(Some(*port))))
            .collect(),
        pod: Some(v1::LeasedPod {
            name: lease.pod,
            uid: place.uid,
            ip: place.ip.to_string(),
            node: place.node,
            service: place.service.unwrap_or_default(),
        }),
        ttl: Some(lease.ttl.into()),
        created_at: timestamp(lease.created_at),
        expires_at: timestamp(lease.expires_at),
        max_expires_at: timestamp(lease.max_expires_at),
        ended_at: lease.ended_at.and_then(timestamp),
        reason: lease.cause.reason,
        message: lease.cause.message,
        notices: lease.notices.keys().map(|key| notice(key).into()).collect(),
        notice_messages: lease
            .notices
            .into_iter()
            .map(|(key, why)| (notice(&key).as_str_name().into(), why))
            .collect(),
        labels: lease.metadata.labels,
        annotations: lease.metadata.annotations,
        shared: lease.shared,
        repeatable: place.repeatable,
        agent_token: String::new(),
        recycled: place.recycled,
    }
}

/// Each outcome beside the ID that it was asked for by.
pub fn results(ids: Vec<String>, outcomes: Vec<Result<Lease, Error>>) -> Vec<v1::LeaseResult> {
    use v1::lease_result::Outcome;
    let result = |(id, outcome): (String, Result<Lease, Error>)| {
        let outcome =
            outcome.map_or_else(|error| Outcome::Error(error.into()), |it| Outcome::Lease(lease(it)));
        v1::LeaseResult { id, outcome: Some(outcome) }
    };
    ids.into_iter().zip(outcomes).map(result).collect()
}

pub fn pod(pod: Pod, now: Time) -> v1::Pod {
    use v1::pod::State;
    let state = match pod.state {
        PodState::Requested => State::Requested,
        PodState::Starting => State::Starting,
        PodState::Ready => State::Ready,
        PodState::Resetting => State::Resetting,
        PodState::Suspect => State::Suspect,
        PodState::Retired => State::Retired,
        PodState::Gone => State::Gone,
    };
    let cause = pod.cause().unwrap_or_default();
    v1::Pod {
        status: pod.status(now).as_str().into(),
        uid: pod.uid().unwrap_or_default().into(),
        state: state.into(),
        ip: pod.ip().map(|ip| ip.to_string()).unwrap_or_default(),
        node: pod.node().unwrap_or_default().into(),
        draining: pod.draining.is_some(),
        lease: pod.sole_holder().unwrap_or_default().into(),
        leases: pod.holders.len() as u32,
        slots: pod.slots.unwrap_or_default(),
        reason: cause.reason,
        message: cause.message,
        created_at: timestamp(pod.created_at),
        namespace: pod.namespace,
        pool: pod.pool,
        name: pod.name,
        revision: pod.revision,
        service: pod.service.map(|service| service.name).unwrap_or_default(),
    }
}

pub fn event(change: Change) -> v1::Event {
    v1::Event {
        id: change.id as u64,
        time: timestamp(change.at),
        pool: change.pool,
        namespace: change.pod.namespace,
        pod: change.pod.name,
        r#type: change.kind,
        reason: change.cause.reason,
        message: change.cause.message,
        lease: change.lease.unwrap_or_default(),
        trace_id: telemetry::trace_id(&change.trace).into(),
    }
}
