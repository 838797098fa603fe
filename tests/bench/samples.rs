use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Samples(Vec<Duration>);

impl Samples {
    pub fn add(&mut self, took: Duration) {
        self.0.push(took);
    }

    pub async fn time<T>(&mut self, work: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let result = work.await;
        self.add(began.elapsed());
        result
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn sorted(&self) -> Vec<Duration> {
        let mut all = self.0.clone();
        all.sort_unstable();
        all
    }

    /// By nearest rank.
    pub fn percentile(&self, percent: usize) -> Duration {
        self.sorted()[(self.count() * percent).div_ceil(100).max(1) - 1]
    }

    pub fn median_over(&self, other: &Samples) -> f64 {
        self.percentile(50).div_duration_f64(other.percentile(50))
    }

    pub fn print(&self, what: &str) {
        if self.0.is_empty() {
            return println!("  {what:<36} n 0");
        }
        let [median, p90, p99, slowest] = [50, 90, 99, 100].map(|percent| millis(self.percentile(percent)));
        println!(
            "  {what:<36} n {:<6} median {median:>10}  p90 {p90:>10}  p99 {p99:>10}  max {slowest:>10}",
            self.count()
        );
    }
}

pub fn millis(span: Duration) -> String {
    format!("{:.2} ms", span.as_secs_f64() * 1e3)
}

/// A second.
pub fn rate(count: usize, span: Duration) -> f64 {
    count as f64 / span.as_secs_f64()
}
