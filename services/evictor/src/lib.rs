//! The evictor judges suspects on its own evidence, and deletes retired pods.

mod case;

use std::time::Duration;

use warmpod_bus::{Bus, BusArgs, News};
use warmpod_model::{EventKind, PodState};
use warmpod_runtime::workers::{Workers, every};
use warmpod_runtime::{Service, kubernetes};
use warmpod_store::{Store, StoreArgs};

use crate::case::Evictor;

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
    let client = kubernetes::connect(&service).await?;
    let bus = Bus::connect(&args.bus, &service).await?;
    service.wait_for("Postgres", || store.check_schema()).await;
    let mut consumer = bus.consumer::<News>("evictor");
    let workers = Workers::new(Evictor::new(store.clone(), bus, client));
    service.set_ready();

    let follow = async {
        loop {
            let mut batch = consumer.next().await;
            for delivery in batch.deliveries.drain(..) {
                let News::Change(change) = delivery.message else { continue };
                if matches!(
                    EventKind::parse(&change.kind),
                    Some(EventKind::Suspected | EventKind::Restarted | EventKind::Retired)
                ) {
                    workers.wake(change.pod);
                }
            }
            batch.ack().await;
        }
    };
    let sweep = every(SWEEP_EVERY, "sweep for suspect and retired pods", || async {
        let pods = store.pods_in(&[PodState::Suspect, PodState::Retired]).await?;
        pods.into_iter().for_each(|(pod, _)| workers.ensure(pod));
        warmpod_store::Result::Ok(())
    });
    tokio::select! {
        never = follow => never,
        never = sweep => never,
    }
}
