//! A rolling upgrade under callers: an older build's replicas give way to this one's, one of each service at a time.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use futures::future::join_all;
use warmpod_tests::{Process, Stack, binary, cluster, seconds};

use crate::bed::Bed;
use crate::caller::Caller;
use crate::pools::{self, DRILL};
use crate::{crowd, habits, leftovers, observer, round};

/// How long each mix of replicas serves. It is enough for every kind of lease to come and go.
const STAGE: Duration = seconds(15);
/// Why a pod may leave when nothing goes wrong.
const ROUTINE: [&str; 2] = ["Used", "Surplus"];

pub async fn run(stack: &Stack, old: &str) {
    install(stack, old).await;
    // The older build may know neither batches nor priorities.
    let habits = habits::one_at_a_time(14, Duration::from_millis(300), seconds(3));
    let (bed, stop) = (Bed::new(stack), Cell::new(false));
    observer::watching(&bed, async {
        let upgrade = async {
            upgrade(&bed, old).await;
            stop.set(true);
        };
        tokio::join!(upgrade, crowd::run(&bed, 1, &habits, &stop));
        leftovers::await_none(&bed, &pools::COMMON).await;
        observer::read_database(&bed).await;
    })
    .await;
    round::judge("upgrade round", &bed.finish());

    let pods = stack.client.pods(None, true).await.expect("pods can be listed");
    let revisions = BTreeSet::from_iter(pods.iter().map(|pod| (&pod.pool, &pod.revision)));
    assert_eq!(revisions.len(), pools::COMMON.len(), "a pool has rolled: {revisions:?}");
    let events = stack.client.events(None, 0).await.expect("events can be listed");
    let mut retired = events.iter().filter(|event| event.r#type == "Retired");
    let untimely = retired.find(|event| !ROUTINE.contains(&event.reason.as_str()));
    assert_eq!(untimely, None, "the upgrade cost a pod");
}

/// Starts from nothing with the older build, so that it makes the schema, the streams and the pods.
async fn install(stack: &Stack, old: &str) {
    stack.services.iter().chain([&stack.nats]).for_each(Process::kill);
    std::fs::remove_dir_all(stack.folder.join("nats")).expect("NATS has a folder");
    stack.empty_database().await;
    cluster::define_resource(old);
    // Users do not change their pods' programs with warmpod.
    let example = Path::new(old).with_file_name("warmpod-example");
    cluster::run(cluster::SCRIPT, &["program-image", cluster::IMAGE, &example.to_string_lossy()]);
    stack.nats.start().await;
    stack.services.iter().for_each(|process| process.set_program(old));
    join_all(stack.services.iter().map(Process::start)).await;
    join_all(pools::COMMON.map(|pool| stack.fill(pool.name, pool.spec()))).await;
}

async fn upgrade(bed: &Bed<'_>, old: &str) {
    let (caller, new) = (Caller::patient(bed), binary("warmpod"));
    let mut held = caller.acquire(DRILL, seconds(600)).await.expect("the pool is warm");
    let mut serve = async |replicas: &str| {
        println!("{:>5} s {:>7} leases   {replicas}", bed.now().as_secs(), bed.record().tenures.len());
        tokio::time::sleep(STAGE).await;
        held.renew().await;
        held.repeat().await;
        held.visit().await;
    };
    serve("both replicas are old").await;
    cluster::define_resource(&new);
    replace(bed, 0, &new).await;
    serve("one is new, and has migrated the database").await;
    replace(bed, 1, old).await;
    serve("the old one has restarted on the new schema").await;
    replace(bed, 1, &new).await;
    serve("both are new").await;
    held.release().await;
}

async fn replace(bed: &Bed<'_>, replica: usize, program: &str) {
    let processes =
        bed.stack.services.iter().filter(|process| process.name.ends_with(&format!("-{replica}")));
    join_all(processes.map(async |process| {
        process.stop().await;
        process.set_program(program);
        process.start().await;
    }))
    .await;
}
