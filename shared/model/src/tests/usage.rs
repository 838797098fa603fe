//! The arithmetic of usage.

use std::ops::Range;

use proptest::prelude::*;

use super::properties::check;
use super::*;
use crate::usage::{LONGEST_WINDOW, PodLife, Step, Usage, Window};

fn life(state: PodState, events: &[(i64, EventKind)]) -> PodLife {
    PodLife {
        created_at: Time(0),
        ready_at: Some(Time(100)),
        retired_at: None,
        set_aside_at: None,
        state,
        is_held: false,
        is_shared: false,
        requests: Resources::parse([("cpu", "500m"), ("memory", "2")]),
        events: events.iter().map(|(at, kind)| (Time(*at), *kind)).collect(),
        leases: Vec::new(),
    }
}

/// The milliseconds starting, free and leased.
fn times(life: &PodLife, during: Range<i64>) -> [i64; 3] {
    let usage = life.timeline().usage(&(Time(during.start)..Time(during.end)), 1);
    [usage.starting_pod_seconds, usage.free_pod_seconds, usage.leased_pod_seconds]
        .map(|it| (it * 1000.0).round() as i64)
}

#[test]
fn a_pod_is_free_only_while_it_could_be_granted() {
    use EventKind::*;
    use PodState::{Ready, Resetting, Starting, Suspect};
    let retired = |life| PodLife { retired_at: Some(Time(320)), ..life };
    let held = |life| PodLife { is_held: true, ..life };
    for (life, expected) in [
        (life(Ready, &[]), [100, 900, 0]),
        (PodLife { ready_at: None, ..life(Starting, &[]) }, [1000, 0, 0]),
        (retired(PodLife { ready_at: None, ..life(PodState::Gone, &[]) }), [320, 0, 0]),
        (retired(life(PodState::Gone, &[(300, Leased), (320, Released)])), [100, 200, 20]),
        (life(Ready, &[(300, Leased), (320, Released), (350, Recycled)]), [100, 850, 20]),
        (life(Resetting, &[(300, Leased), (320, Released)]), [100, 200, 20]),
        (life(Ready, &[(200, Suspected), (600, Cleared)]), [100, 500, 0]),
        (held(life(Suspect, &[(300, Leased), (400, Suspected)])), [100, 200, 700]),
        // What happened after the span shows how the pod was within it.
        (held(life(Ready, &[(1500, Leased)])), [100, 900, 0]),
        (PodLife { set_aside_at: Some(Time(400)), ..life(Ready, &[]) }, [100, 300, 600]),
    ] {
        assert_eq!(times(&life, 0..1000), expected, "{life:?}");
    }
    // The events from before the span are not known.
    for (life, expected) in [
        (held(life(Ready, &[])), [0, 0, 500]),
        (life(Suspect, &[]), [0, 0, 0]),
        (life(Ready, &[(600, Recycled)]), [0, 400, 0]),
        (life(Ready, &[(600, Released), (700, Recycled)]), [0, 300, 100]),
        (life(Resetting, &[(1500, Released)]), [0, 0, 500]),
    ] {
        assert_eq!(times(&life, 500..1000), expected, "{life:?}");
    }
}

#[test]
fn a_start_counts_where_it_ends_and_idle_time_costs_the_pods_requests() {
    let timeline = life(PodState::Ready, &[]).timeline();
    assert_eq!(timeline.usage(&(Time(0)..Time(100)), 3).mean_start(), None);
    let usage = timeline.usage(&(Time(100)..Time(2100)), 3);
    assert_eq!((usage.starts, usage.mean_start().map(|it| (it * 1000.0).round())), (3, Some(100.0)));
    assert_eq!(
        [usage.free_pod_seconds, usage.free_cpu_seconds, usage.free_memory_byte_seconds],
        [6.0, 3.0, 12.0]
    );
}

#[test]
fn each_millisecond_of_a_shared_pod_counts_once_wherever_the_span_is_cut() {
    check(500, (prop::collection::vec((100..1000i64, 0..200i64), 0..12), 0..1000i64), |(leases, cut)| {
        let leases = Vec::from_iter(leases.into_iter().map(|(from, length)| Time(from)..Time(from + length)));
        let held =
            (0..1000).filter(|at| leases.iter().any(|lease| lease.contains(&Time(*at)))).count() as i64;
        // An expiry leaves an event even on a shared pod.
        let life = PodLife { is_shared: true, leases, ..life(PodState::Ready, &[(500, EventKind::Expired)]) };
        let (before, after) = (times(&life, 0..cut), times(&life, cut..1000));
        assert_eq!([0, 1, 2].map(|state| before[state] + after[state]), [100, 900 - held, held]);
    });
}

#[test]
fn a_percentile_of_waits_is_never_too_low_and_at_most_a_fifth_too_high() {
    assert_eq!((Usage::default().wait_percentile(95), Usage::default().hit_rate()), (None, None));
    check(500, prop::collection::vec((1..3_600_000u64, 0..12u32), 1..60), |waits| {
        let mut waits = Vec::from_iter(
            waits.into_iter().map(|(ms, halvings)| Duration::from_millis((ms >> halvings).max(1))),
        );
        let mut replicas = [Usage::default(), Usage::default()];
        waits.iter().enumerate().for_each(|(nth, wait)| replicas[nth % 2].note_wait(*wait));
        let [mut sum, other] = replicas;
        sum.add(&other);
        waits.sort();
        let exact = waits[(waits.len() * 95).div_ceil(100) - 1].as_secs_f64();
        assert!((0.999_999..1.2).contains(&(sum.wait_percentile(95).unwrap() / exact)));
    });
}

#[test]
fn a_window_has_few_points_without_gaps_from_rows_that_are_kept() {
    let week = LONGEST_WINDOW.as_millis() as i64;
    let lengths = prop_oneof![
        60_000..=week,
        60_000..8_000_000i64,
        prop::sample::select(vec![1_200_000, 7_200_000, week])
    ];
    check(1000, (lengths, 0..2 * week, 0..10_000_000i64), |(length, age, phase)| {
        let end = Time(10 * week + phase);
        let window = Window::last(Duration::from_millis(length as u64), Time(end.0 - age)..end);
        let covered = end.0 - window.span.start.0;
        assert!(length.min(age) <= covered && covered <= age.min(length + window.step.0));
        assert!(window.step.kept_from(end + seconds(10)) <= window.first());

        let hit = Usage { hits: 1, ..Usage::default() };
        let rows = [window.first(), window.step.start(end + seconds(7200))].map(|start| (start, hit.clone()));
        let points = window.points(&rows);
        assert!(points.len() <= 121 && points.windows(2).all(|pair| pair[0].span.end == pair[1].span.start));
        assert_eq!(points[0].span.start..points[points.len() - 1].span.end, window.span);
        assert_eq!(points.iter().map(|point| point.usage.hits).sum::<u64>(), window.total(&rows).usage.hits);
    });
    assert!(Step::ALL.windows(2).all(|pair| pair[1].0 % pair[0].0 == 0));
}

#[test]
fn settings_have_the_fields_names_and_nothing_that_may_be_a_secret() {
    let check = Check::Http {
        path: "/up?key=secret".into(),
        headers: vec![("a".into(), "secret".into())],
        tls: false,
    };
    let spec = PoolSpec { probe: Probe { check, ..spec(1, 2).probe }, ..spec(1, 2) };
    let template = r#"{"spec": {"containers": [{"image": "web:1", "args": ["secret"], "env": [{"name": "A", "value": "secret"}],
        "resources": {"limits": {"cpu": 2, "memory": "1Gi"}, "requests": {"memory": "64Mi"}}}, {"image": "log:2"}]}}"#;
    let all = settings::settings(&spec, template);
    let value = |wanted| all.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.as_str());
    assert_eq!(
        ["image", "requests", "probe", "lease.ttl", "maxAge"].map(value),
        [Some("web:1, log:2"), Some("cpu=2, memory=64Mi"), Some("httpGet /up on port 80"), Some("1m"), None]
    );
    assert!(!format!("{all:?}").contains("secret"));
}
