//! Users of agent-sandbox. They see only what its SDKs do: the claim, and the Sandbox and the pod that it names.

use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use tokio::time::sleep;
use warmpod_tests::pools::condition;
use warmpod_tests::seconds;

use super::SANDBOX_POOL;
use crate::bed::{Bed, text};
use crate::record::{Claim, Look, Standing};

/// How long each user keeps a claim, on average. `None` deletes it within moments, Ready or not.
const HOLDS: [Option<Duration>; 3] = [Some(seconds(10)), Some(seconds(60)), None];
/// The pause of the one who does that. Each claim costs a pod, and starting pods is most of a round's load.
const HASTY_PAUSE: Duration = seconds(15);
const LOOK_EVERY: Duration = seconds(1);
/// The reasons on which the SDKs stop waiting.
const FATAL: [&str; 10] = [
    "TemplateNotFound",
    "WarmPoolNotFound",
    "InvalidMetadata",
    "EnvVarsInjectionRejected",
    "VolumeClaimTemplatesError",
    "ClaimExpired",
    "SandboxExpired",
    "InvalidConfiguration",
    "PodFailed",
    "PodSucceeded",
];

/// Runs until `stop` is set and every claim has been deleted.
pub async fn run(bed: &Bed<'_>, seed: u64, stop: &Cell<bool>) {
    let mut rng = StdRng::seed_from_u64(seed);
    join_all(HOLDS.map(|hold| live(bed, hold, StdRng::from_rng(&mut rng), stop))).await;
}

async fn live(bed: &Bed<'_>, hold: Option<Duration>, mut rng: StdRng, stop: &Cell<bool>) {
    while !stop.get() {
        let claim = User::create(bed, hold.is_some()).await;
        if let Some(hold) = hold {
            claim.await_settled(stop).await;
            let done = bed.now() + hold.mul_f64(rng.random_range(0.5..1.5));
            while bed.now() < done && !stop.get() && claim.look().await != Standing::Failed {
                sleep(LOOK_EVERY).await;
            }
            claim.await_settled(stop).await;
        } else {
            sleep(Duration::from_millis(rng.random_range(0..300))).await;
            claim.look().await;
        }
        claim.delete().await;
        let rested = bed.now() + if hold.is_some() { LOOK_EVERY } else { HASTY_PAUSE };
        while bed.now() < rested && !stop.get() {
            sleep(LOOK_EVERY).await;
        }
    }
}

/// Of one claim.
struct User<'a> {
    bed: &'a Bed<'a>,
    /// The claim's place in the record.
    number: usize,
    path: String,
}

impl<'a> User<'a> {
    async fn create(bed: &'a Bed<'a>, awaited: bool) -> User<'a> {
        let number = bed.record().claims.len();
        let (name, created) = (format!("claim-{number}"), bed.now());
        bed.record().claims.push(Claim { name: name.clone(), awaited, created, ..Claim::default() });
        let object = json!({
            "apiVersion": "extensions.agents.x-k8s.io/v1beta1", "kind": "SandboxClaim",
            "metadata": {"name": name}, "spec": {"warmPoolRef": {"name": SANDBOX_POOL}},
        });
        bed.stack.kubernetes.insist("POST", &bed.stack.agents("sandboxclaims"), object).await;
        User { bed, number, path: bed.stack.agents(&format!("sandboxclaims/{name}")) }
    }

    /// Until the claim is Ready or has failed. Its time to do either begins when the faults stop.
    async fn await_settled(&self, stop: &Cell<bool>) {
        while !stop.get() {
            if self.look().await != Standing::Waiting {
                return;
            }
            sleep(LOOK_EVERY / 2).await;
        }
        self.bed.comes_true(async || self.look().await != Standing::Waiting).await;
    }

    async fn look(&self) -> Standing {
        let stack = self.bed.stack;
        let get = async |path: &str| {
            let object = stack.kubernetes.insist("GET", path, Value::Null).await;
            object.filter(|object| object["metadata"]["deletionTimestamp"].is_null())
        };
        let claim = get(&self.path).await;
        let status = claim.as_ref().map_or(&Value::Null, |claim| &claim["status"]);
        let ready = condition(status, "Ready");
        let (sandbox, reason) =
            (text(&status["sandbox"]["name"]).to_owned(), text(&ready["reason"]).to_owned());
        let standing = match text(&ready["status"]) {
            "True" => Standing::Ready,
            _ if claim.is_none() || FATAL.contains(&reason.as_str()) => Standing::Failed,
            _ => Standing::Waiting,
        };
        let (mut has_sandbox, mut pod_uid) = (false, None);
        if !sandbox.is_empty() {
            has_sandbox = get(&stack.agents(&format!("sandboxes/{sandbox}"))).await.is_some();
            pod_uid =
                get(&format!("pods/{sandbox}")).await.map(|pod| text(&pod["metadata"]["uid"]).to_owned());
        }
        let why = format!("{reason}: {}", text(&ready["message"]));
        let look = Look { at: self.bed.now(), standing, why, sandbox, has_sandbox, pod_uid };
        self.bed.record().claims[self.number].looks.push(look);
        standing
    }

    async fn delete(self) {
        self.bed.record().claims[self.number].deleted = true;
        self.bed.stack.kubernetes.insist("DELETE", &self.path, Value::Null).await;
    }
}
