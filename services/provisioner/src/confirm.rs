//! Reads a pool and its pods from the API server itself. The rows come from the bus and from backups, and either
//! may be wrong about what the pool asks for and which pods it has.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Namespace, Pod as KubePod};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use warmpod_crd::POOL_LABEL;
use warmpod_model::{Cause, Fact, Observation, PodKey, Pool, PoolReport, Time, recount};
use warmpod_runtime::kubernetes::{DEADLINE, Error, call, list_all};
use warmpod_store::{Correction, Planned, PodFact};

use crate::pods::{PodWriter, REFUSALS, new_pod};
use crate::resource;

const FACTS_AT_ONCE: usize = 250;

impl PodWriter {
    /// If the pool's row changes meanwhile, it stays unconfirmed.
    pub async fn confirm(&self, planned: &Planned) -> anyhow::Result<()> {
        let (pool, mut recount) = (&planned.state.pool, planned.confirmation.recount);
        let api = warmpod_crd::pools(self.client.clone(), Some(&pool.namespace));
        let live = call(api.get_opt(&pool.name)).await?.as_ref().map(warmpod_crd::report);
        let live = live.filter(|live| live.uid == pool.uid);
        if live.as_ref().is_none_or(|live| live.deleting) && self.is_namespace_going(&pool.namespace).await? {
            let pods = self.store.pods_of(&pool.uid, &pool.namespace, &[]).await?;
            let facts = pods.into_iter().map(|pod| (pod.name, Fact::NamespaceDeleted));
            self.tell(pool, facts.collect()).await?;
            resource::set_finalizer(&self.client, pool, false).await?;
            self.store.forget_pool(&pool.uid).await?;
            self.store.mark_recounted(&pool.uid, recount.unwrap_or_default()).await?;
            return Ok(());
        }
        if let Some(live) = &live {
            // Before any pod, so that no lease can outlive the pool.
            if live.unprotected && (live.spec.is_ok() || pool.spec.is_some()) {
                resource::set_finalizer(&self.client, pool, true).await?;
            }
            let refusal = self.dry_run(planned, live).await?;
            if self.store.correct_pool(pool, live, refusal.as_ref()).await? == Correction::Overtaken {
                return Ok(());
            }
        } else {
            self.store.forget_pool(&pool.uid).await?;
            recount = recount.or(Some(0));
        }
        if let Some(number) = recount {
            self.recount(pool).await?;
            self.store.mark_recounted(&pool.uid, number).await?;
        }
        Ok(())
    }

    async fn is_namespace_going(&self, name: &str) -> Result<bool, Error> {
        let namespace = call(Api::<Namespace>::all(self.client.clone()).get_opt(name)).await?;
        Ok(namespace.is_none_or(|namespace| namespace.metadata.deletion_timestamp.is_some()))
    }

    /// Why the API server would refuse a pod of the live template, unless one has been ready.
    async fn dry_run(&self, planned: &Planned, live: &PoolReport) -> anyhow::Result<Option<Cause>> {
        let state = &planned.state;
        let Ok((spec, template)) = &live.spec else { return Ok(None) };
        let is_on_record = state.pool.spec.as_ref().is_some_and(|known| known.revision == spec.revision);
        let has_passed = planned.confirmation.proven || (state.confirmed && state.refusal.is_none());
        if live.deleting || (is_on_record && has_passed) {
            return Ok(None);
        }
        let pod = new_pod(&state.pool, spec, Time(0));
        let manifest = match self.manifest(&pod, &serde_json::from_str(template)?, &[], "") {
            Ok(manifest) => manifest,
            Err(cause) => return Ok(Some(cause)),
        };
        match self.post(&pod.namespace, &manifest, "&dryRun=All").await {
            Ok(_) => Ok(None),
            Err(Error::Status { code, reason, message }) if REFUSALS.contains(&code) => {
                let cause = Cause::new(&reason, message.replace(&pod.name, &state.pool.name));
                // That is no fault of the template's, and an old pod that goes may cure it.
                Ok(Some(cause).filter(|cause| !cause.is_over_quota()))
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn recount(&self, pool: &Pool) -> anyhow::Result<()> {
        let mut rows = self.store.pods_of(&pool.uid, &pool.namespace, &[]).await?;
        let (mut listed, mut version) = self.list(pool).await?;
        // A pod whose row says that it is gone may have gone only since the list, so that takes a second one.
        let names = Vec::from_iter(listed.keys().cloned());
        let again = self.store.pods_of(&pool.uid, &pool.namespace, &names).await?;
        if again.iter().any(|row| row.state == warmpod_model::PodState::Gone) {
            rows = again;
            (listed, version) = self.list(pool).await?;
        }
        self.tell(pool, recount::compare(&rows, listed, version)).await
    }

    async fn list(&self, pool: &Pool) -> Result<(BTreeMap<String, Observation>, u64), Error> {
        let api = &Api::<KubePod>::namespaced(self.client.clone(), &pool.namespace);
        let params = ListParams::default().labels(&format!("{POOL_LABEL}={}", pool.name));
        let fetch = |params| async move { api.list(&params).await };
        let listed =
            list_all(params, DEADLINE, fetch, |pod| (pod.name_any(), warmpod_crd::observe(&pod))).await?;
        Ok((listed.items.into_iter().collect(), warmpod_crd::version(listed.version.as_deref())))
    }

    async fn tell(&self, pool: &Pool, facts: Vec<(String, Fact)>) -> anyhow::Result<()> {
        let about = |(name, fact)| PodFact {
            pod: PodKey { namespace: pool.namespace.clone(), name },
            fact,
            trace: String::new(),
        };
        for chunk in Vec::from_iter(facts.into_iter().map(about)).chunks(FACTS_AT_ONCE) {
            self.store.apply(chunk).await?;
        }
        Ok(())
    }
}
