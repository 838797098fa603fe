//! A pool's conditions, with the trouble first.

use std::time::SystemTime;

use warmpod_client::v1::Condition;

use crate::rows::units::age;

/// Each condition with the status that is bad for it. A cause comes before its effects.
const TROUBLES: [(&str, &str); 6] = [
    ("Valid", "False"),
    ("Degraded", "True"),
    ("EvictionLimited", "True"),
    ("Ready", "False"),
    ("UpToDate", "False"),
    ("AutoWarm", "False"),
];

fn trouble(condition: &Condition) -> Option<usize> {
    TROUBLES.iter().position(|(kind, status)| condition.r#type == *kind && condition.status == *status)
}

fn sorted(conditions: &[Condition]) -> Vec<&Condition> {
    let mut sorted = Vec::from_iter(conditions);
    sorted.sort_by_key(|condition| trouble(condition).unwrap_or(TROUBLES.len()));
    sorted
}

/// The reasons of the troubles and of `Ready`, each once.
pub fn summary(conditions: &[Condition]) -> String {
    let mut reasons = Vec::new();
    for condition in sorted(conditions) {
        let reason = condition.reason.as_str();
        if (trouble(condition).is_some() || condition.r#type == "Ready") && !reasons.contains(&reason) {
            reasons.push(reason);
        }
    }
    reasons.join(", ")
}

/// A message is neither cut nor wrapped, since it ends with the field to change.
pub fn lines(conditions: &[Condition], now: SystemTime) -> Vec<String> {
    let sorted = sorted(conditions);
    let title = |condition: &Condition| format!("{}={}", condition.r#type, condition.status);
    let width = sorted.iter().map(|condition| title(condition).len()).max().unwrap_or_default();
    let mut lines = Vec::new();
    for (index, condition) in sorted.iter().enumerate() {
        let Condition { reason, message, last_transition_time, .. } = condition;
        let mark = if trouble(condition).is_some() { '!' } else { ' ' };
        let age = age(*last_transition_time, now);
        lines.push(format!("{mark} {:width$}   {reason}, for {age}", title(condition)));
        if !message.is_empty() && !sorted[..index].iter().any(|earlier| earlier.message == *message) {
            lines.push(format!("    {message}"));
        }
    }
    lines
}
