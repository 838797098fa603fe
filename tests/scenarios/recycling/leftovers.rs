//! Nothing that one lease did in a recycled pod can be seen by the next. The cases follow from $WARMPOD_SEED.

use rand::SeedableRng;
use rand::rngs::StdRng;
use warmpod_tests::tenants::{self, Kind, Outcome, Succession, Tally, kinds, mix, tenants_pool};

use crate::prelude::*;

const MIXES: usize = 60;

/// Leaves each plan, and then looks once more.
async fn follow(stack: &Stack, pool: &str, plans: Vec<Vec<&'static Kind>>) -> Tally {
    let mut succession = Succession::new(stack, pool, tenants_pool(json!([]))).await;
    succession.checks_itself = true;
    let (mut random, mut tally) = (StdRng::seed_from_u64(tenants::seed()), Tally::default());
    for plan in plans.into_iter().chain([vec![]]) {
        tally.add(succession.lease(&plan, &mut random).await);
        let faults = [&tally.findings[..], &tally.wrong_outcomes].concat();
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
    tally
}

#[test]
fn what_a_lease_leaves_is_gone_for_the_next_or_else_the_pod_is() {
    Scenario { log_level: "", ..Scenario::PLAIN }.run(async |stack| {
        let mut random = StdRng::seed_from_u64(tenants::seed());
        let mut sparing: Vec<_> =
            kinds().filter(|kind| kind.spares_the_pod()).map(|kind| vec![kind]).collect();
        for _ in 0..MIXES {
            sparing.push(mix(&mut random, 12).into_iter().filter(|kind| kind.spares_the_pod()).collect());
        }
        let retiring = kinds().filter(|kind| kind.outcome == Outcome::Retired).map(|kind| vec![kind]);
        let retiring = Vec::from_iter(retiring);

        let (spared, retired) =
            tokio::join!(follow(stack, "spared", sparing), follow(stack, "retired", retiring));
        assert_eq!(spared.reuses, spared.leases - 1);
        assert_eq!(retired.retired.values().sum::<u64>(), retired.leases - 1);
    });
}
