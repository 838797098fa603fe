//! The provisioner plans each pool's size, creates and labels its pods, and keeps their Services, its status,
//! its finalizer, its disruption budget and its NetworkPolicy.

mod confirm;
mod isolation;
mod marks;
mod pods;
mod pool_events;
mod reconcile;
mod resource;
mod services;
mod warnings;
mod writes;

use std::time::Duration;

use warmpod_bus::{Bus, BusArgs, News};
use warmpod_runtime::workers::{Workers, every};
use warmpod_runtime::{Service, kubernetes};
use warmpod_store::{Store, StoreArgs};

use crate::pods::PodWriter;
use crate::reconcile::Provisioner;

const SWEEP_EVERY: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    bus: BusArgs,
    /// The image that pods copy the agent from: warmpod's own
    #[arg(long, env = "WARMPOD_AGENT_IMAGE", value_name = "IMAGE")]
    agent_image: Option<String>,
    /// Where warmpod's services run, which agent pools admit [default: the provisioner's namespace]
    #[arg(long, env = "WARMPOD_OWN_NAMESPACE", value_name = "NAME")]
    own_namespace: Option<String>,
}

pub async fn run(args: Args, service: Service) -> anyhow::Result<()> {
    let store = Store::open(&args.store, 8)?;
    let client = kubernetes::connect(&service).await?;
    let bus = Bus::connect(&args.bus, &service).await?;
    service.wait_for("Postgres", || store.check_schema()).await;
    let mut consumer = bus.consumer::<News>("provisioner");
    let given =
        |text: Option<String>| text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
    let own_namespace = given(args.own_namespace).unwrap_or_else(|| client.default_namespace().into());
    let writer = PodWriter::new(store.clone(), client, given(args.agent_image));
    let workers = Workers::new(Provisioner::new(writer, own_namespace));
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
