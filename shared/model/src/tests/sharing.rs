//! Shared pools and their Services.

use proptest::prelude::*;
use proptest::sample::Index;

use super::rows::Model;
use super::*;

fn shared(warm: u32, max: u32, slots: u32) -> Model {
    Model::new(
        PoolSpec { sharing: Some(Sharing { slots, repeatable: false }), ..spec(warm, max) },
        Vec::new(),
    )
}

impl Model {
    /// Plans, starts what was planned, and seats the waiters on the least loaded pods.
    fn serve(&mut self, callers: usize) -> usize {
        self.waiting += callers;
        let created = self.plan().0;
        self.start_all();
        while self.waiting > 0 {
            let open = self.pods.iter_mut().filter(|pod| pod.is_grantable());
            let Some(pod) = open.min_by_key(|pod| pod.holders.len()) else { break };
            *pod = grant(pod, &format!("lease-{}-{}", self.now.0, self.waiting));
            self.waiting -= 1;
        }
        self.pass(seconds(1));
        created
    }

    fn release_all(&mut self, index: usize) {
        let pod = &self.pods[index];
        let ends = Vec::from_iter(pod.holders.iter().map(|lease| lease_ended(lease, LeaseState::Released)));
        self.pods[index] = Pod { used_at: Some(self.now), ..after(pod, &ends, self.now) };
    }

    fn live(&self) -> usize {
        self.state().count(Pod::is_live)
    }
}

#[test]
fn cold_callers_get_as_many_pods_as_seat_them_within_max() {
    for (callers, pods) in [(1, 1), (4, 1), (5, 2), (9, 3), (100, 3)] {
        let mut model = shared(0, 3, 4);
        assert_eq!((model.serve(callers), model.serve(0)), (pods, 0), "for {callers}");
    }
}

#[test]
fn warm_counts_the_pods_that_have_a_free_slot() {
    let mut model = shared(1, 5, 4);
    assert_eq!([model.serve(0), model.serve(3), model.serve(0)], [1, 0, 0]);
    assert_eq!([model.serve(1), model.serve(0)], [1, 0]);
}

#[test]
fn a_pod_stays_while_it_is_used_and_goes_once_it_has_been_idle() {
    let mut model = shared(0, 2, 1);
    model.serve(2);
    model.pass(seconds(1000));
    model.release_all(1);
    model.pass(seconds(299));
    assert_eq!(model.plan(), (0, vec![]));
    model.pass(seconds(1));
    assert_eq!(model.plan(), (0, vec!["n1".into()]));
    model.release_all(0);
    model.pass(seconds(300));
    assert_eq!(model.plan(), (0, vec!["n0".into()]));
}

#[test]
fn an_old_pod_serves_until_its_replacement_is_ready_and_then_drains() {
    let mut model = shared(0, 2, 4);
    model.serve(2);
    model.spec().revision = "newer".into();
    assert_eq!((model.plan().0, model.pods[0].is_grantable()), (1, true));
    model.start_all();
    assert_eq!((model.plan(), model.pods[0].is_grantable()), ((0, vec![]), false));
    model.release_all(0);
    assert!(!model.pods[0].is_live());
}

#[test]
fn a_discard_drains_a_pod_as_does_an_expiry_on_its_only_slot() {
    let ends = |slots, state, discard| {
        let pod = grant(&Pod { slots: Some(slots), ..ready("a", "a", START) }, "one");
        !after(&pod, &[Fact::LeaseEnded { lease: "one".into(), state, discard }], START).is_live()
    };
    let (released, expired) = (LeaseState::Released, LeaseState::Expired);
    assert_eq!([ends(1, released, false), ends(2, expired, false)], [false, false]);
    assert_eq!([ends(2, released, true), ends(1, expired, false)], [true, true]);
}

#[test]
fn a_service_passes_to_the_next_pod_of_its_kind_or_is_collected_later() {
    let mut model = shared(1, 5, 1);
    model.spec().service = Some(ServiceKind::ClusterIp);
    let spare =
        |name: &str, headless, doomed| SpareService { name: name.into(), headless, since: START, doomed };
    let mut state = model.state();
    state.spare_services = vec![
        spare("doomed", false, true),
        spare("headless", true, false),
        spare("a", false, false),
        spare("b", false, false),
    ];
    let plan = plan::plan(&state);
    assert_eq!((plan.reuse, plan.collect), (vec!["a".to_owned()], vec!["doomed".to_owned()]));
    state.now = START + seconds(300);
    assert_eq!(plan::plan(&state).collect, ["doomed", "headless", "b"]);
}

#[test]
fn a_pod_with_a_service_is_probed_through_it_and_not_before_it_is_made() {
    let service = Some(PodService::new("9lives-x", ServiceKind::ClusterIp));
    let pod = after(&Pod { service, ..requested("a", START) }, &[observed(running(2))], START);
    assert!(pod.needs_service() && !schedule::needs_probes(&pod));
    let pod = after(&pod, &[Fact::ServiceMade { ip: Some([10, 96, 0, 7].into()) }], START);
    assert!(!pod.needs_service() && schedule::needs_probes(&pod));
    assert_eq!(pod.probe_address().unwrap().to_string(), "10.96.0.7:80");
    assert_eq!(pod.service.unwrap().name, "s-9lives-x");
}

#[test]
fn after_a_restore_no_pod_is_granted_and_only_a_known_sole_lease_ends_its_pod_early() {
    let restored = |pod: &Pod| after(pod, &[Fact::Restored { max_duration: seconds(100) }], START);
    let sharer = granted(&Pod { slots: Some(2), ..ready("a", "a", START) });
    for pod in [requested("a", START), ready("a", "a", START), sharer] {
        let pod = started(
            &after(&restored(&pod), &[lease_ended("lease-a", LeaseState::Released)], START),
            "a",
            START,
        );
        assert!(
            !pod.is_grantable() && pod.is_held(START + seconds(99)) && !pod.is_held(START + seconds(100))
        );
    }
    let held = granted(&ready("a", "a", START));
    assert_eq!(restored(&held), held);
}

#[test]
fn whatever_befalls_a_shared_pool_it_keeps_to_max_spares_its_leases_and_converges() {
    let happenings = prop::collection::vec((0..8u8, any::<Index>(), 0..6u32), 0..50);
    properties::check(1000, happenings, |happenings| {
        let mut model = shared(1, 4, 3);
        for (kind, which, number) in happenings {
            match kind {
                0 | 1 => _ = model.serve(number as usize),
                2 => model.delete_all(),
                3 => model.spec().revision = format!("r{}", number % 2),
                4 => (model.spec().warm, model.spec().max) = (number / 2, number),
                5 | 6 if !model.pods.is_empty() => model.release_all(which.index(model.pods.len())),
                _ => model.pass(seconds(u64::from(number).pow(3))),
            }
            let leases = |model: &Model| model.pods.iter().map(|pod| pod.holders.len()).sum::<usize>();
            let (held, created) = (leases(&model), model.plan().0);
            let occupied = model.state().count(|pod| pod.holds_capacity(model.now));
            assert!(created == 0 || occupied <= model.spec().max as usize);
            assert_eq!(leases(&model), held);
        }
        model.waiting = 0;
        (0..model.pods.len()).for_each(|index| model.release_all(index));
        for _ in 0..30 {
            model.delete_all();
            model.pass(seconds(60));
            model.serve(0);
        }
        let (status, warm) = (status::status(&model.state()), model.spec().warm);
        assert_eq!((status.ready, status.outdated, model.live()), (warm, 0, warm as usize));
    });
}
