use super::rows::Model;
use super::*;
use crate::status_pace::StatusPace;

/// How often the status is written in a minute in which `change` makes it differ every 50 ms.
fn writes(spec: PoolSpec, change: impl Fn(&mut PoolStatus, u32)) -> usize {
    let (mut model, mut pace, mut writes) = (Model::new(spec, Vec::new()), StatusPace::default(), 0);
    model.plan();
    for step in 0..1200 {
        model.pass(Duration::from_millis(50));
        change(&mut model.pool.status, step);
        if pace.wait(&model.pool, model.now).is_zero() {
            pace.note_write(&model.pool, model.now);
            writes += 1;
        }
    }
    writes
}

fn recycling() -> PoolSpec {
    PoolSpec { recycle: Some(Recycle { max_uses: 100 }), ..spec(1, 2) }
}

#[test]
fn a_busy_recycling_pool_and_a_moving_target_are_written_every_five_seconds() {
    let leases = |status: &mut PoolStatus, step| {
        status.leased = step;
        status.conditions[0].cause = Cause::new(["Warm", "Filling", "AtMax"][step as usize % 3], "");
    };
    assert_eq!(writes(recycling(), leases), 16);
    assert_eq!(writes(spec(1, 2), |status, step| status.warm_target = step), 16);
}

#[test]
fn any_other_change_is_written_four_times_a_second() {
    assert_eq!(writes(spec(1, 2), |status, step| status.leased = step), 240);
    assert_eq!(writes(recycling(), |status, step| status.generation = step.into()), 240);
    let trouble = |status: &mut PoolStatus, step: u32| {
        status.conditions[0].cause = Cause::new("PodsFailing", step.to_string())
    };
    assert_eq!(writes(recycling(), trouble), 240);
}
