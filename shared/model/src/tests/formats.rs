//! What Postgres holds as JSON. `stored.json` is never edited: a later format gets a file of its own.

use serde_json::{Value, json};

use super::*;

/// Every field of `stored` is in `read`, with its value.
fn contains(read: &Value, stored: &Value) -> bool {
    match (read, stored) {
        (Value::Object(read), Value::Object(stored)) => {
            stored.iter().all(|(key, value)| read.get(key).is_some_and(|other| contains(other, value)))
        }
        (Value::Array(read), Value::Array(stored)) => {
            read.len() == stored.len() && read.iter().zip(stored).all(|(a, b)| contains(a, b))
        }
        _ => read == stored,
    }
}

#[test]
fn what_the_first_release_stored_opens_whole() {
    let stored: Value = serde_json::from_str(include_str!("stored.json")).unwrap();
    let read: (Vec<Pod>, PoolSpec, PoolStatus, Place, Metadata) =
        serde_json::from_value(stored.clone()).unwrap();
    assert!(contains(&json!(read), &stored));
    assert_eq!(Vec::from_iter(read.0.iter().map(|pod| pod.state)), [PodState::Suspect, PodState::Retired]);
}
