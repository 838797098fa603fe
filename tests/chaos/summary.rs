//! A round's result, in a few lines.

use std::collections::BTreeMap;

use crate::check::{Breach, PROMISES};
use crate::record::{Outcome, Record, Standing};
use crate::schedule::{Adapter, Harm, Kind, Loss};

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
    if record.recycled_leases().next().is_some() {
        lines.push(recycling(record));
    }
    if !record.claims.is_empty() {
        lines.extend([Adapter::Gateway, Adapter::FunctionRunner].map(|adapter| calls(record, adapter)));
        lines.push(claims(record));
    }
    for (promise, words) in (1..).zip(PROMISES) {
        let own = Vec::from_iter(breaches.iter().filter(|breach| breach.promise == promise));
        let verdict = if own.is_empty() { "kept".into() } else { format!("BROKEN, {} times", own.len()) };
        lines.push(format!("  {promise}. {words:<46}{verdict}"));
        lines.extend(own.iter().take(BREACHES_SHOWN).map(|breach| format!("       {}", breach.evidence)));
    }
    lines.join("\n") + "\n"
}

fn recycling(record: &Record) -> String {
    let drills = &record.reset_drills;
    format!(
        "  recycling: {} leases, {} of them on a pod that was reset; {} resets held, of which {} cost the pod",
        record.recycled_leases().count(),
        record.reuses(),
        drills.len(),
        drills.iter().filter(|drill| !drill.granted_again).count(),
    )
}

fn calls(record: &Record, adapter: Adapter) -> String {
    let mut outcomes = BTreeMap::new();
    for call in record.calls.iter().filter(|call| call.adapter == adapter) {
        let outcome = match &call.outcome {
            Outcome::Reply(_) => "replied",
            Outcome::Refused(reason) => reason,
            Outcome::Broken => "no connection",
            Outcome::Hung => "hung",
        };
        *outcomes.entry(outcome).or_default() += 1;
    }
    tally(adapter.name(), &outcomes)
}

/// By how each stood when it was deleted.
fn claims(record: &Record) -> String {
    let mut ends = BTreeMap::new();
    for look in record.claims.iter().filter_map(|claim| claim.looks.last()) {
        let end = match look.standing {
            Standing::Waiting => "waiting",
            Standing::Ready => "Ready",
            Standing::Failed => "failed",
        };
        *ends.entry(end).or_default() += 1;
    }
    tally("claims", &ends)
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
        Kind::Adapter(_, Harm::KillOne | Harm::KillAll) => "adapter killed",
        Kind::Adapter(_, Harm::Pause) => "adapter paused",
        Kind::Adapter(_, Harm::CutFromCache | Harm::CutFromApiServer) => "adapter cut off",
        Kind::DeleteClaimedPod => "claimed pod deleted",
        Kind::Reset(..) => "reset disturbed",
        Kind::Drain => "node drained",
        Kind::BreakTemplate => "template broken",
        Kind::Lose(Loss::Emptied) => "database emptied",
        Kind::Lose(Loss::Promoted) => "lagging replica promoted",
        Kind::Lose(_) => "database restored",
    }
}
