//! A WarmPool's pod that has no Sandbox: it gets one if it is new, and goes if it has had one.

use std::time::Duration;

use super::{RECHECK, SandboxKey, Sandboxes};
use crate::api::Fault;
use crate::object::{Kind, Object};
use crate::rules::keys::NAME_HASH;
use crate::rules::pool;
use crate::world::Source;

impl Sandboxes {
    /// Returns when to look again.
    pub(super) async fn reconcile_missing(&self, key: &SandboxKey) -> Result<Option<Duration>, Fault> {
        let (world, SandboxKey { namespace, name }) = (&self.0, key);
        let is_pooled = |pod: &Object| pod.owner(Kind::WarmPool).is_some() && !pod.is_deleting();
        let Some(pod) = world.pod(namespace, name).filter(is_pooled) else { return Ok(None) };
        if !pod.label(NAME_HASH).is_empty() {
            // Kubernetes collects no pod that has another owner left.
            if world.api.get(Kind::Sandbox, namespace, name).await?.is_none() {
                // The mirror's copy may lack the labels by which its lease is found.
                let live = world.read(Source::Live, Kind::Pod, namespace, name).await?;
                if let Some(live) = live.filter(|live| live.uid() == pod.uid()) {
                    world.delete_pod(&live).await?;
                }
            }
            return Ok(None);
        }
        let warm_pool =
            pod.owner(Kind::WarmPool).and_then(|(pool, _)| world.mirror.get(Kind::WarmPool, namespace, pool));
        let stock = match warm_pool.as_ref().and_then(pool::source_of) {
            Some((Kind::Pool, pool)) => world.read_pool(Source::Mirror, namespace, pool).await?,
            _ => None,
        };
        let Some(stock) = stock else { return Ok(Some(RECHECK)) };
        Ok(world.make_spare(name, &stock).await?.is_none().then_some(RECHECK))
    }
}
