//! A pool's status: counts, resources and conditions.

use serde::{Deserialize, Serialize};

use crate::{Cause, CauseKind, Resources, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolStatus {
    pub generation: i64,
    /// The free pods that the pool aims at.
    pub warm_target: u32,
    pub ready: u32,
    pub starting: u32,
    #[serde(skip_serializing_if = "is_zero")]
    pub resetting: u32,
    pub suspect: u32,
    pub leased: u32,
    pub terminating: u32,
    pub outdated: u32,
    pub waiting: u32,
    pub resources: Resources,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    /// A [`ConditionKind`] by name: a later release may have written one that this one lacks.
    pub kind: String,
    pub holds: bool,
    pub cause: Cause,
    pub since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionKind {
    Ready,
    Valid,
    Degraded,
    UpToDate,
    EvictionLimited,
    /// Only a pool that sizes itself has it.
    AutoWarm,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl ConditionKind {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            ConditionKind::Ready => "Ready",
            ConditionKind::Valid => "Valid",
            ConditionKind::Degraded => "Degraded",
            ConditionKind::UpToDate => "UpToDate",
            ConditionKind::EvictionLimited => "EvictionLimited",
            ConditionKind::AutoWarm => "AutoWarm",
        }
    }
}

impl PoolStatus {
    pub fn condition(&self, kind: ConditionKind) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.is(kind))
    }

    /// Callers wait, and only a release can make room for them.
    pub fn is_wanted(&self) -> bool {
        self.waiting > 0 && self.conditions.iter().any(|condition| condition.cause.is(CauseKind::AtMax))
    }
}

impl Condition {
    pub(crate) fn is(&self, kind: ConditionKind) -> bool {
        self.kind == kind.as_str()
    }

    /// As Kubernetes spells it.
    pub fn status(&self) -> &'static str {
        if self.holds { "True" } else { "False" }
    }

    /// Whether it calls for a warning.
    pub fn is_alarming(&self) -> bool {
        let is_bad = match self.holds {
            true => self.is(ConditionKind::Degraded) || self.is(ConditionKind::EvictionLimited),
            false => self.is(ConditionKind::Valid),
        };
        is_bad || self.cause.is(CauseKind::RevisionFailing)
    }
}
