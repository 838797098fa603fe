//! Leases that an earlier process acquired, and crashed before it could name in their claims. One that has
//! ended since is not found by its key, and its claim would get another pod without a word.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use warmpod_client::v1::lease::State;
use warmpod_client::{Client, Reason};

use crate::api::Fault;
use crate::mirror::Mirror;
use crate::object::{Kind, Object};
use crate::rules::life::{self, Stage};

/// A lease's ID and pod, by the UID of its claim.
type Ended = HashMap<String, (String, String)>;

pub struct Past {
    /// The UIDs of the claims that had no pod when this process started.
    unbound: HashSet<String>,
    /// By namespace and WarmPool. Each is listed once, however many claims ask.
    pools: Mutex<HashMap<String, Arc<OnceCell<Ended>>>>,
}

impl Past {
    pub fn new(mirror: &Mirror) -> Past {
        let mut claims = mirror.all(Kind::Claim);
        claims.retain(|claim| life::stage(claim) == Stage::Unbound);
        Past { unbound: claims.iter().map(|claim| claim.uid().into()).collect(), pools: Mutex::default() }
    }

    /// The ID and pod of the claim's latest lease, if that has ended.
    pub async fn lease_of(
        &self,
        claim: &Object,
        pool: &str,
        client: &Client,
    ) -> Result<Option<(String, String)>, Fault> {
        if !self.unbound.contains(claim.uid()) {
            return Ok(None);
        }
        let cell = self.pools.lock().entry(format!("{}/{pool}", claim.namespace())).or_default().clone();
        Ok(cell.get_or_try_init(|| self.list(pool, client)).await?.get(claim.uid()).cloned())
    }

    async fn list(&self, pool: &str, client: &Client) -> Result<Ended, Fault> {
        let leases = match client.leases(Some(pool), true).await {
            Err(error) if error.reason == Reason::PoolNotFound => Vec::new(),
            outcome => outcome?,
        };
        let mut ended = Ended::new();
        // They are listed oldest first.
        for lease in &leases {
            match life::claim_of(lease).filter(|uid| self.unbound.contains(*uid)) {
                Some(uid) if lease.state() == State::Active => drop(ended.remove(uid)),
                Some(uid) => drop(ended.insert(uid.into(), life::held(lease))),
                None => {}
            }
        }
        Ok(ended)
    }
}
