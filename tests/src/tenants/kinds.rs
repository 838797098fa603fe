//! What a lease can leave behind.

use std::sync::LazyLock;

use rand::Rng;
use rand::seq::IteratorRandom;

use super::calls;
use crate::{binary, cluster};

/// A retirement costs as much as some hundred leases.
const LEASES_PER_RARE_KIND: u32 = 1000;

/// As `tests/tenant/src/kinds.rs` explains them. A mix has the last of its kinds'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Futile,
    Undone,
    Either,
    Retired,
}

#[derive(Debug)]
pub struct Kind {
    pub name: String,
    pub outcome: Outcome,
    pub is_rare: bool,
    /// Else it is left by calls to the agent.
    pub is_the_programs: bool,
}

impl Kind {
    fn parse(line: &str) -> Option<Kind> {
        let [name, outcome, frequency] = line.split(' ').collect::<Vec<_>>().try_into().ok()?;
        let outcomes = [Outcome::Futile, Outcome::Undone, Outcome::Either, Outcome::Retired];
        let outcome = outcomes.into_iter().find(|known| format!("{known:?}") == outcome)?;
        Some(Kind { name: name.into(), outcome, is_rare: frequency == "Rarely", is_the_programs: true })
    }

    pub fn named(name: &str) -> &'static Kind {
        kinds().find(|kind| kind.name == name).unwrap_or_else(|| panic!("there is no kind {name}"))
    }

    pub fn spares_the_pod(&self) -> bool {
        self.outcome <= Outcome::Undone
    }
}

pub fn kinds() -> impl Iterator<Item = &'static Kind> + Clone {
    static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
        let list = cluster::run(&binary("warmpod-tenant"), &["kinds"]);
        let programs = list.lines().map(|line| Kind::parse(line).expect("the program lists its kinds"));
        let of_calls = |&(name, is_rare): &(&str, bool)| Kind {
            name: name.into(),
            outcome: Outcome::Undone,
            is_rare,
            is_the_programs: false,
        };
        programs.chain(calls::KINDS.iter().map(of_calls)).collect()
    });
    KINDS.iter()
}

/// From one to `most` of the common kinds, and now and then a rare one.
pub fn mix(random: &mut impl Rng, most: usize) -> Vec<&'static Kind> {
    let count = random.random_range(1..=most);
    let mut mix = kinds().filter(|kind| !kind.is_rare).choose_multiple(random, count);
    if random.random_ratio(1, LEASES_PER_RARE_KIND) {
        mix.extend(kinds().filter(|kind| kind.is_rare).choose(random));
    }
    mix
}
