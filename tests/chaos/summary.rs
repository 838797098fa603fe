//! A round's result, in a few lines.

use std::collections::BTreeMap;

use crate::check::{Breach, PROMISES};
use crate::record::Record;
use crate::schedule::{Kind, Loss};

const BREACHES_SHOWN: usize = 5;

pub fn of(record: &Record, breaches: &[Breach]) -> String {
    let mut faults = BTreeMap::new();
    for fault in &record.faults {
        *faults.entry(family(fault.kind)).or_default() += 1;
    }
    let single_use = record.single_use_leases();
    let mut lines = vec![
        format!(
            "{} faults, {} leases ({single_use} single-use) and {} pods in {} s",
            record.faults.len(),
            record.tenures.len(),
            record.pods.len(),
            record.length.as_secs(),
        ),
        format!(
            "  batches: {}, with {} leases and {} repeats; leases of low priority: {}",
            record.batches.len(),
            record.batches.iter().map(|batch| batch.leases.len()).sum::<usize>(),
            record.batches.iter().map(|batch| batch.repeats.len()).sum::<usize>(),
            record.low_priority_leases(),
        ),
        tally("faults", &faults),
        tally("errors", &record.errors),
        format!("  slowest call: {:.1} s", record.slowest_call.as_secs_f64()),
    ];
    for (promise, words) in (1..).zip(PROMISES) {
        let own = Vec::from_iter(breaches.iter().filter(|breach| breach.promise == promise));
        let verdict = if own.is_empty() { "kept".into() } else { format!("BROKEN, {} times", own.len()) };
        lines.push(format!("  {promise}. {words:<46}{verdict}"));
        lines.extend(own.iter().take(BREACHES_SHOWN).map(|breach| format!("       {}", breach.evidence)));
    }
    lines.join("\n") + "\n"
}

fn tally(title: &str, counts: &BTreeMap<&str, usize>) -> String {
    let items = Vec::from_iter(counts.iter().map(|(name, count)| format!("{name} {count}")));
    let lines = Vec::from_iter(items.chunks(4).map(|line| line.join(", ")));
    format!("  {title}: {}", lines.join(",\n          "))
}

fn family(kind: Kind) -> &'static str {
    match kind {
        Kind::Kill(_) => "SIGKILL",
        Kind::Pause(_) => "pause",
        Kind::WipeJetStream => "JetStream wiped",
        Kind::CutLink(_) => "link cut",
        Kind::CutPod | Kind::FreezePod | Kind::SilenceHolder => "pod silenced",
        Kind::Outage(_) => "whole part down",
        Kind::NodeOff => "node off",
        Kind::Drain => "node drained",
        Kind::BreakTemplate => "template broken",
        Kind::Lose(Loss::Emptied) => "database emptied",
        Kind::Lose(Loss::Promoted) => "lagging replica promoted",
        Kind::Lose(_) => "database restored",
    }
}
