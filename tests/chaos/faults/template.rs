//! Gives a busy single-use pool an image that does not exist.

use std::collections::HashSet;

use serde_json::{Value, json};
use warmpod_tests::pools::{condition, template};
use warmpod_tests::seconds;

use crate::bed::{Bed, name_of};
use crate::caller::Caller;
use crate::pools::PLAIN;
use crate::schedule::Kind;

pub async fn break_template(bed: &Bed<'_>) {
    let (kubernetes, caller) = (&bed.stack.kubernetes, Caller::patient(bed));
    let path = format!("warmpools/{}", PLAIN.name);
    // After a loss of the database, it has to prove its template anew.
    caller.acquire(PLAIN, seconds(10)).await.expect("the pool grants").release().await;
    let set = async |container: Value| {
        kubernetes.patch(&path, json!({"spec": {"template": template(container, json!({}))}})).await;
    };
    let serves_on = async {
        bed.expect("the pool says that its revision fails", async || {
            let pool = kubernetes.get(&path).await.expect("the pool exists");
            condition(&pool["status"], "UpToDate")["reason"] == "RevisionFailing"
        })
        .await;
        let pods = bed.pods(PLAIN.name).await;
        let earlier = HashSet::<&str>::from_iter(pods.iter().map(name_of));
        bed.expect("the pool grants a pod that it made meanwhile", async || {
            let Some(mut held) = caller.acquire(PLAIN, seconds(10)).await else { return false };
            let is_new = !earlier.contains(held.tenure.pod.as_str());
            held.visit().await;
            held.release().await;
            is_new
        })
        .await;
    };
    let misspelt = set(json!({"image": "local.test/warmpod-exmaple:1", "imagePullPolicy": "Never"}));
    bed.inflict((Kind::BreakTemplate, None), misspelt, serves_on, async |()| set(json!({})).await).await;
}
