//! One acquire call: the loop that carries out the steps of the model's `Acquire`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use warmpod_api::{Error, Reason};
use warmpod_model::acquire::{Acquire, Found, Freshness, Outcome, Outlook, Refusal, Start, Step};
use warmpod_model::ranking::NodeTrust;
use warmpod_model::request::{Request, Size};
use warmpod_model::{Lease, LeaseState, Pool, PoolSpec, arrival};

use super::commit::Commit;
use super::context::Context;
use super::hooks::{Prepared, Reservation, Shortfall};
use super::pool_cache::PoolCache;
use super::probes::Probes;
use super::readings::{Needs, Reading};
use super::refusal;
use super::waiters::Place;
use crate::arrivals::Attempt;
use crate::errors::store_error;
use crate::signals::Listener;

const RECENT: Duration = Duration::from_secs(1);

pub struct Acquired {
    pub leases: Vec<Lease>,
    pub start: Start,
}

/// What the steps of a call leave for later ones.
pub struct Call<'a> {
    context: &'a Context,
    cache: &'a PoolCache,
    request: Arc<Request>,
    began: Instant,
    reading: Option<Arc<Reading>>,
    /// No reading from before this will do, whatever the step asks for.
    not_before: Instant,
    probes: Probes,
    /// Its place in the queue, and its wake-up there.
    place: Option<Place<'a>>,
    restocked: Option<Listener<'a>>,
    reserved: Vec<Reservation>,
    prepared: Option<Prepared>,
    /// It may quote the payload, so it goes into the refusal and nowhere else.
    last_hook_failure: String,
    is_counted: bool,
    /// For the reply.
    leases: Vec<Lease>,
}

impl<'a> Call<'a> {
    pub fn new(context: &'a Context, cache: &'a PoolCache, request: Request) -> Call<'a> {
        let began = Instant::now();
        Call {
            context,
            cache,
            request: Arc::new(request),
            began,
            reading: None,
            not_before: began.checked_sub(RECENT).unwrap_or(began),
            probes: Probes::default(),
            place: None,
            restocked: None,
            reserved: Vec::new(),
            prepared: None,
            last_hook_failure: String::new(),
            is_counted: false,
            leases: Vec::new(),
        }
    }

    /// The steps that an ordinary grant does not take are boxed, which keeps this future small.
    pub async fn run(mut self) -> Result<Acquired, Error> {
        let (mut acquire, mut step) = Acquire::begin(&self.request);
        loop {
            if let Some(found_pods) = arrival::found_pods(&step) {
                self.count(found_pods);
            }
            let outcome = match step {
                Step::Read(freshness) => self.read(freshness, &acquire).await?,
                Step::Probe(size) => self.probe(size),
                Step::AwaitProbe => self.await_probe().await,
                Step::Commit => self.commit(&acquire).await?,
                Step::CallHooks => Box::pin(self.call_hooks()).await?,
                Step::Abandon => self.abandon(),
                Step::LookUp => Box::pin(self.look_up()).await?,
                Step::Join => Box::pin(self.join(&acquire)).await?,
                Step::AwaitStock(longest) => Box::pin(self.await_stock(longest)).await?,
                Step::Pause(span) => Box::pin(pause(span)).await,
                Step::Reply(start) => return Ok(Acquired { leases: self.leases, start }),
                Step::Refuse(refusal) => return Err(Box::pin(self.explain(refusal)).await),
            };
            step = acquire.next(outcome, self.began.elapsed());
            if !acquire.has_claims() && self.probes.claims() > 0 {
                self.probes = Probes::default();
            }
        }
    }

    fn count(&mut self, found_pods: bool) {
        let is_first = !std::mem::replace(&mut self.is_counted, true);
        let found = if found_pods { self.leases.len() + self.reserved.len() } else { 0 };
        let (pool, spec) = admitted(self.reading());
        let attempt = Attempt { request: &self.request, pool, spec, began: self.began, found, is_first };
        if let Some(arrival) = self.context.state.arrivals.note(attempt) {
            self.context.state.calls.note_arrival(pool, arrival);
        }
    }

    fn reading(&self) -> &Arc<Reading> {
        self.reading.as_ref().expect("the first step is a reading")
    }

    async fn read(&mut self, freshness: Freshness, acquire: &Acquire) -> Result<Outcome, Error> {
        if let Freshness::Since(at) = freshness {
            self.not_before = self.not_before.max(self.began + at);
        }
        let (Context { state, probe_times, max_staleness, .. }, request) = (self.context, &*self.request);
        let beyond = self.reading.as_deref().filter(|_| freshness == Freshness::Longer);
        let needs = Needs { not_before: self.not_before, slots: acquire.wanted().count, beyond };
        let read = |limit| async move {
            state.grants.stock(&request.namespace, &request.pool, &probe_times.slow_nodes(), limit).await
        };
        let reading = self.cache.readings.get(needs, &self.cache.claims, read).await.map_err(store_error)?;
        let (stock, admitted) = (&reading.stock, reading.stock.admit(request, *max_staleness));
        let queued = self.place.as_ref().and_then(|place| reading.shares.get(&place.ticket)).copied();
        let newcomer =
            |spec| stock.share_of_newcomer(request, spec, acquire.wanted(), acquire.progress().resumed);
        let outlook = Outlook {
            is_limited: admitted.as_ref().is_ok_and(|(_, spec)| spec.max_per_caller.is_some()),
            share: admitted.map(|(_, spec)| queued.unwrap_or_else(|| newcomer(spec))),
            is_fresh: reading.asked_at >= self.began,
            is_partial: stock.is_partial,
            is_queued: queued.is_some(),
            others_probe: self.cache.claims.open() > self.probes.claims(),
        };
        self.reading = Some(reading);
        Ok(Outcome::Read(outlook))
    }

    fn probe(&mut self, size: Size) -> Outcome {
        let (reading, slow) = (self.reading(), self.context.probe_times.slow_nodes());
        let trust = |node: &str| match node {
            _ if self.probes.waits_for(node) => NodeTrust::Stalling,
            _ if slow.iter().chain(&reading.stock.doubted_nodes).any(|it| it == node) => NodeTrust::Doubted,
            _ => NodeTrust::Sound,
        };
        let claims = self.cache.claims.take(size, &self.request, admitted(reading).1, &trust, reading.now());
        let started = claims.len();
        self.probes.start(claims, self.request.batch, self.context);
        Outcome::Probing(started)
    }

    async fn await_probe(&mut self) -> Outcome {
        let times = &self.context.probe_times;
        let patience = times.patience(self.cache.claims.open());
        let outcome = self.probes.next(patience).await;
        if outcome == Outcome::Slow {
            self.probes.slow_nodes().for_each(|node| times.mark_slow(node));
            // A new reading puts the other nodes' pods first.
            if !self.cache.claims.has_pod_beyond(&times.slow_nodes()) {
                self.not_before = self.not_before.max(Instant::now() - patience / 2);
            }
        }
        outcome
    }

    async fn commit(&mut self, acquire: &Acquire) -> Result<Outcome, Error> {
        let reading = &self.reading().clone();
        let (pool, spec) = admitted(reading);
        let (ticket, progress) = (self.place.as_ref().map(|place| place.ticket), acquire.progress());
        let (context, cache, request) = (self.context, self.cache, &self.request);
        let commit = Commit { context, cache, request, reading, pool, spec, ticket, progress };
        let granted = match commit.run(&mut self.probes.answered).await? {
            Ok(granted) => granted,
            Err(lost) => return Ok(lost),
        };
        self.place.iter_mut().for_each(|place| place.served = true);
        if granted[0].0.state == LeaseState::Reserved {
            self.reserved = granted;
            return Ok(Outcome::Reserved);
        }
        self.leases = granted.into_iter().map(|(lease, _)| lease).collect();
        Ok(Outcome::Granted)
    }

    async fn call_hooks(&mut self) -> Result<Outcome, Error> {
        let (began, max_duration) = (Instant::now(), admitted(self.reading()).1.max_duration);
        let prepared = self.prepared.take().unwrap_or_else(|| Prepared::none(self.context.state.clone()));
        match prepared.add(std::mem::take(&mut self.reserved), self.request.clone(), max_duration).await? {
            Ok(leases) => {
                self.leases = leases;
                Ok(Outcome::Granted)
            }
            Err(Shortfall { prepared, failed, message }) => {
                self.last_hook_failure = message;
                let prepared = self.prepared.insert(prepared).count();
                Ok(Outcome::HooksFailed { pods: failed, prepared, took: began.elapsed() })
            }
        }
    }

    fn abandon(&mut self) -> Outcome {
        // Its row in the queue asks for too few pods now.
        (self.prepared, self.place) = (None, None);
        Outcome::Done
    }

    async fn look_up(&mut self) -> Result<Outcome, Error> {
        let (reading, store) = (self.reading().clone(), &self.context.state.store);
        let Some(pool) = &reading.stock.pool else {
            return Ok(Outcome::LookedUp(Found::Nothing { room: usize::MAX }));
        };
        let _turn = self.context.waiters.turn().await;
        // Counted first, so that a lease which has the key is never counted and yet not found.
        let room = match pool.spec.as_ref().filter(|spec| spec.max_per_caller.is_some()) {
            Some(spec) => store.usage(pool, &self.request.holder).await.map_err(store_error)?.room(spec),
            None => usize::MAX,
        };
        self.leases = store.leases_by_key(&pool.uid, &self.request).await.map_err(store_error)?;
        Ok(Outcome::LookedUp(match &self.leases[..] {
            [] => Found::Nothing { room },
            leases if leases.iter().any(|lease| lease.state == LeaseState::Reserved) => Found::Reservation,
            _ => Found::Leases,
        }))
    }

    async fn join(&mut self, acquire: &Acquire) -> Result<Outcome, Error> {
        let (context, pool_uid) = (self.context, admitted(self.reading()).0.uid.clone());
        // What changed before the call began to listen shows in the next reading.
        self.restocked = Some(context.state.restocked.listen(&pool_uid));
        context.waiters.join(&mut self.place, &self.request, &pool_uid, acquire.progress()).await?;
        Ok(Outcome::Done)
    }

    async fn await_stock(&mut self, longest: Duration) -> Result<Outcome, Error> {
        let restocked = async {
            match &mut self.restocked {
                Some(listener) => listener.raised().await,
                None => std::future::pending().await,
            }
        };
        let at = tokio::select! {
            raised_at = restocked => raised_at,
            // So calls that poll at about the same time share a reading.
            () = tokio::time::sleep(longest) => Instant::now() - longest / 2,
            () = self.context.closing.cancelled() => return Err(Reason::ShuttingDown.because("this replica is stopping; try again")),
        };
        Ok(Outcome::Woke(at.saturating_duration_since(self.began)))
    }

    async fn explain(&self, why: Refusal) -> Error {
        let (request, reading) = (&*self.request, self.reading());
        match why {
            Refusal::Denied(denial) => refusal::denied(request, denial),
            Refusal::OverLimit => self.after_hook(refusal::over_limit(request, admitted(reading).1)),
            Refusal::Shortage => {
                let (pool, spec) = admitted(reading);
                self.after_hook(
                    self.cache.explanation.of(request, pool, spec, &self.context.state.store).await,
                )
            }
            Refusal::HookFailed(pods) => Reason::HookFailed.because(format!(
                "the onLease hook failed on {pods} pods of pool {}; the last: {}",
                request.pool, self.last_hook_failure
            )),
            Refusal::StillPreparing => {
                Reason::PoolStarting.because("an earlier call with this key is still preparing its pod")
            }
        }
    }

    /// A small pool runs out of pods before the hook has failed often enough to be the reason.
    fn after_hook(&self, mut error: Error) -> Error {
        if !self.last_hook_failure.is_empty() {
            error.message += &format!("; before that, the onLease hook failed: {}", self.last_hook_failure);
        }
        error
    }
}

/// For the steps that follow only a reading which admits the call.
fn admitted(reading: &Reading) -> (&Pool, &PoolSpec) {
    let pool = reading.stock.pool.as_ref().expect("the reading admits the call");
    (pool, pool.spec.as_ref().expect("the reading admits the call"))
}

async fn pause(span: Duration) -> Outcome {
    tokio::time::sleep(span).await;
    Outcome::Done
}
