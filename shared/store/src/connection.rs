//! The connection pool: a deadline on every call, and no waiting for a server that is known to be down.

mod options;
mod pooler;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection, PgConnection, PgPool, Postgres};

use crate::error::has_code;
use crate::{Error, Result};

pub(crate) const DEADLINE: Duration = Duration::from_secs(8);
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// The server ends a statement before the client gives up on it, and frees the locks of a paused client.
/// It also ends a statement whose caller has given up, or each renewal that waits for a lock would leave a backend.
/// The tables swing between empty and large, so a plan must not rely on their being small.
/// Plans are kept, since planning a grant takes longer than running it.
const SESSION: &str = "SET statement_timeout = '7s'; SET idle_in_transaction_session_timeout = '3s'; \
                       SET client_connection_check_interval = '250ms'; \
                       SET enable_seqscan = off; SET jit = off; SET plan_cache_mode = force_generic_plan";

#[derive(clap::Args)]
pub struct StoreArgs {
    /// The Postgres database, as postgres://USER:PASSWORD@HOST/NAME; PGPASSWORD and PGSSL* apply too
    #[arg(long, env = "DATABASE_URL", hide_env_values = true, value_name = "URL")]
    pub database_url: String,
}

#[derive(Clone)]
pub struct Store {
    pool: PgPool,
    /// The connection last used. Its backend is warm, and it is spared the ping of a return to the pool.
    latest: Arc<Mutex<Option<Latest>>>,
    health: Arc<Mutex<Health>>,
}

/// With when it was last used.
type Latest = (Checkout, Instant);

#[derive(Default)]
struct Health {
    /// Why the server is taken to be down.
    outage: Option<String>,
    /// Connections older than this lead to a server that has restarted or was demoted.
    last_outage: Option<Instant>,
}

/// Runs a block with a connection, under the deadline.
macro_rules! call {
    ($store:expr, |$db:ident| $body:expr) => {{
        let mut checkout = $store.checkout().await?;
        let $db = checkout.connection();
        let outcome = tokio::time::timeout(crate::connection::DEADLINE, async { $body }).await;
        $store.check_in(checkout, outcome.ok())
    }};
}

/// Closes its connection if the call is abandoned, which frees its locks and leaves no reply unread.
pub(crate) struct Checkout(Option<PoolConnection<Postgres>>);

impl Checkout {
    pub(crate) fn connection(&mut self) -> &mut PgConnection {
        self.0.as_mut().expect("it is taken only at check-in")
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        drop(self.0.take().map(PoolConnection::detach));
    }
}

impl Store {
    /// Checks the URL, and connects only when first used.
    pub fn open(args: &StoreArgs, connections: u32) -> Result<Store> {
        Ok(Store::with(options::parse(args.database_url.trim())?, connections, Arc::default()))
    }

    /// Another set of connections to the same server, whose work queues behind none of this one's. What either
    /// learns of an outage holds for both.
    pub fn beside(&self, connections: u32) -> Store {
        Store::with(PgConnectOptions::clone(&self.pool.connect_options()), connections, self.health.clone())
    }

    fn with(options: PgConnectOptions, connections: u32, health: Arc<Mutex<Health>>) -> Store {
        let shared = health.clone();
        let pool = PgPoolOptions::new()
            .max_connections(connections)
            .acquire_timeout(CONNECT_DEADLINE)
            .test_before_acquire(false)
            .before_acquire(move |_, connection| {
                let usable = shared.lock().last_outage.is_none_or(|outage| connection.age < outage.elapsed());
                Box::pin(std::future::ready(if usable { Ok(true) } else { Err(sqlx::Error::PoolClosed) }))
            })
            .after_connect(|db, _| Box::pin(async { sqlx::Executor::execute(db, SESSION).await.map(drop) }))
            .connect_lazy_with(options);
        Store { pool, latest: Arc::default(), health }
    }

    /// A connection outside the pool, without its time limits.
    pub(crate) async fn connect(&self) -> Result<PgConnection> {
        let options = self.pool.connect_options();
        let connect = async {
            let mut connection = PgConnection::connect_with(&options).await?;
            // A pooler lets a client in before it has a server for it.
            sqlx::Executor::execute(&mut connection, "SELECT 1").await?;
            Ok(connection)
        };
        let late = || Error::Unavailable(format!("no connection within {CONNECT_DEADLINE:?}"));
        tokio::time::timeout(CONNECT_DEADLINE, connect).await.map_err(|_| late())?
    }

    pub(crate) async fn checkout(&self) -> Result<Checkout> {
        let last_outage = match &*self.health.lock() {
            Health { outage: Some(outage), .. } => return Err(Error::Unavailable(outage.clone())),
            health => health.last_outage,
        };
        if let Some((checkout, _)) = self.latest.lock().take().filter(|(_, used)| Some(*used) > last_outage) {
            return Ok(checkout);
        }
        match Box::pin(self.pool.acquire()).await {
            Ok(connection) => Ok(Checkout(Some(connection))),
            Err(sqlx::Error::PoolTimedOut) if self.pool.size() > 0 => {
                Err(Error::Unavailable("every connection is busy".into()))
            }
            Err(error) => Err(self.declare_outage(error.to_string())),
        }
    }

    /// `None`: the deadline passed.
    pub(crate) fn check_in<T>(&self, mut checkout: Checkout, outcome: Option<sqlx::Result<T>>) -> Result<T> {
        match outcome {
            None => Err(self.declare_outage(format!("no reply within {DEADLINE:?}"))),
            // A lost connection, a shutdown, or a primary that has become read-only.
            Some(Err(error))
                if matches!(error, sqlx::Error::Io(_)) || has_code(&error, &["08", "57P", "25006"]) =>
            {
                Err(self.declare_outage(error.to_string()))
            }
            Some(Ok(value)) => {
                // A pool of one has nothing else for those who wait.
                let keep = self.pool.options().get_max_connections() > 1;
                let kept = checkout.0.take().filter(|_| keep).map(|it| (Checkout(Some(it)), Instant::now()));
                if let Some((mut earlier, _)) = std::mem::replace(&mut *self.latest.lock(), kept) {
                    drop(earlier.0.take());
                }
                Ok(value)
            }
            // The return to the pool rolls back what the failure left open.
            Some(Err(error)) => {
                drop(checkout.0.take());
                Err(error.into())
            }
        }
    }

    /// Calls fail at once from now until a new connection succeeds.
    fn declare_outage(&self, why: String) -> Error {
        let mut health = self.health.lock();
        health.last_outage = Some(Instant::now());
        if health.outage.replace(why.clone()).is_none() {
            let store = self.clone();
            tokio::spawn(async move {
                loop {
                    if let Ok(connection) = store.connect().await {
                        store.health.lock().outage = None;
                        return connection.close().await;
                    }
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            });
        }
        Error::Unavailable(why)
    }
}
