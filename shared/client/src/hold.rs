//! Keeping a lease alive.

use std::convert::Infallible;
use std::time::{Duration, Instant, SystemTime};

use futures::StreamExt;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{timeout, timeout_at};
use warmpod_api::v1::lease::State;

use crate::ending::{Ending, with_warning};
use crate::expiry::{Expiry, is_refusal, ttl};
use crate::retry::Timing;
use crate::{Client, Error, Lease, Reason};

const AFTER_FAILURE: Duration = Duration::from_millis(500);

type News = watch::Sender<Result<Lease, Error>>;

/// Renews and watches a lease in the background. Dropping it leaves the lease to expire.
pub struct Hold {
    client: Client,
    id: String,
    news: watch::Receiver<Result<Lease, Error>>,
    tasks: JoinSet<()>,
}

impl Client {
    pub fn hold(&self, lease: Lease) -> Hold {
        let (sender, news) = watch::channel(Ok(lease.clone()));
        let mut tasks = JoinSet::new();
        tasks.spawn(keep(self.clone(), lease.clone(), sender));
        Hold { client: self.clone(), id: lease.id, news, tasks }
    }
}

impl Hold {
    /// Waits until the lease's state, notices or address change. After the lease has ended, it never returns.
    /// An error is a failed renewal, which will be tried again unless the lease is not found.
    /// A lease whose renewals are refused until it expires comes as lost, with the reason `RenewalRefused`.
    /// One that nears its `max_expires_at` comes with [`Ending::NOTICE`] in its `notice_messages`.
    pub async fn changed(&mut self) -> Result<Lease, Error> {
        if self.news.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
        self.news.borrow_and_update().clone()
    }

    /// Whether a renewal failed through the holder's token or rights, and not through an outage. A token file that
    /// cannot be read counts too.
    pub fn is_refusal(error: &Error) -> bool {
        is_refusal(error)
    }

    pub async fn release(mut self) -> Result<Lease, Error> {
        self.tasks.abort_all();
        self.client.release(&self.id).await
    }
}

/// Returns whether the lease is over.
fn tell(news: &News, update: Result<Lease, Error>) -> bool {
    let update = update.map(|lease| with_warning(lease, SystemTime::now()));
    let is_over = |known: &Result<Lease, Error>| match known {
        Ok(lease) => lease.state() != State::Active,
        Err(error) => error.reason == Reason::LeaseNotFound,
    };
    news.send_if_modified(|known| {
        let same = match (&*known, &update) {
            (Ok(old), Ok(new)) => {
                (old.state, &old.notice_messages, &old.address)
                    == (new.state, &new.notice_messages, &new.address)
            }
            (Err(old), Err(new)) => old.reason == new.reason,
            _ => false,
        };
        let is_news = !same && !is_over(known);
        if is_news {
            *known = update;
        }
        is_news
    });
    is_over(&news.borrow())
}

/// Returns once the lease is over.
async fn keep(client: Client, lease: Lease, news: News) {
    let expiry = watch::Sender::new(Expiry::new(lease.clone(), Instant::now()));
    let watched_ttl = watch::Sender::new(ttl(&lease));
    tokio::select! {
        () = renew(&client, lease.clone(), &expiry, watched_ttl.subscribe(), &news) => {}
        () = follow(&client, &lease.id, &expiry, &watched_ttl, &news) => {}
        never = warn(expiry.subscribe(), &news) => match never {},
        lost = lapse(expiry.subscribe()) => {
            tell(&news, Ok(lost));
        }
    }
}

async fn renew(
    client: &Client,
    mut lease: Lease,
    expiry: &watch::Sender<Expiry>,
    mut watched_ttl: watch::Receiver<Duration>,
    news: &News,
) {
    // A lease that a key returned may be about to expire.
    let mut pause = if lease.created { ttl(&lease) / 3 } else { Duration::ZERO };
    loop {
        let mut due = Instant::now() + pause;
        // Somebody else may shorten the ttl, also while a renewal's reply is on its way.
        while let Ok(Ok(())) = timeout_at(due.into(), watched_ttl.changed()).await {
            due = due.min(Instant::now() + *watched_ttl.borrow_and_update() / 3);
        }
        let sent = Instant::now();
        let timing = Timing::of_renewal(ttl(&lease).min(*watched_ttl.borrow()));
        let update = match client.renew_with(timing, &lease.id, None).await {
            Err(error) if error.reason == Reason::LeaseEnded => client.get(&lease.id).await,
            other => other,
        };
        expiry.send_modify(|expiry| match &update {
            Ok(lease) => expiry.renewed(lease, Instant::now()),
            Err(error) => expiry.failed(error, sent, Instant::now()),
        });
        lease = update.clone().unwrap_or(lease);
        pause = if update.is_ok() { ttl(&lease) / 3 } else { AFTER_FAILURE.min(ttl(&lease) / 15) };
        if tell(news, update) {
            return;
        }
    }
}

/// Only brings news sooner: the renewals bring it too, and report the errors.
async fn follow(
    client: &Client,
    id: &str,
    expiry: &watch::Sender<Expiry>,
    watched_ttl: &watch::Sender<Duration>,
    news: &News,
) {
    loop {
        if let Ok(mut updates) = client.watch(id).await {
            while let Some(Ok(lease)) = updates.next().await {
                expiry.send_modify(|expiry| expiry.saw(&lease));
                watched_ttl.send_replace(ttl(&lease));
                if tell(news, Ok(lease)) {
                    return;
                }
            }
        }
        tokio::time::sleep(AFTER_FAILURE).await;
    }
}

/// Tells of the lease's end on time, which may be long before the next renewal. A pod's deadline can move that end.
async fn warn(mut expiry: watch::Receiver<Expiry>, news: &News) -> Infallible {
    let mut told = None;
    loop {
        let lease = expiry.borrow_and_update().lease().clone();
        let ending = Ending::of(&lease).filter(|ending| told != Some(*ending));
        match ending.map(|ending| ending.from.duration_since(SystemTime::now())) {
            Some(Ok(wait)) => drop(timeout(wait, expiry.changed()).await),
            Some(Err(_)) => {
                told = ending;
                tell(news, Ok(lease));
            }
            // The sender outlives this wait.
            None => drop(expiry.changed().await),
        }
    }
}

/// Waits until the lease must be over although the server has not said so, and returns it as lost.
async fn lapse(mut expiry: watch::Receiver<Expiry>) -> Lease {
    loop {
        let loss = expiry.borrow_and_update().loss();
        match loss {
            Some((at, lost)) if timeout_at(at.into(), expiry.changed()).await.is_err() => return lost,
            Some(_) => {}
            // The sender outlives this wait.
            None => drop(expiry.changed().await),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use pbjson_types::Timestamp;

    use super::*;

    #[tokio::test]
    async fn the_warning_waits_for_no_renewal_and_outlasts_the_next() {
        let seconds = UNIX_EPOCH.elapsed().unwrap().as_secs().cast_signed() + 301;
        let max_expires_at = Some(Timestamp { seconds, nanos: 0 });
        let lease = Lease { state: State::Active.into(), max_expires_at, ..Lease::default() };
        let expiry = watch::Sender::new(Expiry::new(lease.clone(), Instant::now()));
        let (news, mut heard) = watch::channel(Ok(lease.clone()));
        tokio::select! {
            never = warn(expiry.subscribe(), &news) => match never {},
            changed = timeout(Duration::from_secs(60), heard.changed()) => changed.unwrap().unwrap(),
        }
        tell(&news, Ok(lease));
        assert!(!heard.has_changed().unwrap());
        assert!(heard.borrow().as_ref().unwrap().notice_messages.contains_key(Ending::NOTICE));
    }
}
