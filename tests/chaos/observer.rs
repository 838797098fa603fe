//! Adds to the record what Kubernetes and Postgres know.

use std::pin::pin;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use sqlx::Row;

use crate::bed::Bed;
use crate::record::{StoredLease, Turn};

/// Watches the pods for as long as `work` takes.
pub async fn watching<T>(bed: &Bed<'_>, work: impl Future<Output = T>) -> T {
    tokio::select! {
        outcome = work => outcome,
        () = watch(bed) => unreachable!("a watcher starts again after any error"),
    }
}

async fn watch(bed: &Bed<'_>) {
    let client = kube::Client::try_default().await.expect("KUBECONFIG is the cluster's");
    let pods = Api::<Pod>::namespaced(client, bed.stack.namespace());
    let mut events = pin!(watcher::watcher(pods, watcher::Config::default()));
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(pod) | Event::InitApply(pod)) => note(bed, &pod, false),
            Ok(Event::Delete(pod)) => note(bed, &pod, true),
            Ok(Event::Init | Event::InitDone) => {}
            Err(_) => tokio::time::sleep(Duration::from_millis(300)).await,
        }
    }
}

fn note(bed: &Bed<'_>, pod: &Pod, gone: bool) {
    let mut record = bed.record();
    let life = record.pods.entry(pod.name_any()).or_default();
    life.pool = pod.labels().get("warmpod.dev/pool").cloned().unwrap_or_default();
    life.node = pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap_or_default();
    if gone || pod.metadata.deletion_timestamp.is_some() {
        life.deleted.get_or_insert(bed.now());
    } else {
        life.failed |= pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Failed"));
    }
}

/// To be called when no lease can be granted or released.
pub async fn read_database(bed: &Bed<'_>) {
    let mut db = bed.stack.database().await;
    let mut rows = sqlx::query("SELECT id, pod, batch_key, state = 'RELEASED' FROM leases").fetch(&mut db);
    while let Some(row) = rows.try_next().await.expect("the leases can be read") {
        let mut record = bed.record();
        let entry = record.stored.entry(row.get(0)).or_insert_with(|| StoredLease {
            pod: row.get(1),
            batch_key: row.get(2),
            released: false,
        });
        // A backup brings a released lease back.
        entry.released |= row.get::<bool, _>(3);
    }
    drop(rows);
    let query = sqlx::query_scalar(
        "SELECT pod FROM events WHERE kind = 'Retired'
         AND reason IN ('NotAnswering', 'ProbeFailed', 'GrantProbeFailed', 'Reported')",
    );
    let condemned: Vec<String> = query.fetch_all(&mut db).await.expect("the events can be read");
    bed.record().condemned.extend(condemned);

    let query = sqlx::query_as(
        "SELECT pod, kind, lease FROM events WHERE kind IN ('Leased', 'Released', 'Expired', 'Lost', 'Recycled')
         AND pod IN (SELECT name FROM pods WHERE doc ? 'recycling') ORDER BY pod, id",
    );
    let turns: Vec<(String, String, String)> =
        query.fetch_all(&mut db).await.expect("the events can be read");
    let history = turns.into_iter().map(|(pod, kind, lease)| Turn { pod, kind, lease }).collect();
    let query = sqlx::query_scalar("SELECT name FROM pods WHERE state = 'Resetting'");
    let resetting = query.fetch_all(&mut db).await.expect("the pods can be read");
    let mut record = bed.record();
    record.histories.push(history);
    record.resetting = resetting;
}
