//! The cache folds facts into pod state, and grants, renews and ends leases.

mod api;
mod arrivals;
mod batch;
mod continuity;
mod errors;
mod excuses;
mod facts;
mod gauges;
mod grant;
mod indexes;
mod lookup;
mod outbox;
mod resets;
mod signals;
mod state;
mod usage;
mod watches;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::{FutureExt, StreamExt};
use tokio_util::sync::CancellationToken;
use warmpod_auth::{Auth, AuthMode};
use warmpod_bus::{Bus, BusArgs};
use warmpod_listen::Entrance;
use warmpod_listen::tls::TlsFiles;
use warmpod_model::{between, history};
use warmpod_runtime::Service;
use warmpod_runtime::workers::every;
use warmpod_store::{Store, StoreArgs};

use crate::api::Api;
use crate::continuity::Continuity;
use crate::grant::Granter;
use crate::lookup::Lookup;
use crate::state::State;

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(86_400);

#[derive(clap::Args)]
pub struct Args {
    /// Where the lease API is served, as gRPC and as HTTP
    #[arg(long, env = "WARMPOD_LISTEN", default_value = "[::]:7070", value_name = "ADDR")]
    listen: SocketAddr,
    /// How callers are checked
    #[arg(long, env = "WARMPOD_AUTH", default_value = "kubernetes", ignore_case = true)]
    auth: AuthMode,
    #[command(flatten)]
    tls: TlsFiles,
    /// Stop granting when the view of Kubernetes is older than this; at least 15s
    #[arg(long, env = "WARMPOD_MAX_STALENESS", default_value = "2m", value_parser = between(SECOND * 15, DAY), value_name = "DURATION")]
    max_staleness: Duration,
    /// The most callers that may wait for one pool
    #[arg(long, env = "WARMPOD_MAX_WAITERS", default_value_t = 1000, value_name = "N")]
    max_waiters: usize,
    /// How long history, ended leases and gone pods are kept
    #[arg(long, env = "WARMPOD_RETENTION", default_value = "24h", value_parser = between(SECOND, DAY * 3650), value_name = "DURATION")]
    retention: Duration,
    /// How much of Postgres's disk that history may take, such as 2Gi or 500M; the oldest goes first
    #[arg(long, env = "WARMPOD_HISTORY_SIZE", default_value = "2Gi", value_parser = history::parse_size, value_name = "SIZE")]
    history_size: u64,
    /// Keep serving for this long after SIGTERM, while load balancers take the replica out
    #[arg(long, env = "WARMPOD_SHUTDOWN_DELAY", default_value = "0s", value_parser = between(Duration::ZERO, SECOND * 3600), value_name = "DURATION")]
    shutdown_delay: Duration,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    bus: BusArgs,
}

pub async fn run(args: Args, service: Service) -> anyhow::Result<()> {
    let entrance = Entrance { tls: args.tls.acceptor()?, takes_tunnels: args.auth.knows_callers() };
    let store = Store::open(&args.store, 7)?;
    let auth = Auth::new(args.auth, args.max_staleness, &service).await?;
    let bus = Bus::connect(&args.bus, &service).await?;
    service.wait_for("Postgres", || store.migrate()).await;

    let closing = CancellationToken::new();
    let (to_reset, released) = tokio::sync::mpsc::unbounded_channel();
    let state = Arc::new(State::new(store.clone(), Lookup::new().await, to_reset));
    let mut continuity = Continuity::new(&store, &state.witnesses, &state.lookup);
    continuity.step().await;
    let granter = Granter::new(state.clone(), args.max_staleness, args.max_waiters, closing.clone());
    let api = Arc::new(Api { state: state.clone(), granter, auth, closing: closing.clone() });
    let mut news = bus.news().await?.boxed();
    let socket = warmpod_listen::bind(args.listen)
        .with_context(|| format!("cannot listen on {} (--listen)", args.listen))?;
    tracing::info!(address = %socket.local_addr()?, "serving the lease API");
    let (health, routes) = api::routes(api.clone()).await?;
    service.set_ready();

    // Spawned, so that accepting a connection never waits for the work below.
    let serve = tokio::spawn(warmpod_listen::serve(socket, entrance, routes, closing.clone()));
    let stop = service.finish(async {
        service.stopping().await;
        health.set_service_status("", tonic_health::ServingStatus::NotServing).await;
        tokio::time::sleep(args.shutdown_delay).await;
        closing.cancel();
        let served = serve.await;
        state.arrivals.write(&store).await;
        if let Err(error) = state.calls.write(&store).await {
            tracing::warn!(%error, "cannot record the last calls");
        }
        served
    });
    let follow = async {
        while let Some(news) = news.next().await {
            state.hear(&news);
        }
    };
    let history = history::Limits { age: args.retention, bytes: args.history_size };
    let chores = futures::future::select_all([
        facts::fold(&bus, &state).map(drop).boxed(),
        state.outbox.relay(&store, &bus).map(drop).boxed(),
        state.arrivals.relay(&store, &bus).map(drop).boxed(),
        every(SECOND, "record the heartbeat", || state.excuses.beat(&state.renewals)).map(drop).boxed(),
        state.watches.serve(&store).map(drop).boxed(),
        resets::serve(&state, released).boxed(),
        continuity.guard().map(drop).boxed(),
        every(SECOND, "keep waiting callers in the queue", || api.granter.keep_waiting()).map(drop).boxed(),
        every(SECOND / 2, "expire leases", || state.expire()).map(drop).boxed(),
        every(SECOND * 5, "update the gauges", || gauges::update(&store)).map(drop).boxed(),
        every(args.retention.min(SECOND * 10), "purge old rows", || store.purge(history)).map(drop).boxed(),
        every(SECOND, "record the latest calls", || state.calls.write(&store)).map(drop).boxed(),
        every(usage::METER_EVERY, "add up the pods' time", || usage::meter(&store)).map(drop).boxed(),
        indexes::keep_built(&store).map(drop).boxed(),
        follow.boxed(),
    ]);
    tokio::select! {
        stopped = stop => Ok(stopped?),
        _ = chores => anyhow::bail!("the subscription to NATS ended"),
    }
}
