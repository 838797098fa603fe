//! What follows from a fresh list of a pool's pods. The list is right where a row differs, even if the row's word
//! is of a later resourceVersion: Kubernetes has then gone back in time.

use std::collections::BTreeMap;

use crate::{Fact, Observation, Pod, PodState};

/// `rows` were read before the list, whose resourceVersion is `version`. Returns facts by pod name.
pub fn compare(rows: &[Pod], listed: BTreeMap<String, Observation>, version: u64) -> Vec<(String, Fact)> {
    let mut facts = Vec::new();
    for row in rows {
        let Some(seen) = &row.seen else { continue };
        match listed.get(&row.name).filter(|live| row.is(live)) {
            Some(live) => {
                let node_is_ahead = row.node_health.is_some_and(|node| node.version > version);
                if live.version < seen.version || node_is_ahead || row.state == PodState::Gone {
                    facts.push((row.name.clone(), Fact::Rewound { from: seen.version }));
                }
            }
            None => facts.push((row.name.clone(), Fact::Missing { version: seen.version })),
        }
    }
    facts.extend(
        listed.into_iter().map(|(name, seen)| (name, Fact::Observed { seen: Box::new(seen), node: None })),
    );
    facts
}
