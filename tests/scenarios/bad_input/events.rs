use proptest::collection::vec;
use proptest::prelude::{Strategy, any, prop_oneof};

use super::junk::{field, protobuf, text};
use super::*;

/// A message with the outline of a real one. The bus is trusted with the truth of what it says, so these
/// speak of another namespace: a later field overrides an earlier one.
fn report() -> impl Strategy<Value = Vec<u8>> {
    let elsewhere = || field(1, b"elsewhere");
    let of_pod = (text(), 3..8u64, protobuf()).prop_map(move |(name, kind, fact)| {
        field(1, &field(1, &[elsewhere(), field(2, name.as_bytes()), field(kind, &fact)].concat()))
    });
    let of_pool = (text(), junk::json(), protobuf()).prop_map(|(uid, spec, more)| {
        let names = [field(1, uid.as_bytes()), field(2, b"elsewhere"), field(3, b"p")].concat();
        field(2, &[more, names, field(8, spec.to_string().as_bytes())].concat())
    });
    let other =
        (1..8u64, protobuf()).prop_map(move |(kind, body)| field(kind, &[body, elsewhere()].concat()));
    prop_oneof![of_pod, of_pool, other]
}

/// Changes only wake a loop, so they may say anything, also about a real pod.
fn change(namespace: String, pod: String) -> impl Strategy<Value = Vec<u8>> {
    let kinds = proptest::sample::select(&["Retired", "Suspected", "Gone", "Leased", "Addressed", "\0"][..]);
    (protobuf(), kinds, text()).prop_map(move |(more, kind, pool)| {
        let fields = [(3, &*namespace), (4, &pod), (5, "bystander"), (6, &pool), (7, kind)];
        field(1, &[more, fields.map(|(tag, text)| field(tag, text.as_bytes())).concat()].concat())
    })
}

#[test]
fn no_event_stops_a_service_or_touches_a_lease() {
    QUIET.run(async |stack| {
        fill_bystander(stack).await;
        let (held, peaks) = (stack.acquire("bystander").await, Peaks::of(stack));
        // No field has the number 0, so noise cannot happen to be a true report.
        let noise = || vec(any::<u8>(), 0..100).prop_map(|noise| [noise, vec![0; 200]].concat());
        let changes = change(stack.namespace().into(), pod_of(&held).into());
        let huge = vec![0xff; 900_000];
        for message in cases(300, prop_oneof![5 => report(), 1 => noise()]).into_iter().chain([huge.clone()])
        {
            stack.publish("warmpod.facts.observed", message).await;
        }
        for message in
            cases(150, prop_oneof![3 => changes, 1 => protobuf(), 1 => noise()]).into_iter().chain([huge])
        {
            stack.publish("warmpod.changes.retired", message).await;
        }

        // This takes all five services, and their messages queue behind the bad ones.
        stack.fill("p", json!({})).await;
        let lease = stack.acquire("p").await;
        stack.client.release(&lease.id).await.unwrap();
        stack.event(pod_of(&lease), "Gone").await;
        for service in ["cache", "prober", "evictor", "provisioner"] {
            let counted = async || stack.service(service).metric("warmpod_bus_malformed_total").await > 0.0;
            eventually(&format!("{service} has counted some"), counted).await;
        }
        peaks.assert_bounded(stack);
        assert_eq!(stack.lease(&held).await.state(), State::Active);
        assert!(stack.kubernetes.keeps(pod_of(&held)).await);
        assert_bystander_is_served(stack).await;
    });
}
