//! Kubernetes Events on the pool, for `kubectl describe`. They are a courtesy: the history has it all.
//!
//! kube's `Recorder` does not fit. It calls the API server for every repeat, of which a failing pool has thousands, and
//! it folds a repeat into the first Event of its reason, which drops the later pod's name and cause.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use k8s_openapi::api::core::v1::Event;
use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::json;
use tokio::sync::mpsc;
use warmpod_crd::{API_VERSION, KIND};
use warmpod_model::{Cause, CauseKind, Change, Ending, EventKind, Pool, PoolStatus};
use warmpod_runtime::kubernetes::call;
use warmpod_store::Store;

/// A pool gets one Event of a kind in this time, so that a failing pool does not flood etcd.
const BETWEEN_REPEATS: Duration = Duration::from_secs(10);

pub struct PoolEvents(mpsc::Sender<Entry>);

struct Entry {
    namespace: String,
    pool: String,
    pool_uid: String,
    cause: Cause,
    subject: Subject,
}

enum Subject {
    Condition { alarming: bool },
    Retirement { pod: String },
}

impl PoolEvents {
    pub fn start(store: Store, client: Client) -> PoolEvents {
        let (sender, mut entries) = mpsc::channel::<Entry>(256);
        tokio::spawn(async move {
            let mut recent = HashMap::<(String, String, bool), Instant>::new();
            while let Some(entry) = entries.recv().await {
                recent.retain(|_, at| at.elapsed() < BETWEEN_REPEATS);
                let kind = (
                    entry.pool_uid.clone(),
                    entry.cause.reason.clone(),
                    matches!(entry.subject, Subject::Condition { .. }),
                );
                if recent.contains_key(&kind) {
                    continue;
                }
                recent.insert(kind, Instant::now());
                if let Err(error) = write(&store, &client, entry).await {
                    tracing::debug!(%error, "cannot write an Event");
                }
            }
        });
        PoolEvents(sender)
    }

    /// Records the conditions that have become alarming, or have ceased to be.
    pub fn note_conditions(&self, pool: &Pool, previous: &PoolStatus) {
        for condition in &pool.status.conditions {
            let before =
                previous.conditions.iter().find(|old| old.kind == condition.kind && old.is_alarming());
            let cause = match (before, condition.is_alarming()) {
                (_, true) if before.is_none_or(|old| old.cause.reason != condition.cause.reason) => {
                    condition.cause.clone()
                }
                (Some(old), false) => {
                    Cause::new("Recovered", format!("{} no longer applies", old.cause.reason))
                }
                _ => continue,
            };
            self.note(pool, cause, condition.is_alarming());
        }
    }

    pub fn warn(&self, pool: &Pool, reason: &str, message: String) {
        self.note(pool, Cause::new(reason, message), true);
    }

    fn note(&self, pool: &Pool, cause: Cause, alarming: bool) {
        self.send(Entry {
            namespace: pool.namespace.clone(),
            pool: pool.name.clone(),
            pool_uid: pool.uid.clone(),
            cause,
            subject: Subject::Condition { alarming },
        });
    }

    /// Records a retirement, unless it is that of a pod which has served its lease.
    pub fn note_change(&self, change: Change) {
        if EventKind::parse(&change.kind) == Some(EventKind::Retired) && !change.cause.is(CauseKind::Used) {
            let Change { pod, pool, pool_uid, cause, .. } = change;
            self.send(Entry {
                namespace: pod.namespace,
                pool,
                pool_uid,
                cause,
                subject: Subject::Retirement { pod: pod.name },
            });
        }
    }

    fn send(&self, entry: Entry) {
        if self.0.try_send(entry).is_err() {
            tracing::debug!("dropped an Event, as too many wait to be written");
        }
    }
}

async fn write(store: &Store, client: &Client, entry: Entry) -> anyhow::Result<()> {
    let Entry { namespace, pool, pool_uid, cause, subject } = entry;
    let (alarming, reason, message) = match subject {
        Subject::Condition { alarming } => (alarming, cause.reason, cause.message),
        Subject::Retirement { pod } => {
            let row =
                store.pod(&warmpod_model::PodKey { namespace: namespace.clone(), name: pod.clone() }).await?;
            let how = row.and_then(|(pod, _)| pod.end).map_or(Ending::Routine, |end| end.how);
            let reason = match how {
                Ending::Routine => "PodRetired",
                Ending::Refused => "PodRefused",
                Ending::Rejected => "PodRejected",
                Ending::Fault => "PodEvicted",
            };
            (how != Ending::Routine, reason.into(), format!("{pod}: {cause}"))
        }
    };
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let event: Event = serde_json::from_value(json!({
        "metadata": {"name": format!("{pool}.{:016x}", rand::random::<u64>())},
        "involvedObject": {"apiVersion": API_VERSION, "kind": KIND, "namespace": namespace, "name": pool, "uid": pool_uid},
        "type": if alarming { "Warning" } else { "Normal" },
        "reason": reason,
        "message": message,
        "source": {"component": "warmpod-provisioner"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }))?;
    call(Api::<Event>::namespaced(client.clone(), &namespace).create(&PostParams::default(), &event)).await?;
    Ok(())
}
