//! When a pod was starting, free and leased. It is worked out from the times on record and not from samples, so a
//! lease counts however short it is.

use std::ops::Range;

use super::Usage;
use crate::{EventKind, PodState, Resources, Time};

const EVER: Range<Time> = Time(i64::MIN)..Time(i64::MAX);

/// A pod as it is now, and what has lately happened to it. It speaks only of the time since "lately" began.
#[derive(Clone, Debug)]
pub struct PodLife {
    pub created_at: Time,
    /// When it first became ready.
    pub ready_at: Option<Time>,
    pub retired_at: Option<Time>,
    /// From then on it is kept for a holder who may not be on record.
    pub set_aside_at: Option<Time>,
    pub state: PodState,
    pub is_held: bool,
    pub is_shared: bool,
    pub requests: Resources,
    /// Oldest first, and up to now.
    pub events: Vec<(Time, EventKind)>,
    /// When a shared pod was held, since its grants leave no events. They may overlap.
    pub leases: Vec<Range<Time>>,
}

/// A pod that is being reset or is suspected is in none of these, unless a lease holds it.
#[derive(Debug)]
pub struct Timeline {
    starting: Vec<Range<Time>>,
    free: Vec<Range<Time>>,
    leased: Vec<Range<Time>>,
    /// From its request until it was ready.
    start: Option<Range<Time>>,
    cores: f64,
    bytes: f64,
}

impl PodLife {
    /// The kinds of event that a timeline depends on.
    pub const EVENTS: [EventKind; 7] = {
        use EventKind::{Cleared, Expired, Leased, Lost, Recycled, Released, Suspected};
        [Leased, Released, Expired, Lost, Recycled, Suspected, Cleared]
    };

    pub fn timeline(&self) -> Timeline {
        use EventKind::{Cleared, Expired, Leased, Lost, Recycled, Released, Suspected};
        let mut away = self.episodes(&[Suspected], &[Cleared], self.state == PodState::Suspect);
        let mut held = self.leases.clone();
        if !self.is_shared {
            held.extend(self.episodes(&[Leased], &[Released, Expired, Lost], self.is_held));
            away.extend(self.episodes(&[Released], &[Recycled], self.state == PodState::Resetting));
        }
        held.extend(self.set_aside_at.map(|at| at..EVER.end));
        away.extend(held.iter().cloned());

        let end = self.retired_at.unwrap_or(EVER.end);
        let ready = self.ready_at.unwrap_or(end).min(end);
        let unheld = without(self.created_at..end, held.clone());
        let amount =
            |name: &str| self.requests.0.get(name).map_or(0.0, |thousandths| *thousandths as f64 / 1000.0);
        Timeline {
            starting: without(self.created_at..ready, held),
            free: without(ready..end, away),
            leased: without(self.created_at..end, unheld),
            start: self.ready_at.map(|at| self.created_at..at),
            cores: amount("cpu"),
            bytes: amount("memory"),
        }
    }

    /// The spans between two kinds of event. One that has no beginning among them began earlier.
    fn episodes(&self, begins: &[EventKind], ends: &[EventKind], is_on: bool) -> Vec<Range<Time>> {
        let is_edge = |(_, kind): &&(Time, EventKind)| begins.contains(kind) || ends.contains(kind);
        let mut edges = self.events.iter().filter(is_edge).peekable();
        let was_on = edges.peek().map_or(is_on, |(_, kind)| ends.contains(kind));
        let (mut spans, mut since) = (Vec::new(), was_on.then_some(EVER.start));
        for (at, kind) in edges {
            if begins.contains(kind) {
                since.get_or_insert(*at);
            } else {
                spans.extend(since.take().map(|since| since..*at));
            }
        }
        spans.extend(since.map(|since| since..EVER.end));
        spans
    }
}

impl Timeline {
    /// Of this many pods that are alike.
    pub fn usage(&self, during: &Range<Time>, pods: u64) -> Usage {
        let seconds = |spans: &[Range<Time>]| {
            let overlap = |span: &Range<Time>| span.end.min(during.end).since(span.start.max(during.start));
            spans.iter().map(overlap).sum::<std::time::Duration>().as_secs_f64() * pods as f64
        };
        let (free, start) =
            (seconds(&self.free), self.start.as_ref().filter(|start| during.contains(&start.end)));
        Usage {
            starts: start.map_or(0, |_| pods),
            start_seconds: start
                .map_or(0.0, |start| start.end.since(start.start).as_secs_f64() * pods as f64),
            free_pod_seconds: free,
            leased_pod_seconds: seconds(&self.leased),
            starting_pod_seconds: seconds(&self.starting),
            free_cpu_seconds: free * self.cores,
            free_memory_byte_seconds: free * self.bytes,
            ..Usage::default()
        }
    }
}

/// What the holes leave of a span, in order.
fn without(span: Range<Time>, mut holes: Vec<Range<Time>>) -> Vec<Range<Time>> {
    holes.retain(|hole| !hole.is_empty());
    holes.sort_unstable_by_key(|hole| hole.start);
    let (mut left, mut from) = (Vec::new(), span.start);
    for hole in holes {
        left.push(from..hole.start.min(span.end));
        from = from.max(hole.end);
    }
    left.push(from..span.end);
    left.retain(|part| !part.is_empty());
    left
}
