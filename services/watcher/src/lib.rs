//! The watcher reports pools, their pods and those pods' nodes. Replicas duplicate each other.

mod except;
mod mirror;
mod view;

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant, SystemTime};

use futures::StreamExt;
use futures::stream::{BoxStream, select_all};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, Client, ResourceExt};
use warmpod_bus::{Bus, BusArgs, Report};
use warmpod_crd::{POOL_LABEL, TRACE_ANNOTATION};
use warmpod_model::PodKey;
use warmpod_runtime::{Service, kubernetes, span, telemetry};

use crate::except::except;
use crate::mirror::mirror;
use crate::view::{Input, Outgoing, Sighting, View};

/// A full report repairs whatever the bus lost.
const FULL_REPORT_EVERY: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    bus: BusArgs,
    /// A namespace to leave out when all are served, such as the one that holds warmpod's Secrets
    #[arg(long, env = "WARMPOD_EXCEPT_NAMESPACE", value_name = "NAME")]
    except_namespace: Option<String>,
}

/// Without `namespaces`, it watches those in WARMPOD_NAMESPACES, or else all.
pub async fn run(args: Args, namespaces: Vec<String>, service: Service) -> anyhow::Result<()> {
    let scopes = warmpod_model::scopes(namespaces, std::env::var("WARMPOD_NAMESPACES").ok())
        .map_err(anyhow::Error::msg)?;
    let unserved = except::unserved(args.except_namespace, &scopes).map_err(anyhow::Error::msg)?;
    let client = kubernetes::connect(&service).await?;
    let bus = Bus::connect(&args.bus, &service).await?;
    let inputs = select_all(watches(&client, &scopes));
    let mut inputs = inputs.map(|input| except(unserved.as_deref(), input)).ready_chunks(256);
    let mut view = View::new(&scopes);
    let mut tick = tokio::time::interval(Duration::from_secs(1));
    tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut last_full_report = Instant::now();
    loop {
        let outgoing = tokio::select! {
            Some(chunk) = inputs.next() => {
                let now = SystemTime::now().into();
                chunk.into_iter().flat_map(|input| view.absorb(input, now)).collect()
            }
            _ = tick.tick() => {
                if last_full_report.elapsed() >= FULL_REPORT_EVERY {
                    last_full_report = Instant::now();
                    view.owe_full_report();
                }
                view.catch_up()
            }
        };
        if outgoing.is_empty() {
            continue;
        }
        match send(&bus, outgoing).await {
            Ok(()) if !service.is_ready() && view.is_reported() => service.set_ready(),
            Ok(()) => {}
            Err(error) => {
                tracing::warn!(%error, "cannot report; a full report will follow");
                view.owe_full_report();
            }
        }
    }
}

fn watches(client: &Client, scopes: &[String]) -> Vec<BoxStream<'static, Input>> {
    let node = |node: Node| (node.name_any(), warmpod_crd::node_health(&node));
    let mut watches = vec![mirror("nodes", Api::all(client.clone()), None, node).map(Input::Nodes).boxed()];
    for (index, scope) in scopes.iter().enumerate() {
        let namespace = Some(scope.as_str()).filter(|scope| !scope.is_empty());
        let pools = warmpod_crd::pools(client.clone(), namespace);
        let pools = mirror("pools", pools, None, |pool| warmpod_crd::report(&pool));
        let pods =
            namespace.map_or_else(|| Api::all(client.clone()), |name| Api::namespaced(client.clone(), name));
        let pods = mirror("pods", pods, Some(POOL_LABEL), sight);
        watches.push(pools.map(move |update| Input::Pools(index, update)).boxed());
        watches.push(pods.map(move |update| Input::Pods(index, update)).boxed());
    }
    watches
}

fn sight(pod: Pod) -> Sighting {
    Sighting {
        key: PodKey { namespace: pod.namespace().unwrap_or_default(), name: pod.name_any() },
        seen: warmpod_crd::observe(&pod),
        start_trace: pod.annotations().get(TRACE_ANNOTATION).cloned().unwrap_or_default(),
    }
}

async fn send(bus: &Bus, outgoing: Vec<Outgoing>) -> Result<(), warmpod_bus::Error> {
    let traced = |Outgoing { report, parent }: Outgoing| {
        let span = match (&report, parent) {
            (Report::Pods(facts), Some(parent)) => span!(&parent, "report pod", pod = facts[0].0.name),
            (Report::Pool(pool), Some(parent)) => span!(&parent, "report pool", pool = pool.name),
            _ => tracing::Span::none(),
        };
        ((report, telemetry::traceparent(&span)), span)
    };
    let (messages, _spans): (Vec<_>, Vec<_>) = outgoing.into_iter().map(traced).unzip();
    for chunk in messages.chunks(64) {
        bus.publish_all(chunk).await?;
    }
    Ok(())
}
