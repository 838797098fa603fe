//! Reads and checks a WarmPool's spec. The API server has applied the schema's defaults and bounds.

use std::collections::BTreeMap;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
use warmpod_model::agent::{self, Agent};
use warmpod_model::{
    AutoWarm, DeclaredPort, MetadataPolicy, PoolMetadata, PoolReport, PoolSpec, Ports, Recycle, ServiceKind,
    Sharing, Time, clip, parse_duration, show_duration,
};

use crate::probe_spec::{HookSpec, ProbeSpec, read_hook, read_probe};

/// A pool's report must fit one NATS message.
const TEMPLATE_LIMIT: usize = 256 * 1024;
const MOST_LABELS: usize = 256;
const SECOND: Duration = Duration::from_secs(1);
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    warm: u32,
    max: u32,
    #[serde(default)]
    reserve: u32,
    #[serde(default)]
    probe: ProbeSpec,
    lease: LeaseSpec,
    start_timeout: String,
    suspect_grace: String,
    idle_timeout: String,
    max_age: Option<String>,
    update: Update,
    template: Template,
    sharing: Option<Sharing>,
    service: Option<ServiceSpec>,
    on_lease: Option<HookSpec>,
    agent: Option<Agent>,
    recycle: Option<Recycle>,
    auto_warm: Option<AutoWarm>,
}

#[derive(Deserialize)]
struct ServiceSpec {
    headless: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LeaseSpec {
    ttl: String,
    max_duration: String,
    drain_timeout: Option<String>,
    max_per_caller: Option<u32>,
    #[serde(default)]
    metadata_prefixes: Vec<String>,
}

#[derive(Deserialize)]
struct Update {
    r#type: String,
}

/// The parts of the template that warmpod reads or adds to. The API server judges the rest at each create.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Template {
    metadata: Option<Metadata>,
    spec: PodSpec,
}

#[derive(Deserialize)]
struct Metadata {
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodSpec {
    containers: Vec<Container>,
    init_containers: Option<Vec<Container>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    ports: Option<Vec<Port>>,
    restart_policy: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Port {
    name: Option<String>,
    container_port: u16,
    protocol: Option<String>,
}

impl Template {
    /// Of its labels and annotations.
    fn keys(&self) -> impl Iterator<Item = &String> {
        self.metadata
            .iter()
            .flat_map(|meta| meta.labels.iter().chain(&meta.annotations))
            .flat_map(BTreeMap::keys)
    }
}

pub fn report(pool: &DynamicObject) -> PoolReport {
    let meta = &pool.metadata;
    PoolReport {
        uid: meta.uid.clone().unwrap_or_default(),
        namespace: meta.namespace.clone().unwrap_or_default(),
        name: meta.name.clone().unwrap_or_default(),
        version: crate::version(meta.resource_version.as_deref()),
        generation: meta.generation.unwrap_or_default(),
        spec: read(&pool.data["spec"]).map_err(|problem| clip(&problem, 900)),
        deleting: meta.deletion_timestamp.is_some(),
        gone: false,
        unprotected: meta.deletion_timestamp.is_none()
            && !pool.finalizers().iter().any(|name| name == crate::FINALIZER),
        metadata: meta.creation_timestamp.as_ref().map(|created| PoolMetadata {
            labels: pool.labels().clone().into_iter().take(MOST_LABELS).collect(),
            created_at: Time(created.0.as_millisecond()),
        }),
    }
}

pub(crate) fn read(raw: &Value) -> Result<(PoolSpec, String), String> {
    let template = raw["template"].to_string();
    if template.len() > TEMPLATE_LIMIT {
        return Err(format!("spec.template has {} bytes, and the limit is {TEMPLATE_LIMIT}", template.len()));
    }
    let mut spec: Spec = serde_path_to_error::deserialize(raw).map_err(|error| format!("spec.{error}"))?;
    if spec.warm > spec.max {
        return Err(format!("spec.warm ({}) must not be above spec.max ({})", spec.warm, spec.max));
    }
    check_template(&spec.template)?;
    let mut declared = declared_ports(&spec.template.spec);
    let first = declared.iter().find(|port| port.protocol == "TCP").map(|port| port.number);
    if spec.agent.is_some() {
        check_agent(&spec, raw)?;
        let name = Some(agent::PORT_NAME.into());
        declared.push(DeclaredPort { name, number: agent::PORT, protocol: "TCP".into() });
        spec.lease.metadata_prefixes.push(agent::E2B_PREFIX.into());
    }
    if spec.recycle.is_some() {
        check_recycle(&spec, raw, first)?;
    }
    let named = declared.iter().rev().filter_map(|port| Some((port.name.clone()?, port.number))).collect();
    let probe = read_probe(&spec.probe, &named, spec.agent.is_some())?;
    let main = first.or(probe.port).or(spec.agent.as_ref().map(|_| agent::PORT));
    let ports = Ports { main, named, declared };
    let hook = spec.on_lease.as_ref().map(|hook| read_hook(hook, &probe, &ports.named)).transpose()?;
    let hook = hook.or(spec.agent.as_ref().map(|_| agent::hook()));
    let has_port = ports.main.is_some() || hook.is_some() || !ports.declared.is_empty();
    if !has_port && spec.service.as_ref().is_some_and(|service| !service.headless) {
        return Err("spec.service: a Service with a cluster IP needs a port, and the template declares none; declare one, or set headless: true".into());
    }
    if spec.sharing.is_some() && (hook.is_some() || !spec.lease.metadata_prefixes.is_empty()) {
        return Err("spec.onLease and spec.lease.metadataPrefixes are for pods with one holder, so they cannot go with spec.sharing".into());
    }
    if spec.sharing.is_some() && spec.auto_warm.is_some() {
        return Err("spec.autoWarm counts pods and not slots, so it cannot go with spec.sharing".into());
    }
    let ttl = duration("lease.ttl", &spec.lease.ttl, SECOND)?;
    let max_duration = duration("lease.maxDuration", &spec.lease.max_duration, SECOND)?;
    let spec = PoolSpec {
        warm: spec.warm,
        max: spec.max,
        reserve: spec.reserve,
        max_per_caller: spec.lease.max_per_caller,
        revision: revision(&template, raw),
        probe,
        ports,
        ttl: ttl.min(max_duration),
        max_duration,
        drain_timeout: match &spec.lease.drain_timeout {
            Some(text) => duration("lease.drainTimeout", text, Duration::ZERO)?,
            None => PoolSpec::default_drain_timeout(),
        },
        start_timeout: duration("startTimeout", &spec.start_timeout, SECOND)?,
        suspect_grace: duration("suspectGrace", &spec.suspect_grace, SECOND)?,
        // A pod made for a caller who has left should still be there for the retry.
        idle_timeout: duration("idleTimeout", &spec.idle_timeout, SECOND)?,
        max_age: spec.max_age.map(|text| duration("maxAge", &text, 10 * SECOND)).transpose()?,
        strict: spec.update.r#type == "Strict",
        sharing: spec.sharing,
        service: spec
            .service
            .map(|service| if service.headless { ServiceKind::Headless } else { ServiceKind::ClusterIp }),
        hook,
        metadata: MetadataPolicy::new(&spec.lease.metadata_prefixes, spec.template.keys().cloned()),
        agent: spec.agent,
        recycle: spec.recycle,
        auto_warm: spec.auto_warm,
    };
    Ok((spec, template))
}

/// It hashes the user's own JSON, whose keys are sorted, so a new release rolls no pool.
fn revision(template: &str, spec: &Value) -> String {
    let mut hash = Sha256::new().chain_update(template).chain_update(spec["probe"].to_string());
    for part in ["/sharing/slots", "/service", "/onLease", "/recycle/maxUses"] {
        if let Some(value) = spec.pointer(part) {
            hash.update(format!("{part}{value}"));
        }
    }
    if spec["agent"].is_object() {
        hash.update("/agent");
    }
    format!("{:.10x}", hash.finalize())
}

fn duration(field: &str, text: &str, least: Duration) -> Result<Duration, String> {
    match parse_duration(text) {
        Ok(span) if (least..=YEAR).contains(&span) => Ok(span),
        Ok(_) => Err(format!("spec.{field} is {text}, and must be from {} to 365d", show_duration(least))),
        Err(problem) => Err(format!("spec.{field}: {problem}")),
    }
}

fn check_template(template: &Template) -> Result<(), String> {
    if template.spec.containers.is_empty() {
        return Err("spec.template.spec.containers is empty".into());
    }
    match template.keys().find(|key| key.starts_with("warmpod.dev/")) {
        Some(key) => {
            Err(format!("spec.template.metadata sets {key}, but warmpod.dev/ is warmpod's own prefix"))
        }
        None => Ok(()),
    }
}

fn check_agent(spec: &Spec, raw: &Value) -> Result<(), String> {
    if spec.sharing.is_some() {
        return Err("spec.agent serves one lease, so it cannot go with spec.sharing".into());
    }
    if spec.on_lease.is_some() {
        return Err("spec.agent takes the hook itself, so it cannot go with spec.onLease".into());
    }
    crate::agent::check(&raw["template"]["spec"])
}

/// `port` is the first TCP port that the template declares.
fn check_recycle(spec: &Spec, raw: &Value, port: Option<u16>) -> Result<(), String> {
    if spec.agent.is_none() {
        return Err("spec.recycle needs spec.agent, which resets the pod".into());
    }
    if spec.service.is_some() {
        return Err(
            "spec.recycle cannot go with spec.service, by which an earlier holder would reach the pod".into(),
        );
    }
    let pod = &raw["template"]["spec"];
    crate::recycle::check(pod)?;
    crate::recycle::check_probe(pod, &spec.probe, port)
}

fn declared_ports(pod: &PodSpec) -> Vec<DeclaredPort> {
    let sidecars =
        pod.init_containers.iter().flatten().filter(|init| init.restart_policy.as_deref() == Some("Always"));
    let declared = |port: &Port| DeclaredPort {
        name: port.name.clone(),
        number: port.container_port,
        protocol: port
            .protocol
            .as_deref()
            .filter(|name| !name.is_empty())
            .map_or("TCP".into(), |name| clip(name, 16)),
    };
    pod.containers
        .iter()
        .chain(sidecars)
        .flat_map(|container| container.ports.iter().flatten())
        .map(declared)
        .collect()
}
