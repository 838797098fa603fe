//! A pool's own past, from the lease API.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, ensure};
use warmpod_client::v1::Event;
use warmpod_client::{Client, Lease, since_epoch};
use warmpod_model::EventKind;
use warmpod_model::sizing::Setup;

/// What is replayed.
pub(super) struct Replay {
    /// In seconds, sorted.
    pub calls: Vec<f64>,
    pub setup: Setup,
    /// The size that the pool has now.
    pub warm: Option<u32>,
}

/// `start` is measured unless it is given. `recycles`: the replay will recycle its pods.
pub(super) async fn read(
    client: &Client,
    name: &str,
    start: Option<Duration>,
    recycles: bool,
) -> anyhow::Result<Replay> {
    let pool = client.pools().await?.into_iter().find(|pool| pool.name == name);
    let pool =
        pool.with_context(|| format!("there is no pool {name} in namespace {}", client.namespace()))?;
    ensure!(pool.slots == 0, "{name} shares its pods, and only pools with one lease a pod can be simulated");
    let leases = client.leases(Some(name), true).await?;
    ensure!(!leases.is_empty(), "{name} has had no lease within the history's retention");
    if !recycles && leases.iter().any(|lease| lease.recycled) {
        eprintln!("{name} recycles its pods. Without --reset, it is simulated as if it deleted them.");
    }
    let start = match start {
        Some(start) => start,
        None => median_start(&client.events(Some(name), 0).await?).with_context(|| {
            format!("no pod of {name} has started within the history's retention; give --start")
        })?,
    };
    let mut calls = Vec::from_iter(leases.iter().map(|lease| since_epoch(lease.created_at).as_secs_f64()));
    calls.sort_by(f64::total_cmp);
    let setup = Setup { max: pool.max, hold: mean_hold(&leases), ..Setup::new(start) };
    Ok(Replay { calls, setup, warm: Some(pool.warm) })
}

/// Of the leases that have ended.
fn mean_hold(leases: &[Lease]) -> Duration {
    let ended = || leases.iter().filter(|lease| lease.ended_at.is_some());
    let held = ended().map(|lease| since_epoch(lease.ended_at).saturating_sub(since_epoch(lease.created_at)));
    held.sum::<Duration>().div_f64(ended().count().max(1) as f64)
}

fn median_start(events: &[Event]) -> Option<Duration> {
    let (mut requested, mut starts) = (HashMap::new(), Vec::new());
    for event in events {
        let time = since_epoch(event.time);
        match EventKind::parse(&event.r#type) {
            Some(EventKind::Requested) => _ = requested.insert(&event.pod, time),
            Some(EventKind::Ready) => {
                starts.extend(requested.remove(&event.pod).map(|at| time.saturating_sub(at)))
            }
            _ => {}
        }
    }
    starts.sort();
    starts.get(starts.len() / 2).copied()
}
