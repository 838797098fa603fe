//! The provisioner's writes that keep drains off held pods: their labels, and the pool's disruption budget.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod as KubePod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::Value;
use warmpod_crd::{free_patch, lease_patch, release_patch};
use warmpod_model::mark::Mark;
use warmpod_model::{Cause, Fact, Lease, Metadata, Pod, Pool};
use warmpod_runtime::kubernetes::{Error, call};

use crate::pods::{MANAGER, PodWriter, REFUSALS};
use crate::resource::ignore_absence;

/// About how long the news of a changed pod takes to reach its row.
const AFTER_CONFLICT: Duration = Duration::from_millis(100);

impl PodWriter {
    /// `guarded`: drains wait for the pool's leases. Returns false if it is too early, as the lease is only reserved
    /// or the row is behind.
    pub async fn mark(self, pod: Pod, mark: Mark, guarded: bool) -> bool {
        // A pod on a node that is going waits for no other: its eviction may be on its way.
        let permit = if pod.cordoned_at.is_none() { Some(self.patches.acquire().await) } else { None };
        let uid = pod.uid().unwrap_or_default();
        let marked = Box::pin(async {
            match &mark {
                Mark::Leased(lease) => return self.label(&pod, lease, guarded).await,
                Mark::Released(lease) => self.unlabel(&pod, lease, guarded).await?,
                Mark::InUse(lease) => {
                    self.patch(&pod, lease_patch(uid, lease, &Metadata::default(), guarded)).await?
                }
                Mark::Free => {
                    let template = self.store.template(&pod.pool_uid, &pod.revision).await?;
                    let template = serde_json::from_str(template.as_deref().unwrap_or("null"))?;
                    self.patch(&pod, free_patch(uid, &template)).await?;
                }
            }
            Ok(true)
        });
        let outcome: anyhow::Result<bool> = marked.await;
        match outcome {
            Ok(is_attempted) => is_attempted,
            Err(error) if pod.is_recycled() && error.downcast_ref().and_then(Error::code) == Some(409) => {
                drop(permit);
                !self.catches_up(&pod).await
            }
            Err(error) => {
                tracing::warn!(pod = pod.name, %error, "cannot label a pod; will try again");
                true
            }
        }
    }

    async fn label(&self, pod: &Pod, lease: &str, guarded: bool) -> anyhow::Result<bool> {
        let Some(metadata) = self.store.lease_metadata(lease).await? else { return Ok(false) };
        let patch = |metadata| lease_patch(pod.uid().unwrap_or_default(), lease, metadata, guarded);
        let none = Metadata::default();
        match self.patch(pod, patch(&metadata)).await {
            // The message may quote the caller's values, so it goes to the holder and not to the log. It is on
            // record before warmpod's own label shows, which otherwise says that the caller's are there too.
            Err(Error::Status { code, reason, message })
                if !metadata.is_empty() && REFUSALS.contains(&code) =>
            {
                let cause = Some(Cause::new(if reason.is_empty() { "Refused" } else { &reason }, message));
                self.try_record(pod, Fact::MetadataRefused { lease: lease.into(), cause }).await?;
                self.patch(pod, patch(&none)).await?;
            }
            Ok(()) if pod.metadata_refusal.is_some() => {
                self.try_record(pod, Fact::MetadataRefused { lease: lease.into(), cause: None }).await?
            }
            outcome => outcome?,
        }
        Ok(true)
    }

    async fn unlabel(&self, pod: &Pod, lease: &str, guarded: bool) -> anyhow::Result<()> {
        let fact = match self.store.leases(&[lease]).await?.remove(lease) {
            Some(Lease { metadata, .. }) => {
                let uses = pod.recycling.as_ref().map_or(0, |recycling| recycling.uses);
                self.patch(pod, release_patch(pod.uid().unwrap_or_default(), &metadata, uses, guarded))
                    .await?;
                Fact::MetadataRemoved { lease: lease.into() }
            }
            None => {
                let cause = Cause::new("ResetFailed", "its last lease's labels are no longer on record");
                Fact::ResetFailed { lease: lease.into(), cause }
            }
        };
        Ok(self.try_record(pod, fact).await?)
    }

    async fn patch(&self, pod: &Pod, mut patch: Value) -> Result<(), Error> {
        let api: Api<KubePod> = Api::namespaced(self.client.clone(), &pod.namespace);
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        let Some(seen) = pod.seen.as_ref().filter(|_| pod.is_recycled()) else {
            return ignore_absence(call(api.patch_metadata(&pod.name, &params, &Patch::Merge(patch))).await);
        };
        // A late write must not land under a later lease. Kubernetes takes 0, as after a rewind, for any version.
        patch["metadata"]["resourceVersion"] = seen.version.max(1).to_string().into();
        let outcome = call(api.patch(&pod.name, &params, &Patch::Merge(patch))).await;
        if let Ok(patched) = &outcome {
            // The next write needs the new version, and need not wait for the watcher.
            self.record(pod, Fact::Observed { seen: Box::new(warmpod_crd::observe(patched)), node: None })
                .await;
        }
        ignore_absence(outcome)
    }

    /// Whether the row soon has a later version of the pod, with which a write may be tried again at once.
    async fn catches_up(&self, pod: &Pod) -> bool {
        tokio::time::sleep(AFTER_CONFLICT).await;
        let version = |pod: &Pod| pod.seen.as_ref().map(|seen| seen.version);
        matches!(self.store.pod(&pod.key()).await, Ok(Some((now, _))) if version(&now) != version(pod))
    }

    pub async fn keep_budget(&self, pool: &Pool, wanted: bool) -> Result<(), Error> {
        let api: Api<PodDisruptionBudget> = Api::namespaced(self.client.clone(), &pool.namespace);
        let name = warmpod_crd::budget_name(pool);
        if wanted {
            let manifest = Patch::Apply(warmpod_crd::budget_manifest(pool));
            call(api.patch(&name, &PatchParams::apply(MANAGER).force(), &manifest)).await.map(drop)
        } else {
            ignore_absence(call(api.delete(&name, &DeleteParams::default())).await)
        }
    }
}
