//! The prober probes starting and ready pods, and reports a result that differs from the pod's row.
//! Replicas share the pods out.

mod watch;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use warmpod_bus::{Bus, BusArgs, News};
use warmpod_model::EventKind::{self, Leased, Recycled, Released, Requested};
use warmpod_model::{PodKey, PodState};
use warmpod_runtime::Service;
use warmpod_runtime::workers::Workers;
use warmpod_store::{Store, StoreArgs};

use crate::watch::Prober;

const REGISTER_EVERY: Duration = Duration::from_secs(1);
/// The pods of a prober that dies go to the others after this.
const REGISTRATION_LAPSE: Duration = Duration::from_secs(4);
const SWEEP_EVERY: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    bus: BusArgs,
}

pub async fn run(args: Args, service: Service) -> anyhow::Result<()> {
    let store = Store::open(&args.store, 8)?;
    let bus = Bus::connect(&args.bus, &service).await?;
    service.wait_for("Postgres", || store.check_schema()).await;
    let mut news = pin!(bus.news().await?);
    let workers = Workers::new(Prober::new(store, bus));
    let follow = async {
        while let Some(news) = news.next().await {
            match news {
                // These come by the thousand. The sweep is soon enough for a recycled pod, which each grant probes.
                News::Change(change)
                    if matches!(
                        EventKind::parse(&change.kind),
                        Some(Requested | Leased | Released | Recycled)
                    ) => {}
                News::Change(change) if workers.job.owns(&change.pod) => workers.wake(change.pod),
                _ => {}
            }
        }
    };
    tokio::select! {
        () = follow => anyhow::bail!("the subscription to NATS ended"),
        () = service.finish(take_part(&workers, &service)) => Ok(()),
    }
}

/// Stays registered, and sweeps, until the service stops.
async fn take_part(workers: &Arc<Workers<Prober>>, service: &Service) {
    let Prober { store, id, .. } = &workers.job;
    let mut sweep = Sweep::default();
    let rounds = async {
        loop {
            match sweep.round(workers).await {
                Ok(()) if !service.is_ready() => service.set_ready(),
                Ok(()) => {}
                Err(error) => tracing::warn!(%error, "cannot read the pods; probing those already known"),
            }
            tokio::time::sleep(REGISTER_EVERY).await;
        }
    };
    tokio::select! {
        () = rounds => {}
        () = service.stopping() => {}
    }
    // Should this fail, the registration lapses by itself.
    let _ = tokio::time::timeout(REGISTER_EVERY, store.register_prober(id, Duration::ZERO)).await;
}

/// Finds the changes whose news was lost, and those of the set of probers.
#[derive(Default)]
struct Sweep {
    versions: HashMap<PodKey, i64>,
    done_at: Option<Instant>,
}

impl Sweep {
    async fn round(&mut self, workers: &Arc<Workers<Prober>>) -> warmpod_store::Result<()> {
        let prober = &workers.job;
        if prober.set_peers(prober.store.register_prober(&prober.id, REGISTRATION_LAPSE).await?) {
            self.done_at = None;
        }
        if self.done_at.is_some_and(|done| done.elapsed() < SWEEP_EVERY) {
            return Ok(());
        }
        let pods = prober.store.pods_in(&[PodState::Starting, PodState::Ready]).await?;
        let mut before = std::mem::take(&mut self.versions);
        for (pod, version) in pods.into_iter().filter(|(pod, _)| prober.owns(pod)) {
            if before.remove(&pod) != Some(version) {
                workers.wake(pod.clone());
            }
            self.versions.insert(pod, version);
        }
        before.into_keys().for_each(|pod| workers.wake(pod));
        self.done_at = Some(Instant::now());
        Ok(())
    }
}
