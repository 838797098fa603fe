//! One loop for each Sandbox. A step looks at the mirror first, and at the API server if there seems to be work, so
//! that a replica whose watches lag neither undoes another's writes nor shows an old state.

mod missing;
mod observe;
mod upgrade;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use warmpod_model::Cause;
use warmpod_runtime::workers::Job;

use crate::api::Fault;
use crate::metrics;
use crate::object::{Kind, Object, has_fields};
use crate::rules::notices::LeaseState;
use crate::rules::sandbox::{State, Write, is_ready, next_write, status};
use crate::rules::{BLOCKED, ephemeral, life};
use crate::world::{Source, World, now, pause_after};

/// How often a Sandbox looks at an object that is in its way.
const RECHECK: Duration = Duration::from_secs(5);
/// More than any Sandbox needs beside those for its volumes, unless somebody undoes them.
const MOST_WRITES: usize = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SandboxKey {
    pub namespace: String,
    pub name: String,
}

#[derive(Default)]
pub struct Memory {
    failures: u32,
    /// The UID and generation for which a write was refused, and when to try again. Showing the refusal wakes the loop.
    refused: Option<((String, Value), Instant)>,
}

pub struct Sandboxes(pub Arc<World>);

enum Outcome {
    /// When to look again, if no event comes.
    Settled(Option<Duration>),
    /// The status says why.
    Refused,
}

impl Job for Sandboxes {
    type Key = SandboxKey;
    type Memory = Memory;

    async fn step(&self, key: &SandboxKey, memory: &mut Memory, _: bool) -> Option<Duration> {
        let sandbox = self.0.mirror.get(Kind::Sandbox, &key.namespace, &key.name);
        let spec =
            sandbox.as_ref().map(|it| (it.uid().to_owned(), it.generation().clone())).unwrap_or_default();
        if let Some((_, until)) =
            memory.refused.as_ref().filter(|(of, until)| *of == spec && *until > Instant::now())
        {
            return Some(until.saturating_duration_since(Instant::now()));
        }
        let outcome = match sandbox {
            Some(sandbox) if sandbox.is_deleting() => return None,
            Some(sandbox) => self.reconcile(sandbox).await,
            None => self.reconcile_missing(key).await.map(Outcome::Settled),
        };
        let pause = pause_after(memory.failures + 1);
        match outcome {
            Ok(Outcome::Settled(pause)) => {
                *memory = Memory::default();
                return pause;
            }
            Ok(Outcome::Refused) => memory.refused = Some((spec, Instant::now() + pause)),
            Err(Fault::Overtaken) => {}
            Err(fault) => {
                metrics::FAILURES.inc("sandbox");
                tracing::warn!(namespace = key.namespace, sandbox = key.name, ?fault, "will try again");
            }
        }
        memory.failures += 1;
        Some(pause)
    }
}

impl Sandboxes {
    async fn reconcile(&self, sandbox: Object) -> Result<Outcome, Fault> {
        let world = &self.0;
        if self.is_given_up(&sandbox).await? {
            return Ok(Outcome::Settled(None));
        }
        let is_in_step = |state: &State| {
            next_write(state).is_none()
                && has_fields(&state.sandbox["status"], &status(state, None, &world.settings))
        };
        let mut seen = self.observe(Source::Mirror, sandbox.clone()).await?;
        if is_in_step(&seen) && !ephemeral::is_due(&sandbox) {
            seen.lease = self.lease_state(&sandbox).await;
            if is_in_step(&seen) {
                return Ok(Outcome::Settled(next_look(&seen)));
            }
        }
        let live = world.read(Source::Live, Kind::Sandbox, sandbox.namespace(), sandbox.name()).await?;
        let Some(live) = live else { return Ok(Outcome::Settled(None)) };
        let mut state = self.observe(Source::Live, live).await?;
        // Last, because a lease ends before its pod is deleted.
        state.lease = self.lease_state(&state.sandbox).await;
        self.migrate(&mut state).await?;

        let refusal = match self.write_all(&mut state).await {
            Ok(true) => None,
            Ok(false) => return Ok(Outcome::Settled(None)),
            Err(Fault::Refused(cause)) => Some(cause),
            Err(Fault::Failed(error)) if !is_ready(&state) => {
                metrics::FAILURES.inc("sandbox");
                Some(Cause::new(BLOCKED, error))
            }
            Err(fault) => return Err(fault),
        };
        let outcome = if refusal.is_some() { Outcome::Refused } else { Outcome::Settled(next_look(&state)) };
        world.api.set_status(Kind::Sandbox, &state.sandbox, status(&state, refusal, &world.settings)).await?;
        Ok(outcome)
    }

    /// Returns whether the Sandbox is still there.
    async fn write_all(&self, state: &mut State) -> Result<bool, Fault> {
        let api = &self.0.api;
        for _ in 0..MOST_WRITES + 2 * state.volume_templates().count() {
            match next_write(state) {
                None => return Ok(true),
                Some(Write::Create(kind, object)) => state.put(kind, api.create(kind, &object).await?),
                Some(Write::Patch(kind, object, patch)) => {
                    state.put(kind, api.patch(kind, &object, patch).await?)
                }
                Some(Write::Delete(Kind::Pod, pod)) => {
                    // The Sandbox may have been resumed since it was read, and this be its new pod.
                    let live = api.get(Kind::Sandbox, pod.namespace(), state.sandbox.name()).await?;
                    live.filter(|live| live.version() == state.sandbox.version()).ok_or(Fault::Overtaken)?;
                    self.0.delete_pod(&pod).await?;
                    state.pod = api.get(Kind::Pod, pod.namespace(), pod.name()).await?;
                }
                Some(Write::Delete(kind, object)) => {
                    api.delete(kind, &object).await?;
                    if kind == Kind::Sandbox {
                        return Ok(false);
                    }
                    state.service = None;
                }
            }
        }
        Err(Fault::Failed("something keeps changing the Sandbox's pod, Service or volumes".into()))
    }

    /// Whether the Sandbox's claim is gone or done with it, and if so sees to its deletion. A claim that is being deleted
    /// may yet orphan it.
    async fn is_given_up(&self, sandbox: &Object) -> Result<bool, Fault> {
        let Some((name, uid)) = sandbox.owner(Kind::Claim) else { return Ok(false) };
        let (world, namespace) = (&self.0, sandbox.namespace());
        for source in [Source::Mirror, Source::Live] {
            let claim = world.get(source, Kind::Claim, namespace, name).await?;
            match claim.filter(|claim| claim.uid() == uid) {
                Some(claim) if life::goes_in_foreground(&claim) => return Ok(true),
                Some(claim) if !life::is_done_with(&claim, sandbox) => return Ok(false),
                _ => {}
            }
        }
        world.api.delete(Kind::Sandbox, sandbox).await.map(|()| true)
    }
}

fn next_look(state: &State) -> Option<Duration> {
    // It may have come since the state was read.
    let expiry = state.shutdown_time().filter(|_| !state.is_expired()).map(|time| time.since(now()));
    let is_waiting = state.obstacle().is_some()
        || state.lease == LeaseState::Unknown
        || state.pod.as_ref().is_some_and(|pod| !pod.is_controlled_by(&state.sandbox));
    expiry.into_iter().chain(is_waiting.then_some(RECHECK)).min()
}
