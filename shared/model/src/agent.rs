//! What warmpod's services know of the agent that runs in a pod.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cause::clip;
use crate::probe::Hook;

/// Where the agent listens.
pub const PORT: u16 = 49983;
/// That port's name, among a lease's endpoints.
pub const PORT_NAME: &str = "warmpod-agent";
/// The name of the init container that copies the agent into a pod.
pub const INSTALLER: &str = "warmpod-agent";
/// The header that carries a lease's agent token.
pub const TOKEN_HEADER: &str = "x-access-token";
/// Marks the agent's reply to a token that is not its lease's.
pub const TOKEN_REFUSED_HEADER: &str = "warmpod-token";
/// Every agent pool lets a lease have labels and annotations with this prefix, which the E2B adapter uses.
pub const E2B_PREFIX: &str = "e2b.warmpod.dev/";
/// Where the agent answers a probe.
pub const PROBE_PATH: &str = "/health";
/// How many connections a caller opens at a time. The agent closes the oldest of over 256 that have shown no token yet.
pub const DIALS_AT_ONCE: usize = 32;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A pool's `agent`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub network: Network,
    /// NetworkPolicy peers that may reach the pods, beside warmpod.
    pub callers: Vec<Value>,
}

/// What the pods may reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Network {
    /// DNS, and public addresses.
    #[default]
    Public,
    None,
    /// warmpod writes no NetworkPolicy.
    Unmanaged,
}

/// The hook that tells the agent its lease.
pub fn hook() -> Hook {
    Hook { port: PORT, path: "/lease".into(), timeout: Duration::from_secs(5) }
}

/// A payload as the agent gets it: without the mark that some editors put before a file, or blank space around it.
pub fn bare(payload: &[u8]) -> &[u8] {
    payload.strip_prefix(BYTE_ORDER_MARK).unwrap_or(payload).trim_ascii()
}

/// Refuses what the agent would, since a refused hook costs a pod. An error quotes no value, which may be a secret.
pub fn check_payload(payload: &[u8]) -> Result<(), String> {
    let payload = bare(payload);
    if payload.is_empty() {
        return Ok(());
    }
    let wrong =
        |problem: String| format!(r#"an agent's payload is {{"env": {{"NAME": "value"}}}}, and {problem}"#);
    let fields = match serde_json::from_slice(payload) {
        Ok(Value::Object(fields)) => fields,
        Ok(_) => return Err(wrong("this is not an object".into())),
        Err(error) => return Err(wrong(format!("this is not JSON, at line {}", error.line()))),
    };
    if let Some(field) = fields.keys().find(|field| *field != "env") {
        return Err(wrong(format!("this has the field {:?}", clip(field, 40))));
    }
    match fields.get("env") {
        None => return Ok(()),
        Some(Value::Object(variables)) => {
            variables.iter().try_for_each(|(name, value)| check_variable(name, value)).map_err(wrong)?;
        }
        Some(_) => return Err(wrong("this env is not an object".into())),
    }
    // A `Value` keeps only the last of a repeated name, and the agent reads each.
    serde_json::from_slice::<Payload>(payload).map(drop).map_err(|_| wrong("this repeats a name".into()))
}

#[derive(Deserialize)]
struct Payload {
    #[serde(rename = "env")]
    _env: BTreeMap<String, String>,
}

fn check_variable(name: &str, value: &Value) -> Result<(), String> {
    if name.is_empty() || name.contains(['=', '\0']) {
        return Err("a name is empty, or has `=` or a NUL character".into());
    }
    match value.as_str() {
        Some(text) if !text.contains('\0') => Ok(()),
        Some(_) => Err(format!("the value of {:?} has a NUL character", clip(name, 80))),
        None => Err(format!("the value of {:?} is not a string", clip(name, 80))),
    }
}
