use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Samples(Vec<Duration>);

impl Samples {
    pub fn add(&mut self, took: Duration) {
        self.0.insert(self.0.partition_point(|other| *other < took), took);
    }

    pub async fn time<T>(&mut self, work: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let result = work.await;
        self.add(began.elapsed());
        result
    }

    /// By nearest rank.
    pub fn percentile(&self, percent: usize) -> Duration {
        self.0[(self.0.len() * percent).div_ceil(100).max(1) - 1]
    }

    pub fn print(&self, what: &str) {
        let [median, p90, slowest] = [50, 90, 100].map(|percent| millis(self.percentile(percent)));
        println!(
            "  {what:<34} n {:<4} median {median:>11}   p90 {p90:>11}   max {slowest:>11}",
            self.0.len()
        );
    }
}

pub fn millis(span: Duration) -> String {
    format!("{:.2} ms", span.as_secs_f64() * 1e3)
}
