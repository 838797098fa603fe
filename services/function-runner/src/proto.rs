//! Porch's protocol, generated from its definition.

#![allow(clippy::all, reason = "generated")]

tonic::include_proto!("evaluator");

pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
