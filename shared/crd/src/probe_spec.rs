//! Reads and checks what warmpod asks of a pod: a WarmPool's `probe` and `onLease`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use warmpod_model::{Check, Hook, Probe, agent, clip};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookSpec {
    port: Option<Value>,
    path: String,
    timeout_seconds: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProbeSpec {
    http_get: Option<Action>,
    grpc: Option<Action>,
    tcp_socket: Option<Action>,
    kubelet: Option<IgnoredAny>,
    timeout_seconds: u64,
    period_seconds: u64,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Action {
    port: Value,
    path: String,
    scheme: String,
    http_headers: Vec<Header>,
    service: String,
}

#[derive(Deserialize)]
struct Header {
    name: String,
    value: String,
}

/// As the schema's defaults, which the API server does not apply to a probe that is absent.
impl Default for ProbeSpec {
    fn default() -> ProbeSpec {
        ProbeSpec {
            http_get: None,
            grpc: None,
            tcp_socket: None,
            kubelet: None,
            timeout_seconds: 1,
            period_seconds: 10,
        }
    }
}

impl ProbeSpec {
    /// Otherwise it takes the kubelet's word, or probes the agent.
    pub fn names_a_port(&self) -> bool {
        self.http_get.is_some() || self.grpc.is_some() || self.tcp_socket.is_some()
    }
}

pub fn read_probe(spec: &ProbeSpec, named: &BTreeMap<String, u16>, has_agent: bool) -> Result<Probe, String> {
    let port_of = |field: &str, action: &Action| {
        resolve(&action.port, named)
            .map(Some)
            .map_err(|problem| format!("spec.probe.{field}.port: {problem}"))
    };
    let (check, port) = match (&spec.http_get, &spec.grpc, &spec.tcp_socket, &spec.kubelet) {
        (Some(action), None, None, None) => (http_check(action)?, port_of("httpGet", action)?),
        (None, Some(action), None, None) => {
            (Check::Grpc { service: clip(&action.service, 256) }, port_of("grpc", action)?)
        }
        (None, None, Some(action), None) => (Check::Tcp, port_of("tcpSocket", action)?),
        (None, None, None, Some(_)) => (Check::Kubelet, None),
        (None, None, None, None) if has_agent => (
            Check::Http { path: agent::PROBE_PATH.into(), headers: Vec::new(), tls: false },
            Some(agent::PORT),
        ),
        _ => return Err("spec.probe needs exactly one of httpGet, grpc, tcpSocket and kubelet".into()),
    };
    let (timeout, period) =
        (Duration::from_secs(spec.timeout_seconds), Duration::from_secs(spec.period_seconds));
    Ok(Probe { check, port, timeout, period })
}

pub fn read_hook(spec: &HookSpec, probe: &Probe, named: &BTreeMap<String, u16>) -> Result<Hook, String> {
    let port = match &spec.port {
        Some(port) => resolve(port, named),
        None => probe.port.ok_or("it must be set, because a kubelet probe has no port to lend".into()),
    };
    Ok(Hook {
        port: port.map_err(|problem| format!("spec.onLease.port: {problem}"))?,
        path: url_path("onLease.path", &spec.path)?,
        timeout: Duration::from_secs(spec.timeout_seconds),
    })
}

fn url_path(field: &str, text: &str) -> Result<String, String> {
    let path = format!("/{}", text.strip_prefix('/').unwrap_or(text)).replace(' ', "%20");
    match http::uri::PathAndQuery::try_from(path.as_str()) {
        Ok(_) => Ok(path),
        Err(_) => Err(format!("spec.{field}: {text:?} is not a URL path")),
    }
}

fn http_check(action: &Action) -> Result<Check, String> {
    let path = url_path("probe.httpGet.path", &action.path)?;
    for Header { name, value } in &action.http_headers {
        if http::HeaderName::try_from(name).is_err() || http::HeaderValue::try_from(value).is_err() {
            return Err(format!(
                "spec.probe.httpGet.httpHeaders: the name or the value of {name:?} is not valid in HTTP"
            ));
        }
    }
    let headers =
        action.http_headers.iter().map(|header| (header.name.clone(), header.value.clone())).collect();
    Ok(Check::Http { path, headers, tls: action.scheme == "HTTPS" })
}

fn resolve(port: &Value, named: &BTreeMap<String, u16>) -> Result<u16, String> {
    let text = port.as_str().map_or_else(|| port.to_string(), String::from);
    match (text.parse::<i64>(), named.get(&text)) {
        (Ok(number), _) => u16::try_from(number)
            .ok()
            .filter(|port| *port > 0)
            .ok_or(format!("{number} is not from 1 to 65535")),
        (_, Some(port)) => Ok(*port),
        _ if named.is_empty() => Err(format!("no container port is named {text:?}; the template names none")),
        _ => Err(format!(
            "no container port is named {text:?}; the template has {}",
            Vec::from_iter(named.keys().cloned()).join(", ")
        )),
    }
}
