//! A pod's state in the words of its pool's counts.

use crate::{Pod, PodState, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodStatus {
    Starting,
    /// And free.
    Ready,
    Leased,
    Resetting,
    /// Whether or not a lease holds it.
    Suspect,
    Terminating,
    Gone,
}

impl PodStatus {
    const ALL: [PodStatus; 7] = {
        use PodStatus::{Gone, Leased, Ready, Resetting, Starting, Suspect, Terminating};
        [Starting, Ready, Leased, Resetting, Suspect, Terminating, Gone]
    };

    pub fn of(state: PodState, is_held: bool) -> PodStatus {
        match state {
            PodState::Gone => PodStatus::Gone,
            PodState::Retired => PodStatus::Terminating,
            PodState::Suspect => PodStatus::Suspect,
            _ if is_held => PodStatus::Leased,
            PodState::Resetting => PodStatus::Resetting,
            PodState::Ready => PodStatus::Ready,
            PodState::Requested | PodState::Starting => PodStatus::Starting,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            PodStatus::Starting => "starting",
            PodStatus::Ready => "ready",
            PodStatus::Leased => "leased",
            PodStatus::Resetting => "resetting",
            PodStatus::Suspect => "suspect",
            PodStatus::Terminating => "terminating",
            PodStatus::Gone => "gone",
        }
    }

    /// In any case. The docs call a ready pod free, so that word does too.
    pub fn parse(word: &str) -> Result<PodStatus, String> {
        let word = word.trim();
        let known = PodStatus::ALL.into_iter().find(|status| status.as_str().eq_ignore_ascii_case(word));
        known.or(word.eq_ignore_ascii_case("free").then_some(PodStatus::Ready)).ok_or_else(|| {
            let words = PodStatus::ALL.map(PodStatus::as_str).join(", ");
            format!("{:?} is none of {words}", crate::clip(word, 40))
        })
    }
}

impl Pod {
    pub fn status(&self, now: Time) -> PodStatus {
        PodStatus::of(self.state, self.is_held(now))
    }
}
