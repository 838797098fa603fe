use serde::{Deserialize, Serialize};

pub(crate) const LONGEST_MESSAGE: usize = 1024;

/// Why something happened. The set of reasons is open, and only those of [`CauseKind`] decide anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    pub reason: String,
    pub message: String,
}

/// The reasons that a rule asks for. They are stored and shown by these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CauseKind {
    AtMax,
    Filling,
    /// The API server's own reason when it, or a webhook, has failed.
    InternalError,
    NodeCordoned,
    NodeNotReady,
    /// A probe failed in some other way than the next two.
    ProbeFailed,
    ProbeRefused,
    ProbeTimeout,
    RevisionFailing,
    StartTimeout,
    Used,
    Warm,
}

impl CauseKind {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            CauseKind::AtMax => "AtMax",
            CauseKind::Filling => "Filling",
            CauseKind::InternalError => "InternalError",
            CauseKind::NodeCordoned => "NodeCordoned",
            CauseKind::NodeNotReady => "NodeNotReady",
            CauseKind::ProbeFailed => "ProbeFailed",
            CauseKind::ProbeRefused => "ProbeRefused",
            CauseKind::ProbeTimeout => "ProbeTimeout",
            CauseKind::RevisionFailing => "RevisionFailing",
            CauseKind::StartTimeout => "StartTimeout",
            CauseKind::Used => "Used",
            CauseKind::Warm => "Warm",
        }
    }
}

impl Cause {
    /// Both parts may quote a pod or a caller, so they are clipped.
    pub fn new(reason: &str, message: impl AsRef<str>) -> Cause {
        Cause { reason: clip(reason, 64), message: clip(message.as_ref(), LONGEST_MESSAGE) }
    }

    pub fn of(kind: CauseKind, message: impl AsRef<str>) -> Cause {
        Cause::new(kind.as_str(), message)
    }

    pub(crate) fn discarded() -> Cause {
        Cause::new("Discarded", "a holder asked for it to be replaced")
    }

    pub(crate) fn restarted_agent() -> Cause {
        Cause::new("Restarted", "its new agent cannot tell what the pod was like when new")
    }

    pub fn is(&self, kind: CauseKind) -> bool {
        self.reason == kind.as_str()
    }

    /// The API server gives a quota's refusal the same status as any other that it forbids.
    pub fn is_over_quota(&self) -> bool {
        self.message.contains("exceeded quota")
    }
}

impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.message.as_str() {
            "" => f.write_str(&self.reason),
            message => write!(f, "{}: {message}", self.reason),
        }
    }
}

/// One line of at most `limit` characters, safe for Postgres (no NUL) and for a terminal (no escapes).
pub fn clip(text: &str, limit: usize) -> String {
    let mut chars = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut line: String = chars.by_ref().take(limit).collect();
    if chars.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// `1 pod`, `2 pods`.
pub(crate) fn pods(count: usize) -> String {
    format!("{count} pod{}", if count == 1 { "" } else { "s" })
}
