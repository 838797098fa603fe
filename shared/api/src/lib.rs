//! The lease API, `warmpod.v1`: its messages, their JSON form, and its errors.

mod error;

pub use error::{Error, Reason};

#[allow(clippy::all, reason = "generated")]
pub mod v1 {
    tonic::include_proto!("warmpod.v1");
    tonic::include_proto!("warmpod.v1.serde");

    /// For server reflection.
    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
}
