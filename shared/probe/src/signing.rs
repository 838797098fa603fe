//! What a pod's key signs: its hook, its reset, and its agent's token.

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair, Signature};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use warmpod_model::HookKey;

use crate::failure::Failure;

/// A pair of keys, because whoever may read a pod can read what it is given.
pub fn new_hook_key() -> HookKey {
    let mut seed = [0; 32];
    aws_lc_rs::rand::fill(&mut seed).expect("the system has randomness");
    let pair = Ed25519KeyPair::from_seed_unchecked(&seed).expect("any 32 bytes are a seed");
    HookKey { seed: BASE64_STANDARD.encode(seed), public: BASE64_STANDARD.encode(pair.public_key()) }
}

pub(crate) fn hook_signature(
    key: &HookKey,
    lease: &str,
    after: Option<&str>,
    payload: &[u8],
) -> Result<String, Failure> {
    let first_line = after.map_or(lease.into(), |after| format!("{lease} after {after}"));
    Ok(BASE64_STANDARD.encode(sign(key, &first_line, payload)?))
}

pub(crate) fn reset_signature(key: &HookKey, lease: &str) -> Result<String, Failure> {
    Ok(BASE64_STANDARD.encode(sign(key, "reset", lease.as_bytes())?))
}

/// A signature is the same each time, so the token is stored nowhere, and an agent that has restarted still knows it.
/// No lease's ID is "agent token", so a hook's signature cannot pass for one.
pub fn agent_token(key: &HookKey, lease: &str) -> Option<String> {
    let signature = sign(key, "agent token", lease.as_bytes()).ok()?;
    Some(format!("wpa_{lease}_{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}

fn sign(key: &HookKey, first_line: &str, rest: &[u8]) -> Result<Signature, Failure> {
    let seed = BASE64_STANDARD.decode(&key.seed).map_err(Failure::of)?;
    let pair = Ed25519KeyPair::from_seed_unchecked(&seed).map_err(Failure::of)?;
    Ok(pair.sign(&[first_line.as_bytes(), b"\n", rest].concat()))
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};

    use super::*;

    #[test]
    fn an_agents_token_is_always_the_same_and_fits_only_its_pod_and_its_lease() {
        let key = new_hook_key();
        let token = agent_token(&key, "lease-1").unwrap();
        assert_eq!(agent_token(&key, "lease-1").unwrap(), token);
        let signature = BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix("wpa_lease-1_").unwrap()).unwrap();
        let fits = |key: &HookKey, text: &str| {
            let public = BASE64_STANDARD.decode(&key.public).unwrap();
            UnparsedPublicKey::new(&ED25519, public).verify(text.as_bytes(), &signature).is_ok()
        };
        assert!(fits(&key, "agent token\nlease-1"));
        assert!(!fits(&key, "agent token\nlease-2") && !fits(&new_hook_key(), "agent token\nlease-1"));
    }
}
