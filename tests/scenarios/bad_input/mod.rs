//! Malformed, oversized, slow and endless input. The generated cases follow from $WARMPOD_SEED, 1 by default.

mod crowds;
mod events;
mod junk;
mod pools;
mod probes;
mod requests;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::prelude::*;

/// With the default log level, since these make thousands of calls.
const QUIET: Scenario = Scenario { log_level: "", ..Scenario::PLAIN };

/// Several times what any of these needs, and far less than they would take without the limits.
const MOST_GROWTH_MIB: u64 = 200;

/// A case is not shrunk, as it changes the stack. A failure prints it instead.
fn cases<S: Strategy>(count: usize, strategy: S) -> Vec<S::Value> {
    let seed: u64 = std::env::var("WARMPOD_SEED").map_or(1, |seed| seed.parse().unwrap());
    let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let mut runner = TestRunner::new_with_rng(Config::default(), rng);
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

/// The start of a case that may be huge.
fn show(case: &impl std::fmt::Debug) -> String {
    format!("{case:?}").chars().take(600).collect()
}

/// The most memory that each service has had so far.
struct Peaks(Vec<u64>);

impl Peaks {
    fn of(stack: &Stack) -> Peaks {
        let mebibytes = |process: &Process| {
            let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
            let line = status.lines().find(|line| line.starts_with("VmHWM:"));
            let line = line.unwrap_or_else(|| panic!("{} has exited: {}", process.name, process.read_log()));
            line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024
        };
        Peaks(stack.services.iter().map(mebibytes).collect())
    }

    fn assert_bounded(&self, stack: &Stack) {
        for ((before, after), process) in self.0.iter().zip(Peaks::of(stack).0).zip(&stack.services) {
            assert!(after < before + MOST_GROWTH_MIB, "{} grew from {before} to {after} MiB", process.name);
        }
    }
}

/// Makes the pool of a caller who has nothing to do with the bad input.
async fn fill_bystander(stack: &Stack) {
    stack.fill("bystander", json!({"max": 1, "sharing": {"slots": 1000}})).await;
}

async fn assert_bystander_is_served(stack: &Stack) {
    let lease = stack.acquire("bystander").await;
    assert_eq!(stack.client.release(&lease.id).await.unwrap().state(), State::Released);
}

async fn dial(stack: &Stack) -> tokio::net::TcpStream {
    tokio::net::TcpStream::connect(stack.urls[0].trim_start_matches("http://")).await.unwrap()
}

/// The head of an acquire over HTTP/1.1, without the empty line that ends it.
fn acquire_head(stack: &Stack, header: &str) -> String {
    let path = format!("/v1/namespaces/{}/pools/bystander/leases", stack.namespace());
    format!("POST {path} HTTP/1.1\r\nhost: warmpod\r\nauthorization: Bearer {}\r\n{header}\r\n", stack.token)
}
