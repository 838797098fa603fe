//! Every pod of a large pool is leased, renewed and watched, while one caller acquires from another pool.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use tokio::sync::oneshot;
use tokio::time::{interval, sleep, sleep_until};
use warmpod_client::v1::lease::State;
use warmpod_client::{Acquire, BATCH_LIMIT, Client};
use warmpod_tests::pods::Pods;
use warmpod_tests::{PATIENCE, Stack, seconds};

use crate::acquires::Acquires;
use crate::callers::{self, Tally};
use crate::machine::{highest_peak, settle};
use crate::pools::{ids, wait_for_labels};
use crate::profile::Phase;
use crate::{figure, size, target};

const WATCHES_OPENED_AT_ONCE: usize = 32;

/// What the holders saw.
#[derive(Default)]
struct Holding {
    calls: Tally,
    renewed: usize,
    refused: usize,
    updates: usize,
    watches_ended: usize,
}

/// Both pools are full, and at their max.
pub async fn measure(stack: &Stack, large: &str, count: usize, small: &str) -> bool {
    let ttl = size(seconds(30), seconds(9));
    // So a lease whose renewals had no effect would expire.
    let span = ttl + ttl / 6;
    println!("{count} leases are watched, and renewed for {ttl:?} every {:?}, over {span:?}", ttl / 3);
    settle(seconds(5)).await;
    let with_none = Acquires::time(stack, small, "none held".into()).await;
    with_none.give_back(stack, small, 0).await;

    let (began, mut held) = (Instant::now(), Vec::new());
    while held.len() < count {
        let (batch, options) = (BATCH_LIMIT.min(count - held.len()), Acquire::default().wait(PATIENCE));
        held.extend(ids(&stack
            .client
            .acquire_many(large, batch, None, options)
            .await
            .expect("the pool is warm")));
    }
    figure("until all are leased, in batches", format!("{:.1} s", began.elapsed().as_secs_f64()));
    wait_for_labels(&Pods::connect(stack.namespace()).await, count).await;
    figure("until all are labelled", format!("{:.1} s", began.elapsed().as_secs_f64()));
    settle(seconds(10)).await;

    let ((begin, begun), (stop, stopped)) = (oneshot::channel(), oneshot::channel::<()>());
    // A connection takes 2,048 calls at once, so each batch of leases has its own.
    let holders = callers::aside(stack, &stack.token, count.div_ceil(BATCH_LIMIT), async move |clients| {
        hold(&clients, &held, ttl, begin, stopped).await
    });
    begun.await.expect("every lease is watched and renewed");
    let (phase, end) = (Phase::begin(stack), Instant::now() + span);
    sleep(ttl / 3).await;
    let with_all = Acquires::time(stack, small, format!("{count} held")).await;
    sleep_until(end.into()).await;
    let profile = phase.end();
    let live = stack.client.leases(Some(large), false).await.expect("leases can be listed").len();
    drop(stop);
    let holding = holders.await.expect("the holders end");

    profile.print_services(stack);
    figure("highest peak of a service's memory", format!("{:.1} MiB", highest_peak(stack)));
    figure("renewals", holding.renewed.to_string());
    figure("messages on the watches", holding.updates.to_string());
    let none = |what, count: usize| target(what, count.to_string(), "0", count == 0);
    let kept = holding.calls.report("renewal of a batch")
        & none("renewals refused", holding.refused)
        & none("watches that ended", holding.watches_ended)
        & none("leases that expired or were lost", count - live);
    if !kept {
        profile.print("holding", holding.renewed, "renewal");
    }
    kept & with_all.is_within(1.5, &with_none)
}

async fn hold(
    clients: &[Client],
    ids: &[String],
    ttl: Duration,
    begin: oneshot::Sender<()>,
    stopped: oneshot::Receiver<()>,
) -> Holding {
    let batches = Vec::from_iter(clients.iter().zip(ids.chunks(BATCH_LIMIT)));
    let open = batches.iter().flat_map(|(client, ids)| ids.iter().map(|id| client.watch(id)));
    let watches = stream::iter(open).buffer_unordered(WATCHES_OPENED_AT_ONCE);
    // `None` marks a watch's end.
    let watches =
        watches.map(|watch| watch.expect("a lease can be watched").map(Some).chain(stream::iter([None])));
    let mut messages = stream::select_all(watches.collect::<Vec<_>>().await);

    let mut holding = Holding::default();
    let watch = async {
        while let Some(message) = messages.next().await {
            holding.updates += usize::from(matches!(message, Some(Ok(_))));
            holding.watches_ended += usize::from(message.is_none());
        }
        std::future::pending().await
    };
    let mut renew = async |(client, ids): &(&Client, &[String])| {
        let call = async {
            let results = client.renew_many(ids, Some(ttl)).await?;
            let renewed = results.iter().flatten().filter(|lease| lease.state() == State::Active).count();
            holding.renewed += renewed;
            holding.refused += ids.len() - renewed;
            Ok(())
        };
        holding.calls.time(call).await;
    };
    let renew_in_turn = async {
        // Until now their ttl was long, to outlast the labelling.
        for batch in &batches {
            renew(batch).await;
        }
        begin.send(()).expect("the benchmark waits");
        let mut tick = interval(ttl / 3 / batches.len() as u32);
        for batch in batches.iter().cycle() {
            tick.tick().await;
            renew(batch).await;
        }
    };
    tokio::select! {
        () = watch => {}
        () = renew_in_turn => {}
        _ = stopped => {}
    }
    holding
}
