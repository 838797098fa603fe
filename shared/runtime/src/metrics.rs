//! The process's Prometheus metrics. Each is a static beside the code that counts it.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
pub use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::{counter, gauge, histogram};
use prometheus_client::registry::{Metric, Registry};

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);

/// Some label values come from an open set, as a kubelet's reasons do. The rest count as `Other`.
const MOST_LABEL_VALUES: usize = 64;
const BUCKETS: [f64; 18] = [
    0.00025, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.064, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 10.0,
    30.0, 120.0,
];

pub type Labels = Vec<(&'static str, String)>;
pub type Counter = counter::Counter;
pub type Gauge = gauge::Gauge<f64, AtomicU64>;
pub type Gauges = Family<Labels, Gauge>;
/// Counters of amounts that are not whole numbers.
pub type Sums = Family<Labels, counter::Counter<f64, AtomicU64>>;
pub type Histogram = histogram::Histogram;

pub fn register<M: Metric + Clone>(name: &str, help: &str, metric: M) -> M {
    register_unprefixed(&format!("warmpod_{name}"), help, metric)
}

/// For an adapter that serves the metrics of the program that it replaces.
pub fn register_unprefixed<M: Metric + Clone>(name: &str, help: &str, metric: M) -> M {
    REGISTRY.lock().register(name, help, metric.clone());
    metric
}

pub fn histogram() -> Histogram {
    Histogram::new(BUCKETS)
}

pub(crate) fn render() -> String {
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &REGISTRY.lock())
        .expect("a String accepts any write");
    text
}

/// Counters by one label.
pub struct Counters {
    label: &'static str,
    values: Mutex<HashSet<String>>,
    family: Family<Labels, Counter>,
}

impl Counters {
    /// The `expected` values start at zero, so that `increase()` sees their first count.
    pub fn new(name: &str, help: &str, label: &'static str, expected: &[&str]) -> Counters {
        let counters =
            Counters { label, values: Mutex::default(), family: register(name, help, Family::default()) };
        expected.iter().for_each(|value| counters.add(value, 0));
        counters
    }

    pub fn inc(&self, value: &str) {
        self.add(value, 1);
    }

    pub fn add(&self, value: &str, amount: u64) {
        let mut value: String =
            value.chars().filter(|c| c.is_ascii_alphanumeric() || "_-./".contains(*c)).collect();
        let mut values = self.values.lock();
        if values.len() < MOST_LABEL_VALUES {
            values.insert(value.clone());
        } else if !values.contains(&value) {
            value = "Other".into();
        }
        self.family.get_or_create(&vec![(self.label, value)]).inc_by(amount);
    }
}

/// Histograms of seconds, by one label.
pub struct Timings {
    label: &'static str,
    family: Family<[(&'static str, &'static str); 1], Histogram>,
}

impl Timings {
    pub fn new(name: &str, help: &str, label: &'static str, values: &[&'static str]) -> Timings {
        let family = register(name, help, Family::new_with_constructor(histogram as fn() -> Histogram));
        values.iter().for_each(|value| drop(family.get_or_create(&[(label, *value)])));
        Timings { label, family }
    }

    pub fn observe(&self, value: &'static str, took: Duration) {
        self.family.get_or_create(&[(self.label, value)]).observe(took.as_secs_f64());
    }
}
