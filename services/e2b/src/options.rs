//! What a create or a connect asks for. An option that would have no effect is refused, and so is one that is not
//! known, since it may be meant to protect something.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use warmpod_client::PAYLOAD_LIMIT;
use warmpod_model::{agent, clip};

use crate::error::Error;

/// A lease's annotations have 32 KiB in all.
const METADATA_LIMIT: usize = 32_000;
const POOLS_NETWORK: &str = "the pool's spec.agent.network sets the network of all its sandboxes";

type Texts = BTreeMap<String, String>;

/// It has no `Debug`, since a variable may be a secret.
pub struct NewSandbox {
    pub template: String,
    pub timeout: Option<Duration>,
    /// As JSON, unless there is none.
    pub metadata: Option<String>,
    /// For the agent's hook.
    pub payload: Vec<u8>,
    pub is_private: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CreateBody {
    #[serde(rename = "templateID")]
    template: String,
    timeout: Option<u32>,
    metadata: Option<Texts>,
    env_vars: Option<Texts>,
    network: Option<Network>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Network {
    allow_public_traffic: Option<bool>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Deserialize)]
struct TimeoutBody {
    timeout: Option<u32>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl NewSandbox {
    pub fn parse(body: &[u8]) -> Result<NewSandbox, Error> {
        let body: CreateBody = decode(body)?;
        let network = body.network.unwrap_or_default();
        refuse_others("", &body.others)?;
        refuse_others("network.", &network.others)?;
        if body.template.trim().is_empty() {
            return Err(Error::invalid("templateID must name a pool"));
        }
        if body.timeout == Some(0) {
            return Err(Error::invalid("timeout must be at least 1 second"));
        }
        let metadata = body.metadata.filter(|it| !it.is_empty()).map(|it| json!(it).to_string());
        within("metadata", metadata.as_ref().map_or(0, String::len), METADATA_LIMIT)?;
        Ok(NewSandbox {
            template: body.template.trim().to_ascii_lowercase(),
            timeout: body.timeout.map(seconds),
            metadata,
            payload: payload(body.env_vars.unwrap_or_default())?,
            is_private: network.allow_public_traffic == Some(false),
        })
    }
}

/// The body of a connect, or of a change of the timeout.
pub fn timeout(body: &[u8]) -> Result<Option<Duration>, Error> {
    let body: TimeoutBody = decode(if body.trim_ascii().is_empty() { b"{}" } else { body })?;
    refuse_others("", &body.others)?;
    Ok(body.timeout.map(seconds))
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    let mut reader = serde_json::Deserializer::from_slice(agent::bare(body));
    let invalid = |problem: String| Error::invalid(format!("the body is not valid: {}", clip(&problem, 300)));
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| invalid(error.to_string()))?;
    reader.end().map_err(|error| invalid(error.to_string()))?;
    Ok(value)
}

fn within(what: &str, size: usize, limit: usize) -> Result<(), Error> {
    if size > limit {
        return Err(Error::invalid(format!("{what} has {size} bytes as JSON, and the limit is {limit}")));
    }
    Ok(())
}

fn payload(variables: Texts) -> Result<Vec<u8>, Error> {
    let payload =
        if variables.is_empty() { Vec::new() } else { json!({"env": variables}).to_string().into() };
    within("envVars", payload.len(), PAYLOAD_LIMIT)?;
    agent::check_payload(&payload).map_err(|problem| Error::invalid(format!("envVars: {problem}")))?;
    Ok(payload)
}

fn refuse_others(prefix: &str, options: &Map<String, Value>) -> Result<(), Error> {
    let refusal = options.iter().find_map(|(name, value)| lacking(&format!("{prefix}{name}"), value));
    refusal.map_or(Ok(()), |what| Err(Error::unsupported(what)))
}

/// What an option asks for that warmpod does not have.
fn lacking(name: &str, value: &Value) -> Option<String> {
    let is_empty = value.is_null() || *value == json!([]) || *value == json!({});
    let what = match (name, value.as_bool()) {
        _ if is_empty => return None,
        // Every sandbox is secure, and the SDK uses the token that it is given whatever it asked for.
        ("secure", Some(_)) => return None,
        // These say how to pause and resume, which `autoPause` alone would bring about.
        ("autoPauseMemory", Some(_)) | ("autoPause", Some(false)) | ("memory", Some(true)) => return None,
        ("allow_internet_access" | "network.exposeLocalhostPorts", Some(true)) => return None,
        ("autoResume", _) if *value == json!({"enabled": false}) => return None,
        ("autoPause" | "autoResume" | "pausedRetentionSeconds" | "memory", _) => format!("pausing ({name})"),
        ("cpuCount" | "memoryMB", _) => {
            format!("{name}: the pool's template sets the size of all its sandboxes")
        }
        ("allow_internet_access", _) => format!("allow_internet_access=False: {POOLS_NETWORK}"),
        ("network.allowOut" | "network.denyOut" | "network.rules", _) => format!("{name}: {POOLS_NETWORK}"),
        ("volumeMounts", _) => "volumes (volumeMounts)".into(),
        ("mcp", _) => "MCP servers (mcp)".into(),
        _ => format!("the option {}", clip(name, 80)),
    };
    Some(what)
}
