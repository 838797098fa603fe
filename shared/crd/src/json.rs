//! Additions to a template's raw JSON. A value of the wrong type is left for the API server to refuse.

use serde_json::{Value, json};

/// Sets a value unless the template has.
pub fn default<'a>(root: &'a mut Value, path: &[&str], value: Value) -> Option<&'a mut Value> {
    let slot = path
        .iter()
        .try_fold(root, |parent, key| (parent.is_null() || parent.is_object()).then(|| &mut parent[key]))?;
    if slot.is_null() {
        *slot = value;
    }
    Some(slot)
}

/// Adds to the end of a list.
pub fn push(root: &mut Value, path: &[&str], item: Value) {
    if let Some(Value::Array(list)) = default(root, path, json!([])) {
        list.push(item);
    }
}

/// None if it is no list.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
