//! Which of a pool's conditions need attention, and in what order.

use warmpod_client::v1::Condition;

/// Each condition with the status that is bad for it. A cause comes before its effects.
const TROUBLES: [(&str, &str); 6] = [
    ("Valid", "False"),
    ("Degraded", "True"),
    ("EvictionLimited", "True"),
    ("Ready", "False"),
    ("UpToDate", "False"),
    ("AutoWarm", "False"),
];

/// The lowest is the worst. A condition that is in order has none.
pub fn trouble(condition: &Condition) -> Option<usize> {
    TROUBLES.iter().position(|(kind, status)| condition.r#type == *kind && condition.status == *status)
}

pub fn worst_first(conditions: &[Condition]) -> Vec<&Condition> {
    let mut sorted = Vec::from_iter(conditions);
    sorted.sort_by_key(|condition| trouble(condition).unwrap_or(TROUBLES.len()));
    sorted
}
