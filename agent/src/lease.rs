//! Which lease the pod serves, and who holds it.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ed25519_compact::{PublicKey, Signature};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use crate::error::{Code, Result};

pub type Env = BTreeMap<String, String>;

/// What a token's signature covers before the lease's ID, where a hook's has the ID.
const TOKEN_LINE: &str = "agent token";
const RESET_LINE: &str = "reset";
/// The length of a signature in unpadded base64. It may contain `_`, so a token cannot be split there.
const SIGNATURE_LENGTH: usize = 86;

/// The public key with which warmpod signs what it sends to this pod.
#[derive(Clone, Copy)]
pub struct Key(PublicKey);

impl Key {
    pub fn parse(text: &str) -> Result<Key> {
        let key = BASE64_STANDARD.decode(text.trim()).ok().and_then(|key| PublicKey::from_slice(&key).ok());
        key.map(Key).ok_or_else(|| Code::InvalidArgument.because("WARMPOD_HOOK_PUBLIC_KEY is no Ed25519 key"))
    }

    pub fn check_reset(&self, id: &str, signature: &str) -> Result<()> {
        if !self.has_signed(RESET_LINE, id.as_bytes(), &BASE64_STANDARD.decode(signature).unwrap_or_default())
        {
            return Err(Code::PermissionDenied.because("the reset is not signed with this pod's key"));
        }
        Ok(())
    }

    fn has_signed(&self, first_line: &str, rest: &[u8], signature: &[u8]) -> bool {
        let message = [first_line.as_bytes(), b"\n", rest].concat();
        Signature::from_slice(signature).and_then(|signature| self.0.verify(message, &signature)).is_ok()
    }
}

/// A lease's place among its pod's.
pub enum Turn {
    /// The pod is not recycled.
    Only,
    First,
    After(String),
}

/// It has no `Debug`, so that it cannot be logged.
pub struct Lease {
    key: Key,
    turn: Turn,
    id: OnceLock<String>,
    env: OnceLock<Env>,
    /// A lease has one token, so only its first use needs the signature checked.
    token: OnceLock<String>,
}

impl Lease {
    pub fn new(key: Key, turn: Turn) -> Lease {
        Lease { key, turn, id: OnceLock::new(), env: OnceLock::new(), token: OnceLock::new() }
    }

    pub fn id(&self) -> Option<&str> {
        self.id.get().map(String::as_str)
    }

    pub fn is_granted(&self) -> bool {
        self.id.get().is_some()
    }

    pub fn env(&self) -> &Env {
        static NONE: Env = Env::new();
        self.env.get().unwrap_or(&NONE)
    }

    /// `after` is the lease that the hook says it follows.
    pub fn take_hook(&self, id: &str, after: Option<&str>, signature: &str, payload: &[u8]) -> Result<()> {
        let signature = BASE64_STANDARD.decode(signature).unwrap_or_default();
        let line = after.map_or(id.into(), |previous| format!("{id} after {previous}"));
        // With a space, an ID could pass for a token's first line, or for that of a later lease's hook.
        if id.contains(' ') || id == RESET_LINE || !self.key.has_signed(&line, payload, &signature) {
            return Err(Code::PermissionDenied.because("the hook is not signed with this pod's key"));
        }
        let env = env_of(payload)?;
        let previous = if let Turn::After(previous) = &self.turn { Some(previous.as_str()) } else { None };
        if after != previous {
            return Err(Code::Aborted
                .because("the hook does not follow the last lease that this pod was reset after"));
        }
        if self.id.get_or_init(|| id.into()) != id {
            return Err(Code::AlreadyExists.because("this pod has another lease"));
        }
        self.env.get_or_init(|| env);
        Ok(())
    }

    /// A restarted container gets no second hook, so a valid token also tells the agent its lease.
    pub fn admit(&self, token: Option<&str>) -> Result<()> {
        let Some(token) = token else {
            return Err(Code::Unauthenticated.because("send the lease's agentToken as X-Access-Token"));
        };
        let is_valid = match self.token.get() {
            Some(known) => known.as_bytes().ct_eq(token.as_bytes()).into(),
            None => split_token(token).is_some_and(|(id, signature)| {
                self.key.has_signed(TOKEN_LINE, id.as_bytes(), &signature) && self.adopt(id)
            }),
        };
        if !is_valid {
            return Err(
                Code::Unauthenticated.because("X-Access-Token is not the agentToken of this pod's lease")
            );
        }
        self.token.get_or_init(|| token.into());
        Ok(())
    }

    /// The tokens of a recycled pod's earlier leases are as well signed, so there only a hook names the lease.
    fn adopt(&self, id: &str) -> bool {
        if let Turn::Only = self.turn {
            self.id.get_or_init(|| id.into());
        }
        self.id() == Some(id)
    }
}

fn split_token(token: &str) -> Option<(&str, Vec<u8>)> {
    let (start, signature) = token.split_at_checked(token.len().checked_sub(SIGNATURE_LENGTH)?)?;
    Some((start.strip_prefix("wpa_")?.strip_suffix('_')?, BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?))
}

/// An error quotes nothing, since a payload may hold secrets.
fn env_of(payload: &[u8]) -> Result<Env> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Payload {
        #[serde(default)]
        env: Env,
    }
    let wrong = |_| Code::InvalidArgument.because(r#"the payload is not {"env": {"NAME": "value"}}"#);
    let Payload { env } = crate::connect::parse(payload).map_err(wrong)?;
    check_env(&env).map(|()| env)
}

pub fn check_env(env: &Env) -> Result<()> {
    if env.iter().any(|(name, value)| name.is_empty() || name.contains(['=', '\0']) || value.contains('\0')) {
        let problem = "a variable has an empty name, `=` in its name, or a NUL character";
        return Err(Code::InvalidArgument.because(problem));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use ed25519_compact::{KeyPair, Seed};
    use proptest::prelude::*;

    use super::*;

    fn keys(seed: u8) -> KeyPair {
        KeyPair::from_seed(Seed::new([seed; 32]))
    }

    fn pod() -> Lease {
        Lease::new(Key(keys(1).pk), Turn::Only)
    }

    fn token(seed: u8, id: &str) -> String {
        let signature = keys(seed).sk.sign(format!("agent token\n{id}"), None);
        format!("wpa_{id}_{}", BASE64_URL_SAFE_NO_PAD.encode(*signature))
    }

    fn hook(lease: &Lease, seed: u8, id: &str, payload: &str) -> Result<(), Code> {
        let signature = BASE64_STANDARD.encode(*keys(seed).sk.sign(format!("{id}\n{payload}"), None));
        lease.take_hook(id, None, &signature, payload.as_bytes()).map_err(|error| error.code)
    }

    #[test]
    fn the_first_signed_hook_names_the_lease() {
        let lease = pod();
        assert_eq!(hook(&lease, 2, "a", ""), Err(Code::PermissionDenied));
        assert_eq!(hook(&lease, 1, TOKEN_LINE, "{}"), Err(Code::PermissionDenied));
        assert_eq!(hook(&lease, 1, "a", r#"{"other": 1}"#), Err(Code::InvalidArgument));
        assert!(!lease.is_granted());
        assert_eq!([hook(&lease, 1, "a", ""), hook(&lease, 1, "a", "")], [Ok(()), Ok(())]);
        assert_eq!(hook(&lease, 1, "b", ""), Err(Code::AlreadyExists));
        let admitted = [token(1, "b"), token(2, "a"), token(1, "a"), token(1, "b"), token(1, "a")];
        assert_eq!(
            admitted.map(|token| lease.admit(Some(&token)).is_ok()),
            [false, false, true, false, true]
        );
    }

    #[test]
    fn a_token_that_comes_before_its_hook_loses_no_variable() {
        let lease = pod();
        lease.admit(Some(&token(1, "a"))).unwrap();
        assert_eq!(hook(&lease, 1, "b", ""), Err(Code::AlreadyExists));
        hook(&lease, 1, "a", r#"{"env": {"A": "1"}}"#).unwrap();
        assert_eq!(lease.env()["A"], "1");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_token_with_any_change_is_refused(
            id in "[a-z0-9_-]{1,30}",
            at in any::<prop::sample::Index>(),
            put in "[A-Za-z0-9_=é -]{0,2}",
        ) {
            let (lease, good) = (pod(), token(1, &id));
            let (mut changed, at) = (good.clone(), at.index(good.len()));
            changed.replace_range(at..=at, &put);
            prop_assume!(changed != good);
            prop_assert!(lease.admit(Some(&changed)).is_err() && !lease.is_granted());
            prop_assert!(lease.admit(Some(&good)).is_ok() && lease.admit(Some(&changed)).is_err());
        }

        #[test]
        fn a_payload_gives_its_variables_however_it_was_saved(
            env in prop::collection::btree_map("[^=\0]{1,6}", "[^\0]{0,6}", 0..4),
            before in "\u{feff}?[ \r\n]{0,2}",
            after in "[ \r\n]{0,2}",
        ) {
            let payload = format!("{before}{}{after}", serde_json::json!({"env": env}));
            prop_assert_eq!(env_of(payload.as_bytes()), Ok(env));
        }

        #[test]
        fn a_refused_payload_is_not_quoted(payload in r#"\{"env": ("hush"|\{"A(=|\\u0000)": "hush"\}|\{"A": \["hush"\]\})\}"#) {
            prop_assert!(!env_of(payload.as_bytes()).unwrap_err().message.contains("hush"));
        }
    }
}
