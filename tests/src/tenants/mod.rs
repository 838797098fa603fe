//! Leases of a recycled pod, each of which looks for what the one before it left, and leaves things itself.
//! The program in `tests/tenant` does that within the pod, and [`calls`] with what the agent keeps.

mod calls;
mod kinds;
mod pool;
mod succession;

pub use kinds::{Kind, Outcome, kinds, mix};
pub use pool::tenants_pool;
pub use succession::{Succession, Tally};

/// $WARMPOD_SEED, or 1.
pub fn seed() -> u64 {
    std::env::var("WARMPOD_SEED").map_or(1, |seed| seed.parse().expect("WARMPOD_SEED is a number"))
}
