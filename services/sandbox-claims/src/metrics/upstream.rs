//! The metrics of agent-sandbox's controller, by its names, for the autoscalers and dashboards that read them.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use warmpod_runtime::metrics::{Counter, Family, Gauges, Histogram, Labels, register_unprefixed};

use crate::mirror::Mirror;
use crate::object::{Kind, Object};
use crate::rules::keys::{self, LAUNCH_TYPE, TEMPLATE_NAME};
use crate::rules::{SANDBOX_EXPIRED, life};
use crate::world::now;

type Latencies = Family<Labels, Histogram>;

const MILLISECONDS: [f64; 18] =
    [50., 100., 250., 500., 750., 1e3, 1250., 1500., 2e3, 2500., 5e3, 1e4, 3e4, 6e4, 12e4, 24e4, 3e5, 6e5];
/// The annotations in which an admission webhook and an SDK say when they first had the claim.
const STARTS: [&str; 2] =
    ["agents.x-k8s.io/webhook-first-observed-at", "agents.x-k8s.io/client-first-requested-at"];

struct Upstream {
    claims: Family<Labels, Counter>,
    sandboxes: Gauges,
    since_first_sight: Latencies,
    since_annotation: [Latencies; 2],
    since_sandbox: Latencies,
    /// The label sets in use, so that those of a deleted template can go.
    series: Mutex<HashSet<Labels>>,
    gauged: Mutex<HashSet<Labels>>,
}

static UPSTREAM: LazyLock<Upstream> = LazyLock::new(|| {
    let latencies = |name: &str, start: &str| {
        let family = Family::new_with_constructor((|| Histogram::new(MILLISECONDS)) as fn() -> Histogram);
        register_unprefixed(
            &format!("agent_sandbox_{name}_latency_ms"),
            &format!("From {start} until it is Ready"),
            family,
        )
    };
    Upstream {
        claims: register_unprefixed(
            "agent_sandbox_claim_creation",
            "Claims that got a Sandbox",
            Family::default(),
        ),
        sandboxes: register_unprefixed(
            "agent_sandboxes",
            "Sandboxes; every replica counts all",
            Gauges::default(),
        ),
        since_first_sight: latencies("claim_controller_startup", "the adapter's first sight of a claim"),
        since_annotation: [
            latencies("claim_startup", "a webhook's first sight of a claim"),
            latencies("client_claim_startup", "an SDK's request for a claim"),
        ],
        since_sandbox: latencies("creation", "the creation of a claim's Sandbox"),
        series: Mutex::default(),
        gauged: Mutex::default(),
    }
});

pub fn register() {
    LazyLock::force(&UPSTREAM);
}

pub fn launch_type(sandbox: &Object, has_waited: bool) -> &'static str {
    if sandbox.label(LAUNCH_TYPE) == "warm" && !has_waited { "warm" } else { "cold" }
}

fn template(sandbox: &Object) -> &str {
    Some(sandbox.annotation(TEMPLATE_NAME)).filter(|name| warmpod_model::is_name(name)).unwrap_or("unknown")
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(label, value)| (label, value.to_owned())).into()
}

fn series<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    UPSTREAM.series.lock().insert(labels(pairs));
    labels(pairs)
}

/// Only the replica whose write gave the claim its Sandbox counts it.
pub fn count_claim(claim: &Object, sandbox: &Object, has_waited: bool) {
    let is_ready = sandbox.is_ready() && !has_waited;
    let series = series([
        ("namespace", claim.namespace()),
        ("sandbox_template", template(sandbox)),
        ("launch_type", launch_type(sandbox, has_waited)),
        (
            "warmpool_name",
            Some(life::pool_of(claim)).filter(|name| warmpod_model::is_name(name)).unwrap_or("none"),
        ),
        ("pod_condition", if is_ready { "ready" } else { "not_ready" }),
        ("created_by", keys::creator(claim)),
    ]);
    UPSTREAM.claims.get_or_create(&series).inc();
}

/// A claim is Ready for the first time, `took` after the adapter saw it.
pub fn time_claim(claim: &Object, sandbox: &Object, has_waited: bool, took: Duration) {
    let kind = [("launch_type", launch_type(sandbox, has_waited)), ("sandbox_template", template(sandbox))];
    let observe = |family: &Latencies, series: Labels, took: Duration| {
        family.get_or_create(&series).observe(took.as_secs_f64() * 1000.0);
    };
    observe(&UPSTREAM.since_first_sight, series(kind), took);
    for (family, start) in UPSTREAM.since_annotation.iter().zip(STARTS) {
        if let Some(start) = life::time(&claim["metadata"]["annotations"][start]) {
            observe(family, series(kind), now().since(start));
        }
    }
    let created = life::time(&sandbox["metadata"]["creationTimestamp"]);
    if let Some((ready, created)) = life::time(&sandbox.condition("Ready")["lastTransitionTime"]).zip(created)
    {
        let series = series([("namespace", claim.namespace()), kind[0], kind[1]]);
        observe(&UPSTREAM.since_sandbox, series, ready.since(created));
    }
}

/// Counts the Sandboxes, and drops the series of templates and pools that are gone.
pub fn refresh(mirror: &Mirror) {
    let mut counts = HashMap::<Labels, u32>::new();
    for sandbox in mirror.all(Kind::Sandbox) {
        let ready = sandbox.condition("Ready");
        let owner = [Kind::Claim, Kind::Pool].into_iter().find(|kind| sandbox.owner(*kind).is_some());
        let series = labels([
            ("namespace", sandbox.namespace()),
            ("ready_condition", &sandbox.is_ready().to_string()),
            ("expired", &(ready["reason"] == SANDBOX_EXPIRED).to_string()),
            ("launch_type", launch_type(&sandbox, false)),
            ("sandbox_template", template(&sandbox)),
            ("owned_by", owner.map_or("None", Kind::name)),
            ("created_by", keys::creator(&sandbox)),
        ]);
        *counts.entry(series).or_default() += 1;
    }
    let mut gauged = UPSTREAM.gauged.lock();
    for gone in gauged.extract_if(|series| !counts.contains_key(series)) {
        UPSTREAM.sandboxes.remove(&gone);
    }
    for (series, count) in counts {
        UPSTREAM.sandboxes.get_or_create(&series).set(count.into());
        gauged.insert(series);
    }

    let names = |kind| HashSet::<String>::from_iter(mirror.all(kind).iter().map(|it| it.name().to_owned()));
    let (templates, pools) = (names(Kind::Template), names(Kind::Pool));
    let is_gone = |(label, value): &(&str, String)| match *label {
        "sandbox_template" => !templates.contains(value),
        "warmpool_name" => !pools.contains(value),
        "namespace" => !mirror.has_any(Kind::Template, value),
        _ => false,
    };
    for gone in UPSTREAM.series.lock().extract_if(|series| series.iter().any(is_gone)) {
        UPSTREAM.claims.remove(&gone);
        for family in
            UPSTREAM.since_annotation.iter().chain([&UPSTREAM.since_first_sight, &UPSTREAM.since_sandbox])
        {
            family.remove(&gone);
        }
    }
}
