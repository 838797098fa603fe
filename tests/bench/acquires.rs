//! One caller's warm acquires, timed in the same way in two states of an installation.

use std::time::Duration;

use tokio::time::sleep;
use warmpod_client::{Acquire, Lease};
use warmpod_tests::Stack;

use crate::floor::Floor;
use crate::pools::{counts, release_all, wait_for_pods};
use crate::profile::{Phase, Profile};
use crate::samples::Samples;
use crate::series::Spacing;
use crate::{figure, size, target};

/// For a round's pods to be labelled. It is fixed, because waiting for a quiet moment would dodge the load in question.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(500);

pub struct Acquires {
    state: String,
    /// For each of [`spacings`].
    samples: [Samples; 2],
    /// It shows whether the machine itself was slower in one state. No target depends on it.
    floor: Samples,
    profile: Profile,
    leases: Vec<Lease>,
}

/// Many short ones, since the machine's speed changes from second to second. One more comes first, and is not counted.
fn rounds() -> usize {
    size(8, 1)
}

fn spacings() -> [Spacing; 2] {
    Spacing::both(size(25, 1), size(12, 1))
}

impl Acquires {
    /// How many free pods [`Acquires::time`] needs.
    pub fn pods_needed() -> usize {
        (rounds() + 1) * spacings()[1].pods.end
    }

    /// The pool must be at its max, so that no pod starts meanwhile.
    pub async fn time(stack: &Stack, pool: &str, state: String) -> Acquires {
        let mut floor = Floor::connect(stack).await;
        let new = |state, leases| Acquires {
            state,
            samples: Default::default(),
            floor: Samples::default(),
            profile: Profile::default(),
            leases,
        };
        let mut warm_up = new(state, Vec::new());
        warm_up.round(stack, pool, &mut floor).await;
        let (mut timed, phase) = (new(warm_up.state, warm_up.leases), Phase::begin(stack));
        for _ in 0..rounds() {
            timed.round(stack, pool, &mut floor).await;
        }
        timed.profile = phase.end();
        for (spacing, samples) in spacings().iter().zip(&timed.samples) {
            samples.print(&format!("acquire {}, {}", spacing.name, timed.state));
        }
        timed.floor.print(&format!("floor, {}", timed.state));
        timed
    }

    async fn round(&mut self, stack: &Stack, pool: &str, floor: &mut Floor) {
        let (spacings, first) = (spacings(), self.leases.len());
        // Back to back comes last, so that the labelling which follows it falls into the pause.
        for (spacing, samples) in spacings.iter().zip(&mut self.samples).rev() {
            let acquire = async |_| {
                let lease = stack.client.acquire(pool, Acquire::default().wait(Duration::ZERO)).await;
                self.leases.push(lease.expect("the pool is warm"));
            };
            spacing.run(samples, acquire).await;
        }
        sleep(BETWEEN_ROUNDS).await;
        let control = async |index: usize| {
            let lease = &self.leases[first + index];
            let address = lease.address.parse().expect("a lease has an address");
            floor.probe_and_commit(address, &lease.pod.as_ref().expect("a lease has a pod").uid).await;
        };
        spacings[0].run(&mut self.floor, control).await;
    }

    /// Releases its leases, and waits until the pool is at its max again, with `leased` pods that others hold.
    pub async fn give_back(&self, stack: &Stack, pool: &str, leased: usize) {
        let max = counts(stack, pool).await.expect("the pool exists").max as usize;
        release_all(stack, &self.leases).await;
        wait_for_pods(stack, pool, max - leased, leased).await;
    }

    /// Prints the medians over those of `other`, and returns whether each is at most `limit`.
    pub fn is_within(&self, limit: f64, other: &Acquires) -> bool {
        println!("  Medians, {} over {}:", self.state, other.state);
        let mut met = true;
        for (index, spacing) in spacings().iter().enumerate() {
            let ratio = self.samples[index].median_over(&other.samples[index]);
            let what = format!("acquire {}", spacing.name);
            met &= target(&what, format!("{ratio:.2}"), &format!("at most {limit}"), ratio <= limit);
        }
        figure("floor, as a control", format!("{:.2}", self.floor.median_over(&other.floor)));
        if !met {
            for it in [other, self] {
                it.profile.print(&it.state, rounds() * spacings()[1].pods.end, "lease");
            }
        }
        met
    }
}
