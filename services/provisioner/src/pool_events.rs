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
use warmpod_model::announcement::{self, Announcement, BETWEEN_REPEATS};
use warmpod_model::{Cause, CauseKind, Change, Ending, EventKind, Pool, PoolStatus};
use warmpod_runtime::kubernetes::call;
use warmpod_store::Store;

const LONG_REST: Duration = Duration::from_secs(300);

pub struct PoolEvents(mpsc::Sender<Entry>);

struct Entry {
    namespace: String,
    pool: String,
    pool_uid: String,
    cause: Cause,
    subject: Subject,
}

enum Subject {
    Condition { alarming: bool, rest: Duration },
    Retirement { pod: String },
}

impl PoolEvents {
    pub fn start(store: Store, client: Client) -> PoolEvents {
        let (sender, mut entries) = mpsc::channel::<Entry>(256);
        tokio::spawn(async move {
            // Until when each kind of Event rests.
            let mut resting = HashMap::<(String, String, Option<bool>), Instant>::new();
            while let Some(entry) = entries.recv().await {
                let now = Instant::now();
                resting.retain(|_, until| now < *until);
                let (alarming, rest) = match entry.subject {
                    Subject::Condition { alarming, rest } => (Some(alarming), rest),
                    Subject::Retirement { .. } => (None, BETWEEN_REPEATS),
                };
                let kind = (entry.pool_uid.clone(), entry.cause.reason.clone(), alarming);
                if resting.contains_key(&kind) {
                    continue;
                }
                resting.insert(kind, now + rest);
                if let Err(error) = write(&store, &client, entry).await {
                    tracing::debug!(%error, "cannot write an Event");
                }
            }
        });
        PoolEvents(sender)
    }

    pub fn note_conditions(&self, pool: &Pool, previous: &PoolStatus) {
        announcement::between(previous, &pool.status).into_iter().for_each(|news| self.note(pool, news));
    }

    /// For a fault that is met again at every try.
    pub fn warn(&self, pool: &Pool, reason: &str, message: String) {
        self.note(
            pool,
            Announcement { cause: Cause::new(reason, message), is_warning: true, rest: LONG_REST },
        );
    }

    fn note(&self, pool: &Pool, Announcement { cause, is_warning, rest }: Announcement) {
        self.send(Entry {
            namespace: pool.namespace.clone(),
            pool: pool.name.clone(),
            pool_uid: pool.uid.clone(),
            cause,
            subject: Subject::Condition { alarming: is_warning, rest },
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
        Subject::Condition { alarming, .. } => (alarming, cause.reason, cause.message),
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
