//! A new revision is tried, while the last proven one serves.

use super::rows::Model;
use super::*;

/// A warm pool whose revision has just become `edited`.
fn edited(warm: u32, max: u32) -> Model {
    let mut model = Model::new(spec(warm, max), Vec::new());
    model.plan();
    model.start_all();
    model.plan();
    model.spec().revision = "edited".into();
    model
}

/// One second in a cluster with room for so many pods, in which those of `edited` start only if it `works`.
fn tick(model: &mut Model, room: usize, works: bool) {
    model.plan();
    model.delete_all();
    settle(model, room, works);
}

fn settle(model: &mut Model, room: usize, works: bool) {
    for index in 0..model.pods.len() {
        let placed = model.pods.iter().filter(|pod| pod.is_live() && pod.node().is_some()).count();
        let (now, pod) = (model.now, &mut model.pods[index]);
        let stalled = |reason, seen| observed(Observation { problem: Some(Cause::new(reason, "")), ..seen });
        *pod = match (pod.is_starting() && pod.node().is_none(), placed < room) {
            (false, _) => continue,
            (_, false) => {
                after(pod, &[stalled("Unschedulable", Observation { node: None, ..pending(1) })], now)
            }
            _ if works || pod.revision != "edited" => started(pod, "a", now),
            _ => after(pod, &[stalled("ErrImagePull", pending(2))], now),
        };
    }
    model.pass(seconds(1));
}

fn up_to_date(model: &Model) -> Cause {
    let mut conditions = status::status(&model.state()).conditions.into_iter();
    conditions.find(|condition| condition.kind == "UpToDate").unwrap().cause
}

#[test]
fn used_pods_are_replaced_from_the_proven_revision_and_the_status_names_both() {
    let mut model = edited(2, 100);
    for _ in 0..10 {
        model.change(PodState::Ready, |pod, _| granted(pod));
        tick(&mut model, 100, false);
        assert_eq!(status::status(&model.state()).ready, 2);
    }
    assert_eq!(model.state().count(|pod| pod.revision == "edited"), 1);
    let cause = up_to_date(&model);
    assert_eq!(cause.reason, "RevisionFailing");
    assert!(
        cause.message.starts_with("ErrImagePull: revision edited fails, and revision new serves"),
        "{cause}"
    );
}

#[test]
fn with_no_room_in_the_pool_or_the_cluster_a_good_revision_rolls_and_a_bad_one_borrows_one_pod_briefly() {
    for (warm, max, room) in [(4, 4, 100), (4, 10, 4), (4, 4, 4), (1, 1, 100), (1, 10, 1)] {
        for works in [true, false] {
            let (mut model, mut short) = (edited(warm, max), 0);
            for _ in 0..600 {
                tick(&mut model, room, works);
                let ready = status::status(&model.state()).ready;
                assert!(ready + 1 >= warm, "{warm} {max} {room} {works}: {ready} ready");
                short += u32::from(ready < warm);
            }
            let expected = if works { "Current" } else { "RevisionFailing" };
            assert_eq!(up_to_date(&model).reason, expected, "{warm} {max} {room}");
            assert!(
                short < 40 && status::status(&model.state()).ready == warm,
                "{warm} {max} {room} {works}: {short} s"
            );
        }
    }
}

#[test]
fn a_refused_template_costs_no_pod_and_an_unconfirmed_one_starts_none() {
    for strict in [false, true] {
        let mut model = edited(2, 2);
        (model.spec().strict, model.refusal) = (strict, Some(Cause::new("Invalid", "no")));
        assert_eq!(model.plan(), (0, vec![]));
        assert_eq!(up_to_date(&model).reason, "RevisionFailing");

        (model.spec().max, model.refusal) = (9, None);
        let plan = plan::plan(&PoolState { confirmed: false, ..model.state() });
        assert_eq!((plan.create, plan.trial, plan.facts), (0, false, vec![]));
    }
}

#[test]
fn under_a_full_quota_a_good_revision_rolls_and_a_bad_one_gives_the_pod_back() {
    for works in [true, false] {
        let mut model = edited(3, 10);
        for _ in 0..600 {
            model.plan();
            let room = 3usize.saturating_sub(model.state().count(|pod| pod.seen.is_some()));
            let (now, cause) = (model.now, Cause::new("Forbidden", "exceeded quota: pods"));
            for pod in model.pods.iter_mut().filter(|pod| pod.state == PodState::Requested).skip(room) {
                *pod = after(pod, &[Fact::CreateRefused { cause: cause.clone() }], now);
            }
            model.delete_all();
            settle(&mut model, 100, works);
            assert!(status::status(&model.state()).ready >= 2);
        }
        assert_eq!(up_to_date(&model).reason, if works { "Current" } else { "RevisionFailing" });
        assert_eq!(status::status(&model.state()).ready, 3, "{works}");
    }
}
