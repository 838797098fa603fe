//! Drains a node under leases. The checker will see whether a pod was evicted under its holder.

use std::fs::File;

use futures::future::join_all;
use serde_json::json;
use tokio::process::Command;
use warmpod_client::v1::{self, lease::Notice, pod::State};
use warmpod_tests::faults::Cordon;
use warmpod_tests::pools::{manifest, merge, template};
use warmpod_tests::seconds;

use crate::bed::{Bed, is_labelled, name_of};
use crate::caller::{Caller, Held};
use crate::pools::{FRAIL_NODE, KEPT_LABEL, Pool};
use crate::schedule::Kind;

/// The crowd's pods may all be on the other node, and these are not.
const POOLS: [Pool; 2] =
    [Pool { name: "drained", slots: None }, Pool { name: "drained-shared", slots: Some(2) }];

pub async fn drain_node(bed: &Bed<'_>) {
    let (kubernetes, caller) = (&bed.stack.kubernetes, Caller::patient(bed));
    let held = join_all(POOLS.map(|pool| hold_pod_on_node(bed, &caller, pool))).await;
    let cordon = Cordon::of(kubernetes, FRAIL_NODE);
    bed.inflict((Kind::Drain, None), cordon, drain(bed, held), async |cordon| drop(cordon)).await;
    for pool in POOLS {
        let path = format!("warmpools/{}", pool.name);
        kubernetes.delete(&path).await;
        bed.expect("the drained pool is gone", async || {
            let is_unlisted = |pools: Vec<v1::Pool>| pools.iter().all(|known| known.name != pool.name);
            kubernetes.get(&path).await.is_none() && bed.admin.clients[0].pools().await.is_ok_and(is_unlisted)
        })
        .await;
    }
}

async fn hold_pod_on_node<'a>(bed: &Bed<'_>, caller: &'a Caller<'a>, pool: Pool) -> Held<'a> {
    let template = template(json!({}), json!({"nodeSelector": {"kubernetes.io/hostname": FRAIL_NODE}}));
    let spec = merge(pool.spec(), json!({"warm": 0, "max": 1, "lease": {}, "template": template}));
    bed.stack.kubernetes.create("warmpools", manifest(pool.name, spec)).await;
    // An earlier drain's namesake still has a history, but is no longer listed.
    bed.expect("the new pool is known", async || {
        let pools = caller.call(async |client| client.pools().await).await.unwrap_or_default();
        pools.iter().any(|known| known.name == pool.name)
    })
    .await;
    caller.acquire(pool, seconds(600)).await.expect("a new pool grants")
}

async fn drain(bed: &Bed<'_>, mut held: Vec<Held<'_>>) {
    // A label follows its grant, and an eviction that comes between the two is a documented limit. A lease
    // that the database lost in between never gets its label, so the drain waits for that lease's time to pass.
    bed.expect("the node takes no lease, and its held pods are labelled", async || {
        let Ok(pods) = bed.admin.clients[0].pods(None, false).await else { return false };
        let objects = bed.stack.kubernetes.list("pods").await;
        let record = bed.record();
        let held_pods = record.held_pods(bed.now());
        pods.iter().filter(|pod| pod.node == FRAIL_NODE).all(|pod| {
            let labelled = objects.iter().any(|object| name_of(object) == pod.name && is_labelled(object));
            let is_closed = pod.draining || matches!(pod.state(), State::Retired | State::Gone);
            let is_held = pod.leases > 0 || held_pods.contains(pod.name.as_str());
            is_closed && (labelled || !is_held)
        })
    })
    .await;
    let log = bed.stack.folder.join("drain.log");
    let file = File::create(&log).expect("the log can be written");
    let mut command = Command::new("kubectl");
    let selector = format!("--pod-selector=warmpod.dev/pool,!{KEPT_LABEL}");
    command.args(["drain", FRAIL_NODE, "--delete-emptydir-data", &selector]).kill_on_drop(true);
    command.stdout(file.try_clone().expect("a file can be shared")).stderr(file);
    let mut kubectl = command.spawn().expect("kubectl starts");
    let said = || std::fs::read_to_string(&log).unwrap_or_default();
    for held in &mut held {
        let pod = held.tenure.pod.clone();
        bed.expect("the drain has tried to evict the held pod", async || {
            said().lines().any(|line| line.contains(&pod) && !line.starts_with("evicting"))
        })
        .await;
        held.visit().await;
        if let Some(lease) = held.get().await.filter(|lease| lease.ended_at.is_none()) {
            assert!(
                lease.notices().any(|notice| notice == Notice::Draining),
                "the holder of {pod} was not told"
            );
        }
    }
    join_all(held.into_iter().map(Held::release)).await;
    let ended = tokio::time::timeout(bed.patience, kubectl.wait()).await;
    assert!(matches!(ended, Ok(Ok(status)) if status.success()), "the drain did not finish: {}", said());
}
