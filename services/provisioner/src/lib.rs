//! The provisioner plans each pool's size, creates and labels its pods, and keeps their Services, its status,
//! its finalizer and its disruption budget.

mod confirm;
mod marks;
mod pods;
mod pool_events;
mod reconcile;
mod resource;
mod services;
mod writes;

use std::time::Duration;

use warmpod_bus::{Bus, BusArgs, News};
use warmpod_runtime::workers::{Workers, every};
use warmpod_runtime::{Service, kubernetes};
use warmpod_store::{Store, StoreArgs};

use crate::reconcile::Provisioner;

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
    let mut consumer = bus.consumer::<News>("provisioner");
    let workers = Workers::new(Provisioner::new(store.clone(), client));
    service.set_ready();

    let follow = async {
        loop {
            let mut batch = consumer.next().await;
            for delivery in batch.deliveries.drain(..) {
                workers.wake(delivery.message.pool_uid().into());
                if let News::Change(change) = delivery.message {
                    workers.job.events.note_change(*change);
                }
            }
            batch.ack().await;
        }
    };
    let sweep = every(SWEEP_EVERY, "sweep for pools", || async {
        store.pools_to_plan().await?.into_iter().for_each(|uid| workers.ensure(uid));
        warmpod_store::Result::Ok(())
    });
    tokio::select! {
        never = follow => never,
        never = sweep => never,
    }
}
