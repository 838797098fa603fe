//! What each service costs while nothing happens.

use serde_json::json;
use warmpod_tests::pools::pod_of;
use warmpod_tests::{SERVICES, Stack, seconds};

use crate::machine::{Memory, settle};
use crate::profile::Phase;
use crate::{default_probe, size, target};

pub async fn measure(stack: &Stack) -> bool {
    let (warm, span) = size((5, seconds(20)), (2, seconds(2)));
    println!("A pool of {warm} real pods that has served a lease, left alone for {span:?}");
    stack.fill("idle", json!({"warm": warm, "probe": default_probe()})).await;
    // A service that has never worked has not yet paged its code in.
    let lease = stack.client.release(&stack.acquire("idle").await.id).await.expect("the lease ends");
    stack.event(pod_of(&lease), "Gone").await;
    stack.free_pods("idle", warm).await;
    settle(seconds(10)).await;

    let phase = Phase::begin(stack);
    tokio::time::sleep(span).await;
    let profile = phase.end();
    profile.print_services(stack);
    let most = |figures: [f64; 5]| figures.into_iter().fold(0.0, f64::max);
    let memory = most(SERVICES.map(|name| Memory::of(stack.service(name).id()).resident));
    let cpu = most(SERVICES.map(|name| profile.percent_of_a_core(name)));
    target("most resident memory of a service", format!("{memory:.1} MiB"), "under 25 MiB", memory < 25.0)
        & target("most CPU of a service, of one core", format!("{cpu:.2}%"), "under 1%", cpu < 1.0)
}
