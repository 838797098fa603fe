use super::*;
use crate::record::{Parting, ResetDrill, Turn};
use crate::schedule::{Mishap, ResetStep};

const ONE_RESET: [&str; 4] = ["Leased x", "Released x", "Recycled x", "Leased y"];

/// The leases `x` and `y` have the pod in turn. Each has its ID as its mark.
fn in_turn(history: &[&str]) -> Record {
    let lease = |id: &str, asked| Tenure {
        id: id.into(),
        mark: Some(id.into()),
        slots: Some(1),
        parting: Parting::Release,
        ..tenure(asked, asked + 1, asked + 5)
    };
    let turn = |words: &&str| {
        let (kind, lease) = words.split_once(' ').unwrap();
        Turn { pod: "a".into(), kind: kind.into(), lease: lease.into() }
    };
    Record {
        histories: vec![history.iter().map(turn).collect()],
        ..record(&[lease("x", 0), lease("y", 30)], &[])
    }
}

fn second_sees(sighting: Sighting) -> Vec<usize> {
    let mut record = in_turn(&ONE_RESET);
    record.faults.push(fault(Kind::Lose(Loss::Restored), None));
    record.tenures[1].sightings.push((at(32), sighting));
    broken(&record)
}

fn marks(found: &[(&str, &str)]) -> Sighting {
    Sighting::Marks(found.iter().map(|(place, mark)| (place.to_string(), mark.to_string())).collect())
}

#[test]
fn a_holder_finds_all_its_own_marks_and_no_others() {
    let own = [("file", "y"), ("process", "y"), ("variable", "y")];
    assert_eq!(second_sees(marks(&own)), NONE);
    assert_eq!(second_sees(marks(&own[1..])), [8]);
    for (place, _) in own {
        assert_eq!(second_sees(marks(&[&own[..], &[(place, "x")]].concat())), [8]);
    }
    assert_eq!(second_sees(Sighting::Labels(strings(&["y"]))), NONE);
    assert_eq!(second_sees(Sighting::Labels(strings(&["y", "x"]))), [8]);
    assert_eq!(second_sees(Sighting::EarlierToken { admitted: false }), NONE);
    assert_eq!(second_sees(Sighting::EarlierToken { admitted: true }), [8]);
}

#[test]
fn between_two_leases_there_is_one_reset_that_names_the_released_one() {
    assert_eq!(broken(&in_turn(&ONE_RESET)), NONE);
    for between in [
        &["Released x"][..],
        &["Recycled x"],
        &["Released x", "Recycled w"],
        &["Released x", "Recycled x", "Recycled x"],
        &["Expired x", "Recycled x"],
        &["Lost x", "Recycled x"],
    ] {
        let history = [&["Leased x"], between, &["Leased y"]].concat();
        assert!(broken(&in_turn(&history)).contains(&8), "{between:?}");
    }
}

#[test]
fn a_database_that_forgot_a_lease_does_not_excuse_its_reset() {
    let mut record = in_turn(&["Leased x"]);
    record.histories.extend(in_turn(&["Leased y"]).histories);
    assert_eq!(broken(&record), [8]);
}

#[test]
fn only_a_plain_release_lets_a_pod_be_recycled() {
    for parting in [Parting::Nothing, Parting::Discard] {
        let mut record = in_turn(&ONE_RESET);
        record.tenures[0].parting = parting;
        assert_eq!(broken(&record), [8]);
    }
}

#[test]
fn a_recycled_pod_has_one_holder_at_a_time() {
    let mut record = in_turn(&ONE_RESET);
    record.tenures[0].until = at(32);
    assert_eq!(broken(&record), [2]);
}

#[test]
fn a_held_reset_frees_nothing_and_every_reset_ends() {
    let drill = |mishap, freed_early, granted_again| {
        let drill =
            ResetDrill { step: ResetStep::Wiping, mishap, pod: "a".into(), freed_early, granted_again };
        broken(&Record { reset_drills: vec![drill], ..Record::default() })
    };
    assert_eq!(drill(Mishap::KillCache, false, true), NONE);
    assert_eq!(drill(Mishap::KillCache, true, true), [8]);
    assert_eq!(drill(Mishap::KillAgent, false, false), NONE);
    assert_eq!(drill(Mishap::KillAgent, false, true), [8]);
    assert_eq!(broken(&Record { resetting: strings(&["a"]), ..Record::default() }), [8]);
}
