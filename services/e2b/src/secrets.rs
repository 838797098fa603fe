//! What is derived from a lease's agent token: its sandbox's ID, and its traffic token.
//!
//! A lease's ID is in logs and on its pod, while a sandbox's ID opens its public ports. So the second is the first
//! with a MAC, which any replica can check.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use data_encoding::{BASE32_DNSSEC, HEXLOWER};
use uuid::Uuid;
use warmpod_client::Lease;
use warmpod_proxy::mac;

const LEASE_DIGITS: usize = 32;
/// The most that lets `49999-ID` be a DNS label, in whole groups of base32.
const MAC_BYTES: usize = 15;
const ID_LENGTH: usize = LEASE_DIGITS + MAC_BYTES / 5 * 8;

fn derive(lease: &Lease, purpose: &'static str) -> [u8; mac::LENGTH] {
    mac::sign(lease, purpose, b"").expect("a sandbox's lease has a token")
}

pub fn sandbox_id(lease: &Lease) -> String {
    lease.id.replace('-', "") + &BASE32_DNSSEC.encode(&derive(lease, "e2b sandbox id")[..MAC_BYTES])
}

/// The lease that an ID claims to be of. Only that lease's token can tell whether it is.
pub fn lease_id(sandbox_id: &str) -> Option<String> {
    let is_shaped =
        sandbox_id.len() == ID_LENGTH && sandbox_id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_shaped.then(|| Uuid::try_parse(&sandbox_id[..LEASE_DIGITS]).ok()).flatten().map(|id| id.to_string())
}

pub fn traffic_token(lease: &Lease) -> String {
    format!("wpt_{}", HEXLOWER.encode(&derive(lease, "e2b traffic token")))
}

/// In constant time.
pub fn is_same(given: impl AsRef<[u8]>, secret: &str) -> bool {
    verify_slices_are_equal(given.as_ref(), secret.as_bytes()).is_ok()
}
