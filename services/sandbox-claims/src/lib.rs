//! Serves agent-sandbox's Sandboxes, templates, warm pools and claims. A pool is a WarmPool whose pods each have a
//! Sandbox, and a claim takes one of those by a lease. Any other pod is made by its Sandbox.
//!
//! All replicas act on everything. They get the same lease, by its key, and every write to Kubernetes names
//! the version that it was decided from, so one of them wins and the others follow.

mod api;
mod claims;
mod metrics;
mod mirror;
mod object;
mod rules;
mod sandboxes;
mod settings;
mod sweep;
mod upkeep;
mod wake;
mod watches;
mod world;

use std::sync::Arc;

use futures::StreamExt;
use futures::channel::mpsc;
use warmpod_client::{Client, Config};
use warmpod_runtime::workers::Workers;
use warmpod_runtime::{Service, kubernetes, telemetry};

use crate::api::Api;
use crate::claims::Claims;
use crate::mirror::Mirror;
use crate::object::Kind;
use crate::sandboxes::Sandboxes;
pub use crate::settings::Args;
use crate::upkeep::Upkeep;
use crate::wake::Chore;
use crate::watches::Watches;
use crate::world::World;

/// Without `namespaces`, it serves those in WARMPOD_NAMESPACES, or else all.
pub async fn run(args: Args, namespaces: Vec<String>, service: Service) -> anyhow::Result<()> {
    let scopes = warmpod_model::scopes(namespaces, std::env::var("WARMPOD_NAMESPACES").ok())
        .map_err(anyhow::Error::msg)?;
    let mut config = Config::from_env();
    config.traceparent = telemetry::current;
    let settings = args.settle(&config.namespace);
    let (leases, queue) = (Client::new(config.clone())?, Client::new(config)?);
    metrics::register();

    let client = kubernetes::connect(&service).await?;
    let mut watches = Watches::new(&client, &scopes, settings.except_namespace.as_deref());
    let world = Arc::new(World { api: Api::new(client), mirror: Mirror::default(), leases, settings });
    while !watches.are_listed() {
        watches.advance(&world.mirror).await;
    }
    let (served, mut turns) = mpsc::unbounded();
    let claims = Workers::new(Claims::new(world.clone(), queue, served));
    let sandboxes = Workers::new(Sandboxes(world.clone()));
    let upkeep = Workers::new(Upkeep(world.clone()));
    let wake = |change: &mirror::Change| {
        for chore in wake::chores(change, &world.mirror) {
            match chore {
                Chore::Claim(key) => claims.wake(key),
                Chore::Sandbox(key) => sandboxes.wake(key),
                Chore::Other(key) => upkeep.wake(key),
            }
        }
    };
    for kind in Kind::WATCHED {
        for object in world.mirror.all(kind) {
            wake(&mirror::Change { kind, object, is_new_spec: false });
        }
    }
    service.set_ready();

    let follow = async {
        loop {
            tokio::select! {
                changes = watches.advance(&world.mirror) => changes.iter().for_each(wake),
                Some(key) = turns.next() => claims.wake(key),
            }
        }
    };
    tokio::select! {
        never = follow => never,
        never = sweep::run(world.clone(), sandboxes.clone()) => never,
    }
}
