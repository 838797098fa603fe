//! One lease, the news of it, and its connections.

use std::convert::Infallible;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use warmpod_client::v1::lease::{Notice, State};
use warmpod_client::{Client, Ending, Lease, Reason};
use warmpod_model::agent::DIALS_AT_ONCE;

use crate::connection::{Connection, Kind};
use crate::rules::Standing;
use crate::usage::Usage;
use crate::way::{Way, ended};
use crate::{Error, Settings};

const MOST_SPARES: usize = 64;
/// Between looks at a lease that cannot be watched.
const POLL: Duration = Duration::from_secs(1);
/// How long a broken call waits to hear whether its lease has ended.
const NEWS_LAG: Duration = Duration::from_secs(1);

pub struct Tenancy {
    /// As it was first seen.
    pub lease: Lease,
    /// The proxy holds it, and so decides when it ends.
    pub own: bool,
    pub settings: Settings,
    pub standing: watch::Sender<Standing>,
    /// What to report of its pod.
    pub complaint: watch::Sender<Option<String>>,
    pub given_back: Notify,
    /// Only of a lease that is not the proxy's own.
    pub usage: Usage,
    pub dials: Semaphore,
    spares: Mutex<Vec<Connection>>,
}

pub fn ttl(lease: &Lease) -> Duration {
    lease.ttl.and_then(|ttl| ttl.try_into().ok()).unwrap_or(POLL)
}

fn expired() -> Error {
    Reason::Forbidden.because("the right to make this call has expired").into()
}

impl Tenancy {
    pub fn new(lease: Lease, own: bool, settings: Settings) -> Tenancy {
        let tenancy = Tenancy {
            standing: watch::Sender::new(Standing::new(Instant::now(), ttl(&lease))),
            lease,
            own,
            settings,
            complaint: watch::Sender::new(None),
            given_back: Notify::new(),
            usage: Usage::default(),
            dials: Semaphore::new(DIALS_AT_ONCE),
            spares: Mutex::default(),
        };
        tenancy.hear(&tenancy.lease);
        tenancy
    }

    pub fn standing(&self) -> Standing {
        *self.standing.borrow()
    }

    pub fn pod(&self) -> &str {
        self.lease.pod.as_ref().map_or("", |pod| &pod.name)
    }

    pub fn pod_uid(&self) -> &str {
        self.lease.pod.as_ref().map_or("", |pod| &pod.uid)
    }

    pub fn change(&self, edit: impl FnOnce(&mut Standing)) {
        self.standing.send_modify(edit);
        let standing = self.standing();
        self.spares.lock().retain(|spare| standing.trusts_connection(spare.opened));
    }

    fn hear(&self, news: &Lease) {
        let (now, has) = (Instant::now(), |notice: Notice| news.notices().any(|other| other == notice));
        self.change(|standing| {
            standing.ended |= news.state() != State::Active;
            standing.spent |= news.address != self.lease.address || (self.own && has(Notice::Draining));
            (standing.wanted, standing.silent) = (has(Notice::Wanted), has(Notice::Silent));
            (standing.ttl, standing.ending) = (ttl(news), Ending::of(news));
            if standing.silent {
                standing.doubted = Some(now);
            }
            if !self.own {
                standing.sure_until = now + ttl(news);
            }
        });
    }

    /// Keeps the standing up to date, and calls `heard` after each change.
    pub async fn follow(&self, client: &Client, watches: &Semaphore, heard: impl Fn()) -> Infallible {
        loop {
            if let Ok(_place) = watches.try_acquire()
                && let Ok(mut updates) = client.watch(&self.lease.id).await
            {
                while let Some(Ok(news)) = updates.next().await {
                    self.hear(&news);
                    heard();
                }
            }
            if self.standing().ended {
                return std::future::pending().await;
            }
            match client.get(&self.lease.id).await {
                Ok(news) => self.hear(&news),
                Err(error) if error.reason == Reason::LeaseNotFound => self.change(|it| it.ended = true),
                // The standing lapses by itself.
                Err(_) => {}
            }
            heard();
            sleep(POLL).await;
        }
    }

    pub async fn until(&self, test: impl FnMut(&Standing) -> bool) {
        // It fails only without a sender, and this has one.
        let _ = self.standing.subscribe().wait_for(test).await;
    }

    /// Waits until the pod has been a suspect, or lost, for a whole `span` from now on.
    pub async fn silent_for(&self, span: Duration) {
        loop {
            self.until(|it| it.silent || it.ended).await;
            if timeout(span, self.until(|it| !it.silent && !it.ended)).await.is_err() {
                return;
            }
        }
    }

    /// Waits until a response that makes no more progress should be broken off, and says why.
    pub async fn given_up(&self) -> Error {
        let limit = self.settings.silent_timeout;
        tokio::select! {
            () = self.silent_for(limit) => {
                Error::PodFailed(format!("pod {} has not answered for {limit:?}", self.pod()))
            }
            error = self.revoked(None) => error,
        }
    }

    /// Why a caller has lost its right to the pod, if it has. That right ends with the lease, or at `until`.
    pub fn revocation(&self, until: Option<Instant>) -> Option<Error> {
        if !self.own && self.standing().ended {
            return Some(self.end());
        }
        until.filter(|until| *until <= Instant::now()).map(|_| expired())
    }

    /// Waits until it has.
    pub async fn revoked(&self, until: Option<Instant>) -> Error {
        let ended = self.until(|it| it.ended && !self.own).map(|()| self.end());
        match until {
            Some(until) => timeout_at(until, ended).await.unwrap_or_else(|_| expired()),
            None => ended.await,
        }
    }

    /// For a lease of an agent pool.
    pub fn check_agent_token(&self) -> Result<(), Error> {
        if self.lease.agent_token.is_empty() {
            // So that the lease is looked up afresh, and the right takes effect once it is given.
            self.change(|it| it.spent = true);
            let message =
                format!("the proxy lacks the verb `connect` on the leases of pool {}", self.lease.pool);
            return Err(Reason::Internal.because(message).into());
        }
        Ok(())
    }

    pub fn end(&self) -> Error {
        ended(&self.lease)
    }

    /// For when the pod's agent has said so, ahead of the news.
    pub fn note_end(&self) -> Error {
        self.change(|it| it.ended = true);
        self.end()
    }

    /// The reset of a recycled pod cuts its connections, often before the news of the lease's end has come.
    pub async fn explain_break(&self, error: Error) -> Error {
        if !self.lease.recycled {
            return error;
        }
        timeout(NEWS_LAG, self.revoked(None)).await.unwrap_or(error)
    }

    pub fn take_spare(&self, way: Way, kind: Kind, now: Instant) -> Option<Connection> {
        let mut spares = self.spares.lock();
        spares.retain(|spare| spare.is_fresh(now));
        let place = spares.iter().rposition(|spare| spare.kind == kind && spare.way() == way)?;
        Some(spares.remove(place))
    }

    pub fn keep_spare(&self, mut connection: Connection) {
        connection.used = Instant::now();
        let mut spares = self.spares.lock();
        if spares.len() < MOST_SPARES && self.standing().trusts_connection(connection.opened) {
            spares.push(connection);
        }
    }
}
