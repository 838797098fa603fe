//! What the loops share: reading objects, and keeping the ones that the adapter makes as they should be.

use std::time::{Duration, SystemTime};

use tracing::Instrument;
use warmpod_client::LeaseFilter;
use warmpod_model::Time;

use crate::api::{Api, Fault};
use crate::mirror::Mirror;
use crate::object::{Kind, Object};
use crate::rules::pool::{self, Stock, Supply};
use crate::rules::{keys, life, managed, spare};
use crate::settings::Settings;

/// If a release takes longer, the pod's deletion ends its lease.
const RELEASE_DEADLINE: Duration = Duration::from_secs(5);

/// The mirror is free and may lag. Whatever refuses, deletes or overwrites is decided from a live read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Mirror,
    Live,
}

pub struct World {
    pub api: Api,
    pub mirror: Mirror,
    pub leases: warmpod_client::Client,
    pub settings: Settings,
}

pub fn now() -> Time {
    SystemTime::now().into()
}

/// How long to wait after this many failures in a row.
pub fn pause_after(failures: u32) -> Duration {
    Duration::from_millis(100 << failures.min(7))
}

impl World {
    pub async fn get(
        &self,
        source: Source,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Object>, Fault> {
        match source {
            Source::Mirror => Ok(self.mirror.get(kind, namespace, name)),
            Source::Live => self.api.get(kind, namespace, name).await,
        }
    }

    /// Like [`World::get`], but an object that is being deleted counts as gone.
    pub async fn read(
        &self,
        source: Source,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Object>, Fault> {
        Ok(self.get(source, kind, namespace, name).await?.filter(|object| !object.is_deleting()))
    }

    /// As the mirror has it.
    pub fn pod(&self, namespace: &str, name: &str) -> Option<Object> {
        [Kind::Pod, Kind::PoolPod].into_iter().find_map(|kind| self.mirror.get(kind, namespace, name))
    }

    pub async fn read_pool(
        &self,
        source: Source,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Stock>, Fault> {
        let Some(pool) = self.read(source, Kind::Pool, namespace, name).await? else { return Ok(None) };
        let template = self.read(source, Kind::Template, namespace, pool::template_of(&pool)).await?;
        let mut inherited = self.mirror.tagged(Kind::Sandbox, namespace, pool.uid());
        // They only ever get fewer.
        if source == Source::Live && !inherited.is_empty() {
            let selector = format!("{}={}", keys::SPARE, keys::name_hash(name));
            inherited = self.api.list(Kind::Sandbox, namespace, &selector).await?;
            inherited.retain(|sandbox| spare::inherited_by(sandbox) == Some(pool.uid()));
        }
        Ok(Some(Stock { pool, template, inherited }))
    }

    /// Gives a new pod of the pool's WarmPool its Sandbox, and returns the Sandbox of that name.
    pub async fn make_spare(&self, pod: &str, stock: &Stock) -> Result<Option<Object>, Fault> {
        let pod = self.read(Source::Live, Kind::Pod, stock.pool.namespace(), pod).await?;
        let pod = pod.filter(|pod| pod.label(keys::NAME_HASH).is_empty());
        match pod.and_then(|pod| spare::for_pod(&pod, stock, &self.settings)) {
            Some(sandbox) => self.api.create(Kind::Sandbox, &sandbox).await.map(Some),
            None => Ok(None),
        }
    }

    /// Releases its lease first, if it has one, so that the history does not call that lease lost.
    pub async fn delete_pod(&self, pod: &Object) -> Result<(), Fault> {
        let is_claimed = [keys::LEASE, keys::CLAIM_UID].iter().any(|key| !pod.label(key).is_empty());
        if is_claimed && pod.owner(Kind::WarmPool).is_some() {
            let span = warmpod_runtime::span!("", "end claim", namespace = pod.namespace(), pod = pod.name());
            drop(tokio::time::timeout(RELEASE_DEADLINE, self.release(pod).instrument(span)).await);
        }
        self.api.delete(Kind::Pod, pod).await
    }

    /// With `discard`, as all of the adapter's releases are: no reset undoes what it has written to the pod.
    async fn release(&self, pod: &Object) -> Result<(), Fault> {
        let lease = match pod.label(keys::LEASE) {
            // The provisioner writes that label some time after the grant.
            "" => self.find_lease(pod.label(keys::CLAIM_UID), pod).await?,
            lease => Some(lease.into()),
        };
        if let Some(lease) = lease {
            self.leases.in_namespace(pod.namespace()).discard(&lease).await?;
        }
        Ok(())
    }

    /// The ID of the claim's live lease on this pod, or on the pod of this Sandbox.
    pub async fn find_lease(&self, claim_uid: &str, pod: &Object) -> Result<Option<String>, Fault> {
        let filter = LeaseFilter::default().key(life::lease_key(claim_uid));
        let leases = self.leases.in_namespace(pod.namespace()).find_leases(filter).await?;
        Ok(leases.into_iter().find(|lease| life::pod_of(lease) == pod.name()).map(|lease| lease.id))
    }

    pub fn has(&self, kind: Kind, wanted: &Object) -> bool {
        let actual = self.mirror.get(kind, wanted.namespace(), wanted.name());
        actual.is_some_and(|actual| managed::is_as_wanted(&actual, wanted))
    }

    pub fn has_supply(&self, supply: &Supply) -> bool {
        supply.policy.iter().all(|policy| self.has(Kind::Policy, policy))
            && self.has(Kind::WarmPool, &supply.pool)
    }

    pub async fn ensure(&self, kind: Kind, wanted: &Object) -> Result<(), Fault> {
        let actual = match self.mirror.get(kind, wanted.namespace(), wanted.name()) {
            Some(actual) => actual,
            None => self.api.create(kind, wanted).await?,
        };
        if managed::is_as_wanted(&actual, wanted) {
            return Ok(());
        }
        self.api.replace(kind, &managed::update(&actual, wanted).map_err(Fault::Refused)?).await
    }

    /// In this order, so that no pod runs without its policy.
    pub async fn ensure_supply(&self, supply: &Supply) -> Result<(), Fault> {
        if let Some(policy) = &supply.policy {
            self.ensure(Kind::Policy, policy).await?;
        }
        self.ensure(Kind::WarmPool, &supply.pool).await
    }
}
