//! What a proxy's clones and tasks share.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use warmpod_client::Client;

use crate::pool::Pool;
use crate::{Leased, Settings};

pub struct Shared {
    pub client: Client,
    pub settings: Settings,
    /// By namespace and name.
    pub pools: RwLock<HashMap<String, HashMap<String, Arc<Pool>>>>,
    /// Other people's leases, by ID.
    pub followed: Mutex<HashMap<String, Leased>>,
    pub watches: Semaphore,
    pub searches: Semaphore,
    /// Starts the key of each lease that this proxy acquires.
    pub key_prefix: String,
    pub closing: CancellationToken,
    /// Those that hold a lease, or may come to.
    pub tasks: TaskTracker,
    /// Those that serve an upgraded connection.
    pub sockets: TaskTracker,
}
