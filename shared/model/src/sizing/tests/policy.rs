//! Single steps of the policy.

use super::*;

const GOAL: Goal = Goal { hit_rate: 0.99, warm: 0, max: 1_000_000, recycles: false };

#[derive(Clone)]
struct Bed {
    sizer: Sizer,
    goal: Goal,
    now: Time,
    held_back: bool,
    /// The aims that `serve` has had.
    served: Vec<u32>,
}

impl Bed {
    fn new() -> Bed {
        Bed {
            sizer: Sizer::default(),
            goal: GOAL,
            now: Time(1_800_000_000_000),
            held_back: false,
            served: Vec::new(),
        }
    }

    /// One that has had 8 calls a second for five minutes, and its aim.
    fn busy() -> (Bed, Aim) {
        let mut bed = Bed::new();
        let aim = bed.serve(300, u32::MAX);
        (bed, aim)
    }

    fn step(&mut self, millis: i64, hits: u32, misses: u32) -> Aim {
        self.now.0 += millis;
        let count = usize::from(hits > 0 || misses > 0);
        let (arrivals, starts) = (&[Arrivals { at: self.now, hits, misses }][..count], &[START][..count]);
        let seen = Seen { now: self.now, arrivals, starts, held_back: self.held_back, ..Seen::default() };
        self.sizer.step(&self.goal, &seen)
    }

    /// With so many calls every half second.
    fn run(&mut self, seconds: u32, hits: u32, misses: u32) -> Vec<Aim> {
        (0..2 * seconds).map(|_| self.step(500, hits, misses)).collect()
    }

    /// Four calls every half second, to a pool that has what it aimed at a start ago, or else `room` pods.
    fn serve(&mut self, seconds: u32, room: u32) -> Aim {
        let aims = (0..2 * seconds).map(|_| {
            let pods = self.served.iter().rev().nth(4).map_or(room, |aim| room.min(*aim));
            let hits = pods.saturating_sub(16).min(4);
            let aim = self.step(500, hits, 4 - hits);
            self.served.push(aim.warm);
            aim
        });
        aims.reduce(|_, later| later).unwrap()
    }

    fn stored(&self) -> String {
        serde_json::to_string(&self.sizer).unwrap()
    }
}

#[test]
fn the_aim_stays_between_warm_and_max() {
    let mut bed = Bed { goal: Goal { warm: 30, max: 40, ..GOAL }, ..Bed::new() };
    let aims = [bed.run(60, 1, 0), bed.run(20, 20, 30)].concat();
    assert!(aims.iter().all(|aim| (30..=40).contains(&aim.warm) && aim.keep >= aim.warm));
    let ends = [&aims[119], &aims[159]].map(|aim| (aim.warm, aim.capped));
    assert_eq!(ends, [(30, false), (40, true)]);
}

#[test]
fn another_replica_goes_on_from_what_is_stored() {
    let (mut bed, _) = Bed::busy();
    let mut other = Bed { sizer: serde_json::from_str(&bed.stored()).unwrap(), ..bed.clone() };
    let sizes = |bed: &mut Bed| Vec::from_iter(bed.run(20, 9, 1).iter().map(|aim| (aim.warm, aim.keep)));
    assert_eq!(sizes(&mut other), sizes(&mut bed));
}

#[test]
fn the_state_is_small_and_opens_whatever_it_has_seen() {
    let mut bed = Bed::new();
    let steps =
        [(1, u32::MAX), (0, 1), (10, 5000), (-5000, 3), (300, 1), (i64::from(u32::MAX) * 1000, 0), (130, 7)];
    for (millis, calls) in steps {
        for _ in 0..60 {
            let aim = bed.step(millis, calls, calls);
            assert!(aim.due > bed.now && bed.stored().len() < 16_000, "{}", bed.stored());
            bed.sizer = serde_json::from_str(&bed.stored()).unwrap();
        }
    }
}

#[test]
fn a_high_rate_gets_pods_for_one_start_time_and_few_more() {
    let aim = Bed::new().run(120, 2500, 0).pop().unwrap();
    assert!((10_000..13_500).contains(&aim.warm), "{aim:?}");
}

#[test]
fn a_burst_is_followed_within_seconds() {
    let (mut bed, before) = Bed::busy();
    let aim = bed.run(3, 4, 36).pop().unwrap();
    assert!(before.warm < 40 && aim.warm > 160, "{before:?} {aim:?}");
}

#[test]
fn an_idle_pool_shrinks_to_warm_and_is_seldom_written() {
    let (mut bed, before) = Bed::busy();
    assert!(bed.run(2, 0, 0).iter().all(|aim| aim.keep >= before.warm), "pods went at the first pause");
    bed.run(60, 0, 0);
    let (mut writes, mut keeps) = (0, Vec::new());
    for _ in 0..1500 {
        let last = bed.sizer.clone();
        keeps.push(bed.step(60_000, 0, 0).keep);
        writes += usize::from(bed.sizer != last);
    }
    assert!(writes < 40 && keeps[10] < before.warm / 2, "{writes} writes, {keeps:?}");
    let aim = bed.step(1000, 0, 0);
    assert_eq!((aim.keep, aim.reason.as_str()), (0, "no acquire has come for a day"));
}

#[test]
fn the_pod_that_a_miss_started_is_kept_for_a_retry() {
    let mut bed = Bed { goal: Goal { hit_rate: 0.5, ..GOAL }, ..Bed::new() };
    bed.step(0, 0, 0);
    bed.step(3_600_000, 0, 1);
    assert!(bed.run(16, 0, 0).iter().all(|aim| aim.keep >= 1));
}

#[test]
fn misses_for_want_of_room_do_not_raise_the_aim_afterwards() {
    let (busy, _) = Bed::busy();
    let after = |max, held_back, room| {
        let mut bed = Bed { goal: Goal { max, ..GOAL }, held_back, ..busy.clone() };
        bed.serve(120, room);
        (bed.goal, bed.held_back) = (GOAL, false);
        bed.serve(5, u32::MAX).warm
    };
    let usual = after(GOAL.max, false, u32::MAX);
    let excused = [after(3, false, u32::MAX), after(GOAL.max, true, 3)];
    assert!(excused.iter().all(|warm| warm.abs_diff(usual) <= 2), "{usual} {excused:?}");
    assert!(after(GOAL.max, false, 3) > usual + 5, "misses with no excuse should raise it");
}

#[test]
fn a_flood_of_refused_calls_is_soon_forgotten() {
    let (mut bed, usual) = Bed::busy();
    bed.goal.max = 100;
    bed.run(10, 0, 2500);
    let later = bed.serve(300, u32::MAX);
    assert!(later.warm <= usual.warm + 5, "{} after {}", later.warm, usual.warm);
}

#[test]
fn leases_that_are_held_for_hours_are_not_counted_on_to_come_back() {
    let (mut bed, goal) = (Bed::new(), Goal { recycles: true, ..GOAL });
    let aims = (0..100).map(|_| {
        bed.now.0 += 5000;
        let arrivals = &[Arrivals { at: Time(bed.now.0 - 1000), hits: 1, misses: 0 }];
        let (starts, cycles) = (&[START], &[Duration::from_millis(200)]);
        bed.sizer
            .step(&goal, &Seen { now: bed.now, arrivals, starts, cycles, in_use: 20, held_back: false })
            .warm
    });
    assert_eq!(aims.skip(10).filter(|warm| *warm == 0).count(), 0);
}

#[test]
fn a_step_of_the_clock_disturbs_it_only_briefly() {
    for millis in [-3_600_000, 3_600_000] {
        let (mut bed, before) = Bed::busy();
        bed.step(millis, 0, 0);
        let aim = bed.serve(10, u32::MAX);
        assert!((16..2 * before.warm).contains(&aim.warm), "{millis}: {before:?} {aim:?}");
    }
}

#[test]
fn one_slow_start_hardly_counts() {
    let (mut bed, _) = Bed::busy();
    let seen = Seen { now: bed.now, starts: &[Duration::from_secs(600)], ..Seen::default() };
    assert!(bed.sizer.step(&GOAL, &seen).start.unwrap() < START.mul_f64(1.1));
}

#[test]
fn the_reason_says_how_calls_come_and_stays_while_they_do() {
    assert_eq!(Bed::new().step(0, 0, 0).reason, "no acquire has come yet");
    let (mut bed, before) = Bed::busy();
    assert!(before.reason.ends_with(" a second"), "{}", before.reason);
    let aims = [bed.run(10, 3, 0), bed.run(10, 5, 0)].concat();
    assert!(aims.iter().all(|aim| aim.reason == before.reason));
    let reason = bed.run(4, 100, 0).pop().unwrap().reason;
    assert!(reason.contains("in bursts that take about"), "{reason}");
}
