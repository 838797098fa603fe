//! Signatures that any replica can check with no stored state, since their key is the lease's agent token.
//!
//! The code in a pod never learns that token, and an ended lease has none.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac::{HMAC_SHA256, Key};
use warmpod_client::Lease;

/// Short enough to share a DNS label with a lease's ID.
pub const LENGTH: usize = 16;

/// `purpose` keeps a signature of one kind from passing as another. `None`: the lease came without a token.
pub fn sign(lease: &Lease, purpose: &'static str, message: &[u8]) -> Option<[u8; LENGTH]> {
    let token = Some(&lease.agent_token).filter(|token| !token.is_empty())?;
    let signed = [purpose.as_bytes(), lease.id.as_bytes(), message].join(&b'\n');
    let tag = aws_lc_rs::hmac::sign(&Key::new(HMAC_SHA256, token.as_bytes()), &signed);
    tag.as_ref().first_chunk().copied()
}

pub fn verify(lease: &Lease, purpose: &'static str, message: &[u8], given: &[u8]) -> bool {
    sign(lease, purpose, message).is_some_and(|right| verify_slices_are_equal(&right, given).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lease(id: &str, token: &str) -> Lease {
        Lease { id: id.into(), agent_token: token.into(), ..Lease::default() }
    }

    #[test]
    fn a_signature_holds_for_its_own_lease_purpose_and_message_alone() {
        let ours = lease("a", "one");
        let signature = sign(&ours, "this", b"text").unwrap();
        assert!(verify(&ours, "this", b"text", &signature));
        assert!(!verify(&lease("b", "one"), "this", b"text", &signature));
        assert!(!verify(&lease("a", "two"), "this", b"text", &signature));
        assert!(!verify(&ours, "that", b"text", &signature));
        assert!(!verify(&ours, "this", b"texts", &signature));
        assert!(!verify(&ours, "this", b"text", &signature[..8]));
    }

    #[test]
    fn a_lease_without_a_token_signs_nothing() {
        assert_eq!(sign(&lease("a", ""), "this", b""), None);
    }
}
