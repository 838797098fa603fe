//! The protobuf types, generated from their definition.

#![allow(clippy::all, reason = "generated")]

include!(concat!(env!("OUT_DIR"), "/warmpod.events.v1.rs"));
