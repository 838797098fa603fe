//! Calls replayed on real pods under `autoWarm`, beside the simulation of the same calls.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tokio::time::{Instant, sleep_until};
use warmpod_client::Acquire;
use warmpod_model::sizing::{Setup, Size, Traffic, parse_trace, simulate};
use warmpod_tests::pools::condition;
use warmpod_tests::{PATIENCE, Stack};

use crate::samples::Samples;
use crate::{ARGS, default_probe, figure, size, target};

/// So few calls may have no miss at the first, which would show little.
const HIT_RATES: [f64; 2] = [0.99, 0.8];
const WARM: u32 = 1;
/// Calls a second: over the whole part, and at most over any [`PEAK_SPAN`] seconds. Two cores start about four pods
/// a second, and a simulation knows nothing of starts that queue.
const MEAN_RATE: f64 = 1.5;
const PEAK_RATE: f64 = 4.0;
const PEAK_SPAN: f64 = 5.0;

/// Calls that follow one another in a trace.
struct Part {
    /// Where it begins in the trace, in seconds.
    from: f64,
    stretch: f64,
    /// In seconds since the first, stretched.
    calls: Vec<f64>,
}

impl Part {
    fn of(calls: &[f64]) -> Part {
        let (from, length) = (calls[0], calls[calls.len() - 1] - calls[0]);
        let stretch = calls.len() as f64 / MEAN_RATE / length.max(0.001);
        Part { from, stretch, calls: calls.iter().map(|call| (call - from) * stretch).collect() }
    }

    /// The first that the cluster can serve, or else the one that comes nearest.
    fn choose(trace: &[f64], count: usize) -> Part {
        let parts = trace.windows(count.min(trace.len())).step_by(count / 10).map(Part::of);
        let strain = |part: &Part| part.peak_rate().max(PEAK_RATE);
        parts.min_by(|one, other| strain(one).total_cmp(&strain(other))).expect("a trace has a call")
    }

    fn peak_rate(&self) -> f64 {
        let within = |(index, from)| self.calls[index..].partition_point(|call| *call < from + PEAK_SPAN);
        self.calls.iter().copied().enumerate().map(within).max().unwrap_or(0) as f64 / PEAK_SPAN
    }
}

fn trace() -> Result<(String, Vec<f64>), String> {
    let Some(path) = &ARGS.replay else {
        return Ok(("a generated trace".into(), Traffic::SelfExciting.calls(3600.0, 1)));
    };
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string());
    let calls =
        text.and_then(|text| parse_trace(&text)).map_err(|why| format!("{}: {why}", path.display()))?;
    Ok((path.display().to_string(), calls))
}

pub async fn measure(stack: &Stack) -> bool {
    let Ok((source, trace)) = trace().inspect_err(|why| println!("cannot replay {why}")) else {
        return false;
    };
    let part = Part::choose(&trace, size(360, 30));
    println!(
        "{} calls from second {:.0} of {source}, on single-use real pods. So that the cluster can serve them, \
         their gaps are multiplied by {:.2}, to {MEAN_RATE} calls a second, and the part is the first whose \
         busiest {PEAK_SPAN} s have at most {PEAK_RATE} a second, or else the calmest; it has {:.1}",
        part.calls.len(),
        part.from,
        part.stretch,
        part.peak_rate(),
    );
    let mut is_met = true;
    for (index, hit_rate) in HIT_RATES.into_iter().enumerate() {
        println!("  with a hitRate of {hit_rate}");
        is_met &= replay(stack, &format!("replay-{index}"), &part, hit_rate).await;
    }
    is_met
}

async fn replay(stack: &Stack, pool: &str, part: &Part, hit_rate: f64) -> bool {
    let max = size(40, 10);
    let spec = json!({"warm": WARM, "max": max, "autoWarm": {"hitRate": hit_rate}, "probe": default_probe()});
    stack.fill(pool, spec).await;
    // As in the simulation, the calls begin when the pool has the pods of its first guess.
    stack.status(pool, "is full", |status| status["starting"] == 0).await;

    // Not the count that the pool sizes itself by, which could be wrong in its own favour.
    let cache = stack.service("cache");
    let hits = || cache.metric(r#"warmpod_acquire_duration_seconds_count{start="warm""#);
    let (began, earlier_hits) = (Instant::now(), hits().await);
    let call = async |at: &f64| {
        sleep_until(began + Duration::from_secs_f64(*at)).await;
        let lease = stack.client.acquire(pool, Acquire::default().wait(PATIENCE)).await;
        stack.client.release(&lease.expect("a pod is granted").id).await.expect("the lease ends");
    };
    join_all(part.calls.iter().map(call)).await;
    let real = (hits().await - earlier_hits) / part.calls.len() as f64;

    let query = "SELECT (doc->>'ready_at')::bigint - (doc->>'created_at')::bigint FROM pods
                 WHERE doc->>'pool' = $1 AND doc->>'ready_at' IS NOT NULL";
    let took: Vec<i64> = sqlx::query_scalar(query)
        .bind(pool)
        .fetch_all(&mut stack.database().await)
        .await
        .expect("the pods have rows");
    let mut starts = Samples::default();
    took.iter().for_each(|millis| starts.add(Duration::from_millis(*millis as u64)));
    let start = starts.sorted().iter().sum::<Duration>() / starts.count() as u32;
    let setup = Setup { max, ..Setup::new(start) };
    let simulated = simulate(&part.calls, &setup, Size::Auto { hit_rate, warm: WARM });

    starts.print("a start, from the plan until ready");
    let status = stack.status(pool, "has a status", |_| true).await;
    println!("  at the end, {}", condition(&status, "AutoWarm")["message"].as_str().unwrap_or_default());
    stack.kubernetes.delete(&format!("warmpools/{pool}")).await;
    figure("the mean start, which the simulation takes", format!("{:.2} s", start.as_secs_f64()));
    figure("pods started, real and simulated", format!("{}, {}", starts.count(), simulated.pods_started));
    figure("real hit rate", format!("{real:.3}"));
    figure("simulated hit rate", format!("{:.3}", simulated.hit_rate));
    let difference = (real - simulated.hit_rate).abs();
    target("their difference", format!("{difference:.3}"), "at most 0.02", difference <= 0.02)
}
