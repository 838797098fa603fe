//! The steps of time in which usage is stored, and the windows that are read from them.
//!
//! Every figure is added to a row of each length of step. So a window of any length is read from about a hundred rows,
//! and nothing has to be rolled up later.

use std::ops::Range;
use std::time::Duration;

use super::Usage;
use crate::Time;

pub const SHORTEST_WINDOW: Duration = Duration::from_secs(60);
pub const LONGEST_WINDOW: Duration = Duration::from_secs(7 * 86_400);
const MOST_STEPS: i64 = 120;

/// A length in milliseconds. Steps of one length start at its multiples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step(pub i64);

impl Step {
    /// Each is a multiple of the one before.
    pub const ALL: [Step; 4] = [Step(10_000), Step(60_000), Step(900_000), Step(7_200_000)];

    pub fn length(self) -> Duration {
        Duration::from_millis(self.0 as u64)
    }

    /// Of the step that `time` is in.
    pub fn start(self, time: Time) -> Time {
        Time(time.0 - time.0.rem_euclid(self.0))
    }

    /// The longest window that is read from such steps, in milliseconds.
    fn reach(self) -> i64 {
        (self.0 * MOST_STEPS).min(LONGEST_WINDOW.as_millis() as i64)
    }

    /// The start of the oldest step to keep. A window ends a few seconds before now, so two more are kept.
    pub fn kept_from(self, now: Time) -> Time {
        self.start(Time(now.0 - self.reach() - 2 * self.0))
    }

    /// The part of `span` in each step that is kept, with that step's start.
    pub fn cut(self, span: &Range<Time>) -> impl Iterator<Item = (Time, Range<Time>)> {
        let starts =
            (self.start(span.start).max(self.kept_from(span.end)).0..span.end.0).step_by(self.0 as usize);
        starts
            .map(move |start| (Time(start), span.start.max(Time(start))..span.end.min(Time(start + self.0))))
    }
}

/// The time that a reading covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    pub step: Step,
    pub span: Range<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    pub span: Range<Time>,
    pub usage: Usage,
}

impl Window {
    /// The last `length` of the time that is `known`, in the shortest steps that reach so far.
    pub fn last(length: Duration, known: Range<Time>) -> Window {
        let length = length.min(LONGEST_WINDOW).as_millis() as i64;
        let step = Step::ALL.into_iter().find(|step| length <= step.reach());
        let step = step.expect("the longest step reaches as far as the longest window");
        let start = step.start(Time(known.end.0 - length)).max(known.start);
        Window { step, span: start..known.end.max(start) }
    }

    /// The start of its first step.
    pub fn first(&self) -> Time {
        self.step.start(self.span.start)
    }

    /// A longer step, and the first of those that lies wholly in the window. From there on, they give the same total from
    /// fewer rows.
    pub fn shortcut(&self) -> (Step, Time) {
        let longer = Step::ALL.into_iter().find(|step| *step > self.step).unwrap_or(self.step);
        (longer, longer.start(Time(self.first().0 + longer.0 - 1)))
    }

    /// One for each step, from the rows by their starts. Calls are recorded sooner than pods' seconds, so a row may be
    /// from after the window. It goes into the last point, which shows a call at once.
    pub fn points(&self, rows: &[(Time, Usage)]) -> Vec<Point> {
        let mut spans = Vec::from_iter(self.step.cut(&self.span).map(|(_, span)| span));
        if spans.is_empty() {
            spans.push(self.span.clone());
        }
        let mut points =
            Vec::from_iter(spans.into_iter().map(|span| Point { span, usage: Usage::default() }));
        let last = points.len() - 1;
        for (start, usage) in rows {
            let index = (start.0 - self.first().0).max(0) / self.step.0;
            points[last.min(index as usize)].usage.add(usage);
        }
        points
    }

    pub fn total(&self, rows: &[(Time, Usage)]) -> Point {
        let mut usage = Usage::default();
        rows.iter().for_each(|(_, part)| usage.add(part));
        Point { span: self.span.clone(), usage }
    }
}
