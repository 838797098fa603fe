//! Has the agents of released pods reset them. The replica that took the release does it at once, and any other takes
//! up what that one leaves. The agent does a reset once, however often it is asked.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedReceiver;
use tracing::Instrument;
use warmpod_model::{Cause, Fact, Pod, PodKey, agent, schedule};
use warmpod_probe::Urgency;
use warmpod_runtime::metrics::Timings;
use warmpod_runtime::workers::{Job, Workers, every};
use warmpod_runtime::{span, telemetry};
use warmpod_store::{PodFact, Result};

use crate::batch::{Batcher, Work};
use crate::state::{Released, State};

/// A reset that has lasted this long may have lost its replica.
const TAKE_UP_AFTER: Duration = Duration::from_secs(2);

static DURATION: LazyLock<Timings> = LazyLock::new(|| {
    Timings::new(
        "reset_duration_seconds",
        "How long agents took over a reset",
        "result",
        &["clean", "failed"],
    )
});

pub async fn serve(state: &Arc<State>, mut released: UnboundedReceiver<Released>) {
    LazyLock::force(&DURATION);
    let workers = Workers::new(Resets::new(state));
    let at_once = async {
        while let Some((pod, trace)) = released.recv().await {
            let key = pod.key();
            workers.job.just_released.lock().insert(key.clone(), (pod, trace));
            workers.wake(key);
        }
    };
    let sweep = every(TAKE_UP_AFTER, "take up resets", || async {
        state.store.slow_resets(TAKE_UP_AFTER).await?.into_iter().for_each(|pod| workers.ensure(pod));
        Result::Ok(())
    });
    tokio::select! {
        () = at_once => {}
        never = sweep => never,
    }
}

struct Resets {
    state: Arc<State>,
    /// These need not be read again.
    just_released: Mutex<HashMap<PodKey, Released>>,
    reports: Arc<Batcher<Reports>>,
}

/// The lease after which the agent has found the pod clean, and when.
type Clean = Option<(String, Instant)>;

impl Job for Resets {
    type Key = PodKey;
    type Memory = Clean;

    /// Whatever Postgres fails to do here, the sweep brings the pod back.
    async fn step(&self, key: &PodKey, clean: &mut Clean, _: bool) -> Option<Duration> {
        let known = self.just_released.lock().remove(key);
        let (pod, trace) = match known {
            Some(released) => released,
            None => (self.state.store.pod(key).await.ok()??.0, String::new()),
        };
        let lease = pod.awaits_agent_after()?.to_owned();
        if clean.as_ref().is_none_or(|(after, _)| *after != lease) {
            let span = span!(&trace, "reset pod", pod = pod.name, pool = pod.pool);
            if let Err(cause) = ask_agent(&pod, &lease).instrument(span).await {
                return self.report(key, Fact::ResetFailed { lease, cause }, trace).await;
            }
            *clean = Some((lease.clone(), Instant::now()));
        }
        // The template's command has only just been started anew.
        if pod.probe.port != Some(agent::PORT)
            && warmpod_probe::probe_pod(&pod, Urgency::Background).await.is_err()
        {
            return clean.as_ref().map(|(_, since)| schedule::pause(&pod, since.elapsed()));
        }
        self.report(key, Fact::Reset { lease }, trace).await
    }
}

impl Resets {
    fn new(state: &Arc<State>) -> Resets {
        let reports = Batcher::new(Reports(state.clone()));
        Resets { state: state.clone(), just_released: Default::default(), reports }
    }

    async fn report(&self, pod: &PodKey, fact: Fact, trace: String) -> Option<Duration> {
        if let Err(error) = self.reports.submit(PodFact { pod: pod.clone(), fact, trace }).await {
            tracing::warn!(pod = pod.name, %error, "cannot record a reset; will try again");
        }
        None
    }
}

async fn ask_agent(pod: &Pod, lease: &str) -> std::result::Result<(), Cause> {
    let began = Instant::now();
    let outcome = warmpod_probe::reset(pod, lease).await;
    DURATION.observe(if outcome.is_ok() { "clean" } else { "failed" }, began.elapsed());
    outcome.inspect_err(|cause| telemetry::fail(&cause.message))
}

/// Resets that end together share a commit.
struct Reports(Arc<State>);

impl Work for Reports {
    type Item = PodFact;
    type Outcome = ();

    async fn run(&self, facts: &[&PodFact]) -> Result<Vec<()>> {
        self.0.apply_news(facts).await?;
        Ok(vec![(); facts.len()])
    }
}
