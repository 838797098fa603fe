//! Keeping a lease alive.

use std::time::Duration;

use futures::StreamExt;
use tokio::sync::watch;
use tokio::task::JoinSet;
use warmpod_api::v1::lease::State;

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
        tasks.spawn(follow(self.clone(), lease.id.clone(), sender.clone()));
        tasks.spawn(renew(self.clone(), lease.clone(), sender));
        Hold { client: self.clone(), id: lease.id, news, tasks }
    }
}

impl Hold {
    /// Waits until the lease's state, notices or address change. After the lease has ended, it never returns.
    /// An error is a failed renewal, which will be tried again unless the lease is not found.
    pub async fn changed(&mut self) -> Result<Lease, Error> {
        if self.news.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
        self.news.borrow_and_update().clone()
    }

    pub async fn release(mut self) -> Result<Lease, Error> {
        self.tasks.abort_all();
        self.client.release(&self.id).await
    }
}

/// Returns whether the lease is over.
fn tell(news: &News, update: Result<Lease, Error>) -> bool {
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

async fn renew(client: Client, mut lease: Lease, news: News) {
    // A lease that a key returned may be about to expire.
    let third = |lease: &Lease| {
        lease.ttl.and_then(|ttl| Duration::try_from(ttl).ok()).map_or(AFTER_FAILURE, |ttl| ttl / 3)
    };
    let mut pause = if lease.created { third(&lease) } else { Duration::ZERO };
    loop {
        tokio::time::sleep(pause).await;
        let update = match client.renew(&lease.id, None).await {
            Err(error) if error.reason == Reason::LeaseEnded => client.get(&lease.id).await,
            other => other,
        };
        pause = update.as_ref().map_or(AFTER_FAILURE, third);
        lease = update.clone().unwrap_or(lease);
        if tell(&news, update) {
            return;
        }
    }
}

/// Only brings news sooner: the renewals bring it too, and report the errors.
async fn follow(client: Client, id: String, news: News) {
    loop {
        if let Ok(mut updates) = client.watch(&id).await {
            while let Some(Ok(lease)) = updates.next().await {
                if tell(&news, Ok(lease)) {
                    return;
                }
            }
        }
        tokio::time::sleep(AFTER_FAILURE).await;
    }
}
