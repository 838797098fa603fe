use crate::cause::LONGEST_MESSAGE;
use crate::{Cause, clip};

/// What is in a pool's way, and what its owner can do about it.
#[derive(Clone, Debug)]
pub struct Obstacle {
    /// The evidence, which is all that a refused caller is told.
    pub cause: Cause,
    /// A sentence without its full stop, which names the field to change.
    pub remedy: String,
}

impl Obstacle {
    pub fn new(reason: &str, evidence: impl AsRef<str>, remedy: impl Into<String>) -> Obstacle {
        Obstacle { cause: Cause::new(reason, evidence), remedy: remedy.into() }
    }

    /// With a clause before its evidence.
    pub fn after(self, clause: &str) -> Obstacle {
        Obstacle::new(&self.cause.reason, format!("{clause}: {}", self.cause.message), self.remedy)
    }

    /// For a condition. Long evidence is cut, so that the remedy is not.
    pub fn in_full(&self) -> Cause {
        let room = LONGEST_MESSAGE.saturating_sub(self.remedy.chars().count() + 2);
        let evidence = clip(self.cause.message.trim_end_matches('.'), room);
        Cause::new(&self.cause.reason, format!("{evidence}. {}", self.remedy))
    }
}
