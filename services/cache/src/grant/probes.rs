//! One call's probes of the pods that it has claimed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tracing::{Instrument, Span};
use warmpod_model::acquire::Outcome;
use warmpod_model::{Cause, Fact};
use warmpod_runtime::telemetry;
use warmpod_store::PodFact;

use super::claims::Claim;
use super::context::Context;
use crate::state::State;

/// Of one batch. With more, each would wait so long for the CPU that a sound pod could miss its timeout.
const AT_ONCE: usize = 128;

#[derive(Default)]
pub struct Probes {
    /// Each yields its pod's node, and its claim if the pod answered.
    running: FuturesUnordered<JoinHandle<(String, Option<Claim>)>>,
    /// How many of them each node has.
    nodes: HashMap<String, usize>,
    /// Each lot that a batch has started has its own, so that a hedge does not wait behind the probes that hang.
    turns: Vec<Arc<Semaphore>>,
    /// How often they were found slow.
    delays: u32,
    pub answered: Vec<Claim>,
}

impl Probes {
    pub fn start(&mut self, claims: Vec<Claim>, is_batch: bool, context: &Context) {
        let turns = is_batch.then(|| Arc::new(Semaphore::new(AT_ONCE)));
        self.turns.extend(turns.clone());
        claims.into_iter().for_each(|claim| self.start_one(claim, turns.clone(), context));
    }

    /// A probe runs to its end even when the caller has been served by another pod, so that a dead one is reported.
    fn start_one(&mut self, mut claim: Claim, turns: Option<Arc<Semaphore>>, context: &Context) {
        let node = claim.candidate.pod.node().unwrap_or_default().to_owned();
        *self.nodes.entry(node.clone()).or_default() += 1;
        // A span for each of a thousand probes would bury its trace.
        let span = if turns.is_some() {
            Span::none()
        } else {
            tracing::info_span!("grant probe", pod = claim.candidate.pod.name)
        };
        let (state, times) = (context.state.clone(), context.probe_times.clone());
        let probe = async move {
            let _turn = match &turns {
                Some(turns) => Some(turns.acquire().await.ok()?),
                None => None,
            };
            let (pod, began) = (&claim.candidate.pod, Instant::now());
            match warmpod_probe::probe_pod(pod, warmpod_probe::Urgency::CallerWaits).await {
                Ok(answer) => {
                    // The times serve every pool, and a probe that dials nothing says nothing of its node.
                    if pod.probe.dials() {
                        times.note_answer(pod.node().unwrap_or_default(), began.elapsed());
                    }
                    claim.confirmed = answer.named;
                    Some(claim)
                }
                Err(silence) => {
                    telemetry::fail(&silence.message);
                    pass_over(claim, state, silence.message);
                    None
                }
            }
        };
        self.running.push(tokio::spawn(async { (node, probe.await) }.instrument(span)));
    }

    /// The patience doubles each time that it runs out, so that a pool of slow pods is not all claimed by one call.
    pub async fn next(&mut self, patience: Duration) -> Outcome {
        let patience = patience * (1 << self.delays.min(5));
        let Ok(ended) = tokio::time::timeout(patience, self.running.next()).await else {
            self.delays += 1;
            return Outcome::Slow;
        };
        let (node, claim) = ended.expect("a probe is awaited only while one runs").unwrap_or_default();
        self.nodes.entry(node).and_modify(|count| *count -= 1);
        let outcome = if claim.is_some() { Outcome::Answered } else { Outcome::Silent };
        self.answered.extend(claim);
        outcome
    }

    pub fn claims(&self) -> usize {
        self.running.len() + self.answered.len()
    }

    pub fn waits_for(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|count| *count > 0)
    }

    /// None while some probes may not have begun, as their nodes are not to blame.
    pub fn slow_nodes(&self) -> impl Iterator<Item = &String> {
        self.nodes.keys().filter(|node| self.running.len() <= AT_ONCE && self.waits_for(node))
    }
}

impl Drop for Probes {
    /// Those that have not begun never will.
    fn drop(&mut self) {
        self.turns.iter().for_each(|turns| turns.close());
    }
}

/// Makes the pod a suspect. The caller goes on to the next pod meanwhile.
pub fn pass_over(claim: Claim, state: Arc<State>, why: String) {
    claim.bar();
    let pod = &claim.candidate.pod;
    let fact = Fact::Silent { incarnation: pod.incarnation(), cause: Cause::new("GrantProbeFailed", why) };
    let silence = PodFact { pod: pod.key(), fact, trace: telemetry::current() };
    tokio::spawn(async move {
        if let Err(error) = Box::pin(state.apply(&[silence])).await {
            tracing::warn!(%error, "cannot record a failed grant probe");
        }
        drop(claim);
    });
}
