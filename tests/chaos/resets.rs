//! The round of recycling alone: every drill that holds a reset, beside the callers of recycled pods.

use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;
use rand::SeedableRng;
use rand::rngs::StdRng;
use warmpod_tests::Stack;

use crate::bed::Bed;
use crate::pools::RECYCLING;
use crate::record::{Parting, Record, Sighting};
use crate::schedule::{self, Blow};
use crate::{crowd, faults, habits, leftovers, observer, round};

pub async fn run(stack: &Stack, seed: u64) {
    println!("resets round, seed {seed}");
    join_all(RECYCLING.map(|pool| stack.fill(pool.name, pool.spec()))).await;
    let (bed, stop, mut rng) = (Bed::new(stack), Cell::new(false), StdRng::seed_from_u64(seed));
    observer::watching(&bed, async {
        let drills = async {
            for kind in schedule::reset_drills() {
                println!("{:>5} s {:>7} leases   {kind:?}", bed.now().as_secs(), bed.record().tenures.len());
                faults::deal(&bed, Blow::brief(kind, &mut rng)).await;
            }
            bed.expect("the callers have done enough", async || has_enough(&bed.record())).await;
            stop.set(true);
        };
        let habits = habits::on_recycled_pods(Duration::from_millis(300));
        tokio::join!(drills, crowd::run(&bed, seed, &habits, &stop));
        leftovers::await_none(&bed, &RECYCLING).await;
        observer::read_database(&bed).await;
    })
    .await;
    round::judge(&format!("resets round, seed {seed}"), &bed.finish());
}

/// Whether pods were granted again, leases ended in each way, and each kind of search has shown that it works.
pub fn has_enough(record: &Record) -> bool {
    let was_seen = |test: fn(&Sighting) -> bool| {
        record.recycled_leases().flat_map(|tenure| &tenure.sightings).any(|(_, sighting)| test(sighting))
    };
    let has_ended_so = |parting| record.recycled_leases().any(|tenure| tenure.parting == parting);
    record.reuses() > 0
        && [Parting::Nothing, Parting::Discard].into_iter().all(has_ended_so)
        && was_seen(|sighting| matches!(sighting, Sighting::Marks(_)))
        && was_seen(|sighting| matches!(sighting, Sighting::Labels(marks) if !marks.is_empty()))
        && was_seen(|sighting| matches!(sighting, Sighting::EarlierToken { .. }))
}
