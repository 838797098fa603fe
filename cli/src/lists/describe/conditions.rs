//! A pool's conditions, with the trouble first.

use std::time::SystemTime;

use warmpod_client::v1::Condition;

use crate::rows::troubles::{trouble, worst_first};
use crate::rows::units::age;

/// The reasons of the troubles and of `Ready`, each once.
pub fn summary(conditions: &[Condition]) -> String {
    let mut reasons = Vec::new();
    for condition in worst_first(conditions) {
        let reason = condition.reason.as_str();
        if (trouble(condition).is_some() || condition.r#type == "Ready") && !reasons.contains(&reason) {
            reasons.push(reason);
        }
    }
    reasons.join(", ")
}

/// A message is neither cut nor wrapped, since it ends with the field to change.
pub fn lines(conditions: &[Condition], now: SystemTime) -> Vec<String> {
    let sorted = worst_first(conditions);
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
