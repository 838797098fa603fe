//! The lease API, `warmpod.v1`: its messages, their JSON form, and its errors.

mod error;

pub use error::{Error, Reason};

/// The description of the HTTP API.
pub const OPENAPI: &str = include_str!("../openapi.yaml");
/// The most bytes that an acquire's payload may have.
pub const PAYLOAD_LIMIT: usize = 64 * 1024;
/// The most leases that one call acquires, renews or releases.
pub const BATCH_LIMIT: usize = 1000;
/// In a list, this stands for every namespace, and in a Get for whichever has the lease.
pub const ANY_NAMESPACE: &str = "-";

#[allow(clippy::all, reason = "generated")]
pub mod v1 {
    tonic::include_proto!("warmpod.v1");
    tonic::include_proto!("warmpod.v1.serde");

    /// For server reflection.
    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
}
