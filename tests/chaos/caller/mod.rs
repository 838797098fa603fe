//! A caller that retries on the other replica, and notes all that it sees.

mod batch;
mod marks;

use std::cell::Cell;
use std::error::Error as _;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use warmpod_client::v1::lease::State;
use warmpod_client::{Acquire, Client, Error, Lease, Priority, Reason};
use warmpod_tests::{http, seconds};

pub use self::batch::HeldBatch;
use crate::bed::{Bed, Identity};
use crate::pools::{HOOKED, PLAIN, Pool};
use crate::record::{At, Parting, Sighting, Tenure};

/// Taken off each expiry, for rounding, and for renewals that overtake each other.
const MARGIN: Duration = Duration::from_millis(250);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const SHORTAGES: [Reason; 3] = [Reason::PoolStarting, Reason::PoolAtMax, Reason::CallerAtMax];

pub struct Caller<'a> {
    bed: &'a Bed<'a>,
    pub identity: &'a Identity,
    pub priority: Priority,
    /// Its leases of a recycled pod have their mark as a label and an annotation too.
    pub labels: bool,
    pub replica: Cell<usize>,
    /// When it hangs up on a first try, at the earliest. It doubles with each try.
    pub deadline: Option<Duration>,
    /// Of the latest success. Hanging up on every call would only make a slow machine slower.
    latency: Cell<Duration>,
    /// How long it retries.
    pub persistence: Duration,
    pub wait: Duration,
}

/// A lease in its holder's hands. Dropping it abandons it.
pub struct Held<'a> {
    caller: &'a Caller<'a>,
    pool: Pool,
    options: Acquire,
    pub lease: Lease,
    pub tenure: Tenure,
}

impl<'a> Caller<'a> {
    /// It waits and retries for as long as the bed's patience lasts.
    pub fn patient(bed: &'a Bed<'a>) -> Caller<'a> {
        Caller {
            bed,
            identity: &bed.admin,
            priority: Priority::Normal,
            labels: false,
            replica: Cell::new(0),
            latency: Cell::default(),
            deadline: None,
            persistence: bed.patience,
            wait: seconds(5),
        }
    }

    pub fn persisting(self, persistence: Duration) -> Caller<'a> {
        Caller { persistence, ..self }
    }

    pub fn acting_as(self, identity: &'a Identity) -> Caller<'a> {
        Caller { identity, ..self }
    }

    /// Retries whatever has a retry hint.
    pub async fn call<T>(&self, request: impl AsyncFn(&Client) -> Result<T, Error>) -> Result<T, Error> {
        let (bed, began, mut deadline) = (self.bed, self.bed.now(), self.deadline.unwrap_or(Duration::MAX));
        deadline = deadline.max(self.latency.get() * 4);
        loop {
            let sent = bed.now();
            let reply =
                tokio::time::timeout(deadline, request(&self.identity.clients[self.replica.get()])).await;
            let slowest = bed.record().slowest_call.max(bed.now() - sent);
            bed.record().slowest_call = slowest;
            let error = match reply {
                Ok(Ok(reply)) => {
                    self.latency.set(bed.now() - sent);
                    return Ok(reply);
                }
                Ok(Err(error)) => error,
                Err(_) => {
                    deadline = deadline.saturating_mul(2);
                    Reason::Unreachable.because("the caller hung up")
                }
            };
            *bed.record().errors.entry(error.reason.as_str()).or_default() += 1;
            if error.reason.retry_after().is_none() || bed.now() - began >= self.persistence {
                return Err(error);
            }
            self.replica.set(1 - self.replica.get());
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// With a new key.
    fn options(&self, pool: Pool, ttl: Duration) -> Acquire {
        let key = format!("{:032x}", rand::random::<u128>());
        let options = Acquire::default().key(&key).wait(self.wait).ttl(ttl).priority(self.priority);
        match pool {
            HOOKED => options.payload(key),
            PLAIN => options.label("example.com/key", key),
            _ if pool.recycles() => marks::carried(options, self.labels),
            _ => options,
        }
    }

    pub async fn acquire(&'a self, pool: Pool, ttl: Duration) -> Option<Held<'a>> {
        let (options, asked) = (self.options(pool, ttl), self.bed.now());
        let lease = self.call(async |client| client.acquire(pool.name, options.clone()).await).await.ok()?;
        Some(self.hold(pool, options, lease, asked))
    }

    fn hold(&'a self, pool: Pool, options: Acquire, lease: Lease, asked: At) -> Held<'a> {
        let tenure = self.tenure(pool, &options, &lease, asked);
        self.bed.record().in_hand.insert(tenure.id.clone(), tenure.pod.clone());
        Held { caller: self, pool, options, tenure, lease }
    }

    /// Sends an acquire again, to the other replica. A refusal for want of pods says that the key names nothing, and
    /// gives `None`.
    async fn repeat<T>(
        &self,
        acquire: impl AsyncFn(&Client) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        self.replica.set(1 - self.replica.get());
        self.call(async |client| match acquire(client).await {
            Err(error) if SHORTAGES.contains(&error.reason) => Ok(None),
            reply => reply.map(Some),
        })
        .await
    }

    fn tenure(&self, pool: Pool, options: &Acquire, lease: &Lease, asked: At) -> Tenure {
        let pod = lease.pod.clone().unwrap_or_default();
        let (id, granted, until) = (lease.id.clone(), self.bed.now(), self.expiry(lease));
        Tenure {
            id,
            holder: self.identity.name,
            pool: pool.name,
            max_per_caller: pool.max_per_caller(),
            low_priority: self.priority == Priority::Low,
            pod: pod.name,
            node: pod.node,
            slots: if pool.recycles() { Some(1) } else { pool.slots },
            mark: pool.recycles().then(|| marks::mark_of(options)),
            asked,
            granted,
            until,
            ..Tenure::default()
        }
    }

    /// On the round's clock, and never too late. Postgres shares this machine's wall clock.
    fn expiry(&self, lease: &Lease) -> At {
        let stamp = lease.expires_at.unwrap_or_default();
        let expiry = UNIX_EPOCH + Duration::new(stamp.seconds as u64, stamp.nanos as u32);
        let now = self.bed.now();
        match expiry.duration_since(SystemTime::now()) {
            Ok(left) => now + left,
            Err(past) => now.saturating_sub(past.duration()),
        }
        .saturating_sub(MARGIN)
    }
}

impl Held<'_> {
    pub fn ip(&self) -> &str {
        self.lease.pod.as_ref().map_or("", |pod| &pod.ip)
    }

    pub fn pod_uid(&self) -> &str {
        self.lease.pod.as_ref().map_or("", |pod| &pod.uid)
    }

    fn note(&mut self, sighting: Sighting) {
        self.tenure.sightings.push((self.caller.bed.now(), sighting));
    }

    fn note_reply(&mut self, reply: &Result<Lease, Error>) {
        match reply {
            Ok(lease) if lease.state() == State::Active => {
                let pod = lease.pod.clone().unwrap_or_default().name;
                self.note(Sighting::Lease { id: lease.id.clone(), pod });
            }
            Err(error) if !matches!(error.reason, Reason::LeaseEnded | Reason::LeaseNotFound) => {}
            _ => self.note(Sighting::NoLease),
        }
    }

    /// Whether the pod itself answers. It goes round any Service, since kube-proxy lags.
    pub async fn visit(&mut self) -> bool {
        let port = self.lease.address.rsplit(':').next().unwrap_or_default();
        let address = format!("{}:{port}", self.ip());
        let sighting = visit(&address).await;
        let answered = sighting == Some(Sighting::Pod(self.tenure.pod.clone()));
        sighting.into_iter().for_each(|sighting| self.note(sighting));
        if answered
            && self.pool == HOOKED
            && let Ok(delivered) = fetch(&address, "/lease").await
            && delivered.as_bytes() != [self.lease.id.as_bytes(), b"\n", &self.options.payload].concat()
        {
            self.note(Sighting::NoPayload);
        }
        answered
    }

    pub async fn get(&mut self) -> Option<Lease> {
        let reply = self.caller.call(async |client| client.get(&self.lease.id).await).await;
        self.note_reply(&reply);
        reply.ok()
    }

    pub async fn renew(&mut self) {
        let reply = self.caller.call(async |client| client.renew(&self.lease.id, None).await).await;
        self.note_renewal(reply);
    }

    fn note_renewal(&mut self, reply: Result<Lease, Error>) {
        self.note_reply(&reply);
        // After a gap it may have ended, and come back with a backup.
        if let Some(lease) = reply.ok().filter(|_| self.caller.bed.now() < self.tenure.until) {
            self.tenure.until = self.caller.expiry(&lease);
        }
    }

    pub async fn repeat(&mut self) {
        let (caller, options) = (self.caller, self.options.clone().wait(Duration::ZERO));
        let reply = caller.repeat(async |client| client.acquire(self.pool.name, options.clone()).await).await;
        let Some(reply) = reply.transpose() else { return self.note(Sighting::NoLease) };
        self.note_reply(&reply);
        if let Some(other) = reply.ok().filter(|lease| lease.id != self.lease.id) {
            self.note_successor(&other);
        }
    }

    /// Another lease that the key has brought. An earlier try that was held up may have made it, so it counts as asked
    /// for with the first.
    fn note_successor(&self, other: &Lease) {
        let tenure = self.caller.tenure(self.pool, &self.options, other, self.tenure.asked);
        self.caller.bed.record().tenures.push(tenure);
    }

    pub async fn report(&self) -> bool {
        self.caller.call(async |client| client.report(&self.lease.id, "so a caller says").await).await.is_ok()
    }

    pub async fn release(mut self) {
        self.end(false).await;
    }

    pub async fn discard(mut self) {
        self.end(true).await;
    }

    /// From now on the lease may have ended.
    fn let_go(&mut self) {
        self.tenure.until = self.tenure.until.min(self.caller.bed.now());
    }

    async fn end(&mut self, discard: bool) {
        self.let_go();
        self.tenure.parting = if discard { Parting::Discard } else { Parting::Release };
        let id = &self.lease.id;
        let end =
            async |client: &Client| if discard { client.discard(id).await } else { client.release(id).await };
        self.tenure.released =
            self.caller.call(end).await.is_ok_and(|lease| lease.state() == State::Released);
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let mut record = self.caller.bed.record();
        record.in_hand.remove(&self.tenure.id);
        record.tenures.push(std::mem::take(&mut self.tenure));
    }
}

async fn fetch(address: &str, path: &str) -> reqwest::Result<String> {
    http().get(format!("http://{address}{path}")).timeout(seconds(5)).send().await?.text().await
}

/// `None` for a timeout and the like, which on a busy machine prove nothing.
pub async fn visit(address: &str) -> Option<Sighting> {
    match fetch(address, "/").await {
        Ok(greeting) => Some(Sighting::Pod(greeting.trim().trim_start_matches("hello from ").into())),
        Err(error) => std::iter::successors(error.source(), |&error| error.source())
            .filter_map(|error| error.downcast_ref::<std::io::Error>())
            .any(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
            .then_some(Sighting::Refused),
    }
}
