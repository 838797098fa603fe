//! Generators of values that nobody should send.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::Value;

const AWKWARD: &[&str] = &[
    "",
    " ",
    "\0",
    "a\0b",
    "'; DROP TABLE leases; --",
    "$1",
    "%00",
    "%",
    "../../x",
    "*",
    ">",
    "a/b",
    "a\r\nb: c",
    "\u{feff}",
    "\u{202e}x",
    "💥",
    "-1",
    "0",
    "1e999",
    "NaN",
    "null",
    "1s",
    "-5s",
    "9999999999999999999999h",
    "warmpod.dev/lease",
    "example.com/a",
    "example.com/",
];

pub fn text() -> impl Strategy<Value = String> + Clone {
    prop_oneof![
        5 => select(AWKWARD).prop_map(String::from),
        2 => vec(any::<char>(), 0..12).prop_map(String::from_iter),
        2 => (1..8usize).prop_map(|length| "x".repeat(length)),
        1 => (select(&["x", "é"][..]), select(&[64, 257, 5000][..])).prop_map(|(unit, count)| unit.repeat(count)),
    ]
}

pub fn number() -> impl Strategy<Value = i64> + Clone {
    let edges = [0, -1, 1, 65_536, i32::MAX.into(), i32::MIN.into(), 1 << 32, i64::MAX, i64::MIN];
    prop_oneof![select(edges.to_vec()), any::<i64>(), 0..100i64]
}

pub fn json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        4 => text().prop_map(Value::from),
        2 => number().prop_map(Value::from),
        1 => select(vec![Value::Null, true.into(), 1e300.into(), 0.5.into()]),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            2 => inner.clone(),
            1 => vec(inner.clone(), 0..3).prop_map(Value::from),
            1 => btree_map(text(), inner, 0..3).prop_map(Value::from_iter),
        ]
    })
}

/// `valid` with a few bytes changed, and maybe cut short.
pub fn damaged(valid: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    (vec(any::<(Index, u8)>(), 1..4), any::<Option<Index>>()).prop_map(move |(changes, end)| {
        let mut bytes = valid.clone();
        for (index, byte) in changes {
            *index.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(end.map_or(valid.len(), |end| end.index(valid.len())));
        bytes
    })
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value > 0x7f {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

/// A protobuf field that holds text or a message.
pub fn field(number: u64, content: &[u8]) -> Vec<u8> {
    [&varint(number << 3 | 2), &varint(content.len() as u64), content].concat()
}

/// A protobuf message that is well formed, and whose fields are anything.
pub fn protobuf() -> impl Strategy<Value = Vec<u8>> {
    let scalar = prop_oneof![
        (1..10u64, text()).prop_map(|(tag, text)| field(tag, text.as_bytes())),
        (1..10u64, number()).prop_map(|(tag, value)| [varint(tag << 3), varint(value as u64)].concat()),
    ];
    let any_field = scalar.prop_recursive(3, 16, 4, |inner| {
        (1..8u64, vec(inner, 0..4)).prop_map(|(tag, fields)| field(tag, &fields.concat()))
    });
    vec(any_field, 0..4).prop_map(|fields| fields.concat())
}
