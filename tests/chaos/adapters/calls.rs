//! Callers of the gateway and of the function runner. Each call carries a text of its own, which must come back.

use std::cell::Cell;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use http::Request;
use http_body_util::Full;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::time::{sleep, timeout};
use warmpod_tests::seconds;

use super::{FUNCTION, Fleet, Replica, wire};
use crate::bed::Bed;
use crate::pools::PROXIED;
use crate::record::{Call, Outcome};
use crate::schedule::Adapter;

/// Shorter than most faults, so that a call which waits for the end of one is late.
const DEADLINE: Duration = seconds(2);
const GIVE_UP: Duration = seconds(90);
const CALLERS_PER_REPLICA: usize = 2;

/// Runs until `stop` is set and each caller has then been served once more.
pub async fn run(bed: &Bed<'_>, fleet: &Fleet, seed: u64, stop: &Cell<bool>) {
    let mut rng = StdRng::seed_from_u64(seed);
    let replicas =
        [Adapter::Gateway, Adapter::FunctionRunner].map(|adapter| fleet.replicas(adapter)).concat();
    let callers = replicas.repeat(CALLERS_PER_REPLICA).into_iter();
    join_all(callers.map(|replica| live(bed, replica, StdRng::from_rng(&mut rng), stop))).await;
}

async fn live(bed: &Bed<'_>, replica: &Replica, mut rng: StdRng, stop: &Cell<bool>) {
    while !stop.get() {
        call(bed, replica, &mut rng).await;
        // Now and then it is long enough for an idle lease to go back.
        let pause = if rng.random_bool(0.1) { 2000 } else { rng.random_range(100..700) };
        sleep(Duration::from_millis(pause)).await;
    }
    if !bed.comes_true(async || call(bed, replica, &mut rng).await).await {
        bed.record().unrecovered.push(replica.process.name.clone());
    }
}

/// Returns whether it got a reply.
async fn call(bed: &Bed<'_>, replica: &Replica, rng: &mut StdRng) -> bool {
    let text = format!("kind: ResourceList\nitems: []\n# {:032x}\n", rng.random::<u128>());
    let request = match replica.adapter {
        Adapter::Gateway => through_gateway(bed, &text, rng),
        _ => wire::grpc("evaluator.FunctionEvaluator/EvaluateFunction", &text, FUNCTION, DEADLINE),
    };
    let (sent, mut answered) = (bed.now(), None);
    let exchange = async {
        let Some(response) = wire::send(&replica.address, request).await else { return Outcome::Broken };
        answered = Some(bed.now());
        wire::read(response).await
    };
    let outcome = timeout(GIVE_UP, exchange).await.unwrap_or(Outcome::Hung);
    let is_reply = matches!(outcome, Outcome::Reply(_));
    let (adapter, replica) = (replica.adapter, replica.process.name.clone());
    bed.record().calls.push(Call { adapter, replica, text, deadline: DEADLINE, sent, answered, outcome });
    is_reply
}

fn through_gateway(bed: &Bed<'_>, text: &str, rng: &mut StdRng) -> Request<Full<Bytes>> {
    let mut request = if rng.random_bool(0.3) {
        wire::grpc("warmpod.example.Echo/Stream", text, "", DEADLINE)
    } else {
        // The delay keeps calls in flight for the faults to find.
        wire::plain(&format!("/echo?delay={}", rng.random_range(0..400)), text, DEADLINE)
    };
    let pool = PROXIED[rng.random_range(0..PROXIED.len())].name;
    for (name, value) in
        [("authorization", format!("Bearer {}", bed.stack.token)), ("warmpod-pool", pool.into())]
    {
        request.headers_mut().insert(name, value.parse().expect("it is a header's value"));
    }
    request
}
