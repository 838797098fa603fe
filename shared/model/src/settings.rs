//! A pool's spec as a short list for people to read, by the names of the WarmPool's fields.
//!
//! Whoever may list a pool's leases sees it, and need not be allowed to read the WarmPool. So it leaves out what may hold
//! a secret: variables, commands, headers, and the query of a path.

use serde_json::Value;

use crate::{Check, PoolSpec, Probe, ServiceKind, clip, show_duration};

const VALUE_LIMIT: usize = 512;

/// Each with its name. A field that is not set, and has no default, is left out.
pub fn settings(spec: &PoolSpec, template: &str) -> Vec<(&'static str, String)> {
    let template: Value = serde_json::from_str(template).unwrap_or_default();
    let containers = template["spec"]["containers"].as_array().map_or(&[][..], Vec::as_slice);
    let time = |span| Some(show_duration(span));
    let text = |value: &dyn std::fmt::Display| Some(value.to_string());
    let all = [
        ("image", list(containers.iter().filter_map(|it| it["image"].as_str()).map(String::from), ", ")),
        ("requests", list(containers.iter().filter_map(requests), "; ")),
        ("warm", text(&spec.warm)),
        ("max", text(&spec.max)),
        ("reserve", text(&spec.reserve).filter(|_| spec.reserve > 0)),
        ("autoWarm.hitRate", spec.auto_warm.map(|auto| auto.hit_rate.to_string())),
        ("probe", Some(probe(&spec.probe))),
        ("probe.timeout", time(spec.probe.timeout).filter(|_| spec.probe.dials())),
        ("probe.period", time(spec.probe.period).filter(|_| spec.probe.dials())),
        ("lease.ttl", time(spec.ttl)),
        ("lease.maxDuration", time(spec.max_duration)),
        ("lease.drainTimeout", time(spec.drain_timeout)),
        ("lease.maxPerCaller", spec.max_per_caller.map(|most| most.to_string())),
        ("lease.metadataPrefixes", list(spec.metadata.prefixes.iter().cloned(), ", ")),
        ("startTimeout", time(spec.start_timeout)),
        ("suspectGrace", time(spec.suspect_grace)),
        ("idleTimeout", time(spec.idle_timeout)),
        ("maxAge", spec.max_age.map(show_duration)),
        ("update.type", text(if spec.strict { &"Strict" } else { &"Rolling" })),
        ("sharing.slots", spec.sharing.map(|sharing| sharing.slots.to_string())),
        ("sharing.repeatable", spec.sharing.map(|sharing| sharing.repeatable.to_string())),
        ("service.headless", spec.service.map(|kind| (kind == ServiceKind::Headless).to_string())),
        (
            "onLease",
            spec.hook.as_ref().filter(|_| spec.agent.is_none()).map(|hook| {
                format!(
                    "POST {} on port {}, within {}",
                    bare(&hook.path),
                    hook.port,
                    show_duration(hook.timeout)
                )
            }),
        ),
        ("agent.network", spec.agent.as_ref().map(|agent| format!("{:?}", agent.network))),
        ("recycle.maxUses", spec.recycle.map(|recycle| recycle.max_uses.to_string())),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, clip(&value?, VALUE_LIMIT)))).collect()
}

fn list(items: impl Iterator<Item = String>, separator: &str) -> Option<String> {
    Some(Vec::from_iter(items).join(separator)).filter(|text| !text.is_empty())
}

/// Kubernetes takes a container's limit for a request that it lacks.
fn requests(container: &Value) -> Option<String> {
    let of = |kind: &str| container["resources"][kind].as_object().cloned().unwrap_or_default();
    let mut amounts = of("limits");
    amounts.extend(of("requests"));
    let show = |(name, amount): (String, Value)| match amount {
        Value::String(amount) => format!("{name}={amount}"),
        number => format!("{name}={number}"),
    };
    list(amounts.into_iter().map(show), ", ")
}

fn probe(probe: &Probe) -> String {
    let port = probe.port.map(|port| format!(" on port {port}")).unwrap_or_default();
    match &probe.check {
        Check::Http { path, tls, .. } => {
            format!("httpGet {}{port}{}", bare(path), if *tls { ", with TLS" } else { "" })
        }
        Check::Grpc { service } if service.is_empty() => format!("grpc{port}"),
        Check::Grpc { service } => format!("grpc {service}{port}"),
        Check::Tcp => format!("tcpSocket{port}"),
        Check::Kubelet => "kubelet".into(),
    }
}

fn bare(path: &str) -> &str {
    path.split_once('?').map_or(path, |(path, _)| path)
}
