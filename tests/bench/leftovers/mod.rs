//! Very many leases of recycled pods, each of which looks for what the one before it left behind.

pub mod omitted_steps;

use std::cell::RefCell;
use std::time::Instant;

use futures::future::join_all;
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::json;
use warmpod_tests::Stack;
use warmpod_tests::tenants::{self, Succession, Tally, kinds, mix, tenants_pool};

use crate::samples::rate;
use crate::{figure, size, target};

const PODS: u64 = 4;
const MOST_KINDS: usize = 5;
/// A run that has found this much ends early.
const MOST_FAULTS: usize = 20;

pub async fn measure(stack: &Stack) -> bool {
    let (reuses, step) = size((100_000, 5000), (1000, 250));
    println!(
        "{PODS} pods side by side: each of {} kinds of leftovers alone, and then mixes of up to {MOST_KINDS} from the seed \
         {}, until {reuses} leases have had a used pod",
        kinds().count(),
        tenants::seed()
    );
    let (began, tally, alone) = (Instant::now(), RefCell::new(Tally::default()), RefCell::new(kinds()));
    let faults = |tally: &Tally| tally.findings.len() + tally.wrong_outcomes.len();
    let is_done = |tally: &Tally| tally.reuses >= reuses || faults(tally) >= MOST_FAULTS;
    let follow = async |index: u64| {
        let mut succession = Succession::new(stack, &format!("p{index}"), tenants_pool(json!([]))).await;
        let mut random = StdRng::seed_from_u64(tenants::seed().wrapping_mul(PODS).wrapping_add(index));
        loop {
            let single = alone.borrow_mut().next().filter(|_| !is_done(&tally.borrow()));
            succession.checks_itself = single.is_some();
            // The last lease only looks, so that nothing is left unseen.
            let plan = match single {
                Some(kind) => vec![kind],
                None if is_done(&tally.borrow()) => vec![],
                None => mix(&mut random, MOST_KINDS),
            };
            let outcome = succession.lease(&plan, &mut random).await;
            outcome.findings.iter().chain(&outcome.wrong_outcomes).for_each(|fault| println!("  {fault}"));
            let mut tally = tally.borrow_mut();
            tally.add(outcome);
            if tally.leases.is_multiple_of(step) {
                println!(
                    "  {} leases in {} s, {} faults",
                    tally.leases,
                    began.elapsed().as_secs(),
                    faults(&tally)
                );
            }
            if plan.is_empty() {
                break;
            }
        }
    };
    join_all((0..PODS).map(follow)).await;
    report(&tally.take(), began)
}

fn report(tally: &Tally, began: Instant) -> bool {
    figure("leases", tally.leases.to_string());
    figure("of them, in a used pod", tally.reuses.to_string());
    figure("leases a second", format!("{:.0}", rate(tally.leases as usize, began.elapsed())));
    figure("kinds left", tally.left.len().to_string());
    figure("leftovers", tally.left.values().sum::<u64>().to_string());
    figure("pods retired", tally.retired.values().sum::<u64>().to_string());
    tally.retired.iter().for_each(|(cause, count)| println!("    {count:>4}  {cause}"));
    let (findings, wrong) = (tally.findings.len(), tally.wrong_outcomes.len());
    let is_clean =
        target("things that a lease saw of an earlier one", findings.to_string(), "0", findings == 0)
            & target("pods wrongly retired or wrongly kept", wrong.to_string(), "0", wrong == 0);
    // Unlike a speed, this counts with `--small` too.
    assert!(is_clean, "recycling has broken its promise");
    is_clean
}
