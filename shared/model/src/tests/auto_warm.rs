//! A pool that sizes itself. The policy's own tests are beside it; these are of what the pool makes of it.

use super::rows::Model;
use super::*;
use crate::acquire::{Refusal, Start, Step};
use crate::arrival::{Arrival, found_pods};
use crate::auto_warm::Learned;
use crate::request::Size;
use crate::sizing::Arrivals;

const TICK: Duration = Duration::from_millis(250);

fn auto(warm: u32, max: u32) -> PoolSpec {
    PoolSpec { auto_warm: Some(AutoWarm { hit_rate: 0.99 }), ..spec(warm, max) }
}

fn aiming(model: &Model, warm: u32, keep: u32) -> PoolState {
    let target = WarmTarget { warm, keep, due: model.now + TICK, is_limited: false, cause: Cause::default() };
    PoolState { target: Some(target), ..model.state() }
}

fn free(count: usize) -> Vec<Pod> {
    Vec::from_iter((0..count).map(|index| ready(&format!("f{index}"), "a", START)))
}

/// A pool whose pods start in one second, if they start, and are gone as soon as they are granted.
struct Run {
    model: Model,
    learned: Learned,
    pods_start: bool,
}

impl Run {
    fn new(spec: PoolSpec) -> Run {
        Run { model: Model::new(spec, Vec::new()), learned: Learned::default(), pods_start: true }
    }

    /// `calls` come in each tick, and do not wait. Returns the status after each.
    fn pass(&mut self, span: Duration, calls: u32) -> Vec<PoolStatus> {
        Vec::from_iter((0..span.as_millis() / TICK.as_millis()).map(|_| self.tick(calls)))
    }

    fn tick(&mut self, calls: u32) -> PoolStatus {
        let model = &mut self.model;
        model.pass(TICK);
        model.change(PodState::Requested, |pod, now| match self.pods_start {
            _ if now.since(pod.created_at) < seconds(1) => pod.clone(),
            true => started(pod, "a", now),
            false => after(pod, &[observed(rejected(2))], now),
        });
        model.delete_all();
        let mut state = model.state();
        let mut hits = 0;
        for pod in model.pods.iter_mut().filter(|pod| pod.is_grantable()).take(calls as usize) {
            (pod.state, hits) = (PodState::Gone, hits + 1);
            *state.pods.iter_mut().find(|it| it.name == pod.name).unwrap() =
                granted(&Pod { state: PodState::Ready, ..pod.clone() });
        }
        // As the store does.
        self.learned = serde_json::from_str(&serde_json::to_string(&self.learned).unwrap()).unwrap();
        let target = self.learned.advance(&state, &[Arrivals { at: model.now, hits, misses: calls - hits }]);
        let before = model.pool.status.clone();
        model.plan_by(PoolState { target: target.clone(), ..state });
        model.pool.status = before;
        model.pool.status = status::status(&PoolState { target, ..model.state() });
        model.pool.status.clone()
    }
}

fn auto_warm(status: &PoolStatus) -> &Condition {
    status.condition(ConditionKind::AutoWarm).unwrap()
}

fn changes<T: PartialEq>(statuses: &[PoolStatus], part: impl Fn(&PoolStatus) -> T) -> usize {
    statuses.windows(2).filter(|pair| part(&pair[0]) != part(&pair[1])).count()
}

#[test]
fn the_plan_fills_to_the_target_and_the_waiters_and_is_due_when_the_target_is() {
    let mut model = Model::new(auto(1, 20), free(2));
    model.waiting = 3;
    let plan = plan::plan(&aiming(&model, 6, 9));
    assert_eq!((plan.create, plan.due), (7, Some(START + TICK)));
}

#[test]
fn free_pods_beyond_keep_go_at_once_and_the_others_stay_however_idle() {
    let mut model = Model::new(auto(0, 20), free(6));
    assert_eq!(model.plan_by(aiming(&model, 1, 4)), (0, vec!["f4".into(), "f5".into()]));
    model.pass(seconds(3600));
    assert_eq!(model.plan_by(aiming(&model, 1, 4)), (0, Vec::new()));
    assert_eq!(model.plan_by(aiming(&model, 0, 0)).1.len(), 4);
}

#[test]
fn a_surplus_pod_is_let_finish_its_start_unless_it_finds_no_node() {
    let placed = after(&requested("placed", START), &[observed(pending(1))], START);
    let mut model = Model::new(auto(0, 20), vec![placed, requested("unplaced", START)]);
    assert_eq!(model.plan_by(aiming(&model, 0, 0)).1, [""; 0]);
    model.pass(seconds(10));
    assert_eq!(model.plan_by(aiming(&model, 0, 0)).1, ["unplaced"]);
}

#[test]
fn a_pod_that_is_being_reset_is_neither_supply_nor_surplus() {
    let resetting = Pod { state: PodState::Resetting, ..ready("r", "a", START) };
    let model = Model::new(auto(0, 20), vec![resetting]);
    assert_eq!(plan::plan(&aiming(&model, 1, 1)).create, 1);
    assert_eq!(plan::plan(&aiming(&model, 0, 0)).facts, []);
}

#[test]
fn a_rollout_keeps_old_pods_for_the_target_until_new_ones_are_ready() {
    let mut model = Model::new(PoolSpec { revision: "newer".into(), ..auto(0, 20) }, free(3));
    assert_eq!(model.plan_by(aiming(&model, 3, 3)), (3, Vec::new()));
    model.start_all();
    assert_eq!(model.plan_by(aiming(&model, 3, 3)).1.len(), 3);
}

#[test]
fn the_target_follows_the_calls_up_and_down_while_ready_holds_still() {
    let mut run = Run::new(auto(0, 100));
    assert!(run.pass(seconds(20), 0).last().unwrap().warm_target < 6);
    let busy = run.pass(seconds(60), 3);
    let last = busy.last().unwrap();
    // Twelve pods are taken during one start.
    assert!(last.warm_target >= 12, "{last:?}");
    let message = &auto_warm(last).cause.message;
    assert!(
        auto_warm(last).holds && message.contains("a start takes 1.0 s") && message.contains("hit rate is"),
        "{message}"
    );
    assert_eq!(changes(&busy, |status| status.condition(ConditionKind::Ready).cloned()), 0);

    let quiet = run.pass(seconds(300), 0);
    assert!(quiet.last().unwrap().ready < last.ready / 2, "{:?}", quiet.last());
    assert!(changes(&quiet, PoolStatus::clone) < 100);

    run.model.pass(seconds(2 * 86_400));
    let last = run.pass(seconds(10), 0).pop().unwrap();
    assert_eq!((last.warm_target, last.ready), (0, 0));
}

#[test]
fn a_pool_at_its_max_says_so_without_flapping_or_a_flood_of_messages() {
    let mut run = Run::new(auto(1, 4));
    run.pass(seconds(30), 3);
    let statuses = run.pass(seconds(60), 3);
    for status in &statuses {
        let condition = auto_warm(status);
        assert_eq!(
            (status.warm_target, condition.holds, &*condition.cause.reason),
            (4, false, "LimitedByMax")
        );
        assert!(!condition.is_alarming());
    }
    assert!(changes(&statuses, |status| auto_warm(status).clone()) <= 6);
    run.model.spec().max = 100;
    assert!(auto_warm(run.pass(seconds(60), 3).last().unwrap()).holds);
}

#[test]
fn a_pool_whose_pods_do_not_start_blames_the_cluster() {
    let mut run = Run { pods_start: false, ..Run::new(auto(2, 100)) };
    let status = run.pass(seconds(10), 1).pop().unwrap();
    let cause = &auto_warm(&status).cause;
    assert!(cause.reason == "LimitedByCluster" && cause.message.contains("OutOfcpu"), "{cause}");
}

#[test]
fn a_recycling_pool_needs_fewer_pods_the_sooner_they_are_free_again() {
    let target = |reset_took: Duration| {
        let spec = PoolSpec { recycle: Some(Recycle { max_uses: 100 }), ..auto(0, 1000) };
        let pod = started(&requested("r", START), "a", START + seconds(5));
        let (mut model, mut learned) = (Model::new(spec, vec![pod]), Learned::default());
        model.pass(seconds(5));
        let tick = |_| {
            model.pass(TICK);
            let granted_at = model.now.0 - reset_took.as_millis() as i64;
            let lease =
                format!("{:08x}-{:04x}-7000-8000-000000000000", granted_at >> 16, granted_at & 0xffff);
            model.pods[0].recycling = Some(Recycling {
                previous_lease: Some(lease),
                reset_at: Some(model.now),
                ..Recycling::default()
            });
            learned.advance(&model.state(), &[Arrivals { at: model.now, hits: 2, misses: 0 }]).unwrap().warm
        };
        Vec::from_iter((0..120).map(tick)).pop().unwrap()
    };
    let (quick, slow) = (target(Duration::from_millis(100)), target(seconds(4)));
    assert!(quick * 3 < slow, "{quick} {slow}");
}

#[test]
fn the_reserve_comes_on_top_of_what_the_calls_need() {
    let mut run = Run::new(PoolSpec { reserve: 20, ..auto(0, 100) });
    // Four pods are taken during one start.
    let busy = run.pass(seconds(60), 1).pop().unwrap().warm_target;
    assert!((24..40).contains(&busy), "{busy}");
    run.model.pass(seconds(2 * 86_400));
    assert_eq!(run.tick(0).warm_target, 20);
}

#[test]
fn a_pool_without_auto_warm_aims_at_its_warm_and_has_no_such_condition() {
    let mut run = Run::new(auto(2, 100));
    assert!(run.pass(seconds(20), 3).pop().unwrap().warm_target > 2);
    run.model.spec().auto_warm = None;
    let status = run.tick(3);
    assert_eq!((status.warm_target, status.condition(ConditionKind::AutoWarm)), (2, None));
}

#[test]
fn a_call_counts_only_if_it_found_pods_or_lacked_them() {
    for (step, found) in [
        (Step::Reply(Start::Warm), Some(true)),
        (Step::CallHooks, Some(true)),
        (Step::Join, Some(false)),
        (Step::Refuse(Refusal::Shortage), Some(false)),
        (Step::Reply(Start::Repeat), None),
        (Step::Refuse(Refusal::OverLimit), None),
    ] {
        assert_eq!(found_pods(&step), found, "{step:?}");
    }
}

#[test]
fn a_batch_misses_the_pods_that_a_larger_pool_would_have_given_it() {
    let size = Size { count: 8, min: 2 };
    assert_eq!(Arrival::of(size, 5, &auto(0, 20)), Arrival { hits: 5, misses: 3 });
    assert_eq!(Arrival::of(size, 0, &auto(0, 6)), Arrival { hits: 0, misses: 6 });
    let limited = PoolSpec { max_per_caller: Some(5), ..auto(0, 20) };
    assert_eq!(Arrival::of(size, 5, &limited), Arrival { hits: 5, misses: 0 });
    assert_eq!(Arrival::of(size, 2, &limited), Arrival { hits: 2, misses: 3 });
}

#[test]
fn a_wait_for_a_new_node_is_not_taken_for_a_start() {
    let scheduled = after(&requested("a", START), &[observed(pending(1))], START + seconds(300));
    let mut model = Model::new(auto(0, 20), vec![started(&scheduled, "a", START + seconds(302))]);
    model.pass(seconds(302));
    let message = Learned::default().advance(&model.state(), &[]).unwrap().cause.message;
    assert!(message.contains("a start takes 2.0 s"), "{message}");
}

#[test]
fn a_small_pool_is_not_called_limited_before_any_call() {
    assert!(
        !Learned::default().advance(&Model::new(auto(0, 2), Vec::new()).state(), &[]).unwrap().is_limited
    );
}
