//! Following the leases that callers hold themselves, and renewing those that are in use.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};
use warmpod_client::{ANY_NAMESPACE, Client, Lease, Reason};

use crate::shared::Shared;
use crate::tenancy::Tenancy;
use crate::{Error, Leased, Proxy};

/// A lease that has had no call for this long is looked up afresh.
const FOLLOW_FOR: Duration = Duration::from_secs(30);
/// Between renewals, however long the `ttl`. The one that a last call is owed keeps the lease followed until then.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const AFTER_FAILURE: Duration = Duration::from_secs(1);

impl Proxy {
    /// Finds a lease, ended or not. Whether a caller may use it is for the caller of this to check.
    pub async fn lease(&self, namespace: &str, id: &str) -> Result<Leased, Error> {
        if let Some(known) = self.0.followed.lock().get(id).filter(|known| is_current(known, namespace)) {
            return Ok(known.clone());
        }
        let _turn = if namespace == ANY_NAMESPACE { self.0.searches.acquire().await.ok() } else { None };
        let client = self.0.client.in_namespace(namespace);
        let lease = client.get(id).await.map_err(|error| Error::of_own_call(error, "look up the lease"))?;
        Ok(self.remember(lease))
    }

    /// Follows a lease that has just been granted or read, so that calls to it need no look-up.
    pub fn remember(&self, lease: Lease) -> Leased {
        let found = Leased(Arc::new(Tenancy::new(lease, false, self.0.settings)));
        if found.check().is_ok() {
            let mut followed = self.0.followed.lock();
            let Lease { id, namespace, .. } = found.lease();
            if let Some(known) = followed.get(id).filter(|known| is_current(known, namespace)) {
                return known.clone();
            }
            followed.insert(id.clone(), found.clone());
            tokio::spawn(follow(self.0.clone(), found.0.clone()));
        }
        found
    }

    /// For whoever has ended a lease, and need not wait for the news.
    pub fn note_end(&self, id: &str) {
        let known = self.0.followed.lock().get(id).cloned();
        known.inspect(|leased| leased.0.change(|it| it.ended = true));
    }
}

fn is_current(known: &Leased, namespace: &str) -> bool {
    [&known.lease().namespace, ANY_NAMESPACE].contains(&namespace)
        && known.0.standing().is_usable(Instant::now())
}

async fn follow(shared: Arc<Shared>, tenancy: Arc<Tenancy>) {
    let (client, id) = (shared.client.in_namespace(&tenancy.lease.namespace), &tenancy.lease.id);
    // Under the lock, so that no call picks the lease up as it stops being followed.
    let drop_if = |condition: &dyn Fn(usize) -> bool| {
        let mut followed = shared.followed.lock();
        let listed = followed.get(id).is_some_and(|known| Arc::ptr_eq(&known.0, &tenancy));
        let over = condition(Arc::strong_count(&tenancy) - 1 - usize::from(listed));
        if over && listed {
            followed.remove(id);
        }
        over
    };
    let is_unused = |calls| !tenancy.usage.take_visited() && calls == 0 && !tenancy.usage.wants_renewal();
    let renew_until_unused = async {
        loop {
            if timeout(FOLLOW_FOR, tenancy.usage.until_renewal_is_wanted()).await.is_ok() {
                renew_and_pause(&client, &tenancy).await;
            } else if drop_if(&is_unused) {
                break;
            }
        }
    };
    tokio::select! {
        never = tenancy.follow(&client, &shared.watches, || ()) => match never {},
        () = tenancy.until(|it| it.ended) => { drop_if(&|_| true); }
        () = renew_until_unused => {}
    }
}

/// A call during the pause gets a renewal after it, so the lease lasts for a whole `ttl` from its last call.
async fn renew_and_pause(client: &Client, tenancy: &Tenancy) {
    let (Tenancy { lease, usage, .. }, asked, ttl) = (tenancy, Instant::now(), tenancy.standing().ttl);
    let client = usage.token().map_or_else(|| client.clone(), |token| client.with_token(token));
    let mut pause = (ttl / 3).min(LONGEST_PAUSE);
    usage.set_owed(false);
    match client.renew(&lease.id, None).await {
        Ok(_) => tenancy.change(|it| it.sure_until = it.sure_until.max(asked + it.ttl)),
        Err(error) if matches!(error.reason, Reason::LeaseEnded | Reason::LeaseNotFound) => {
            tenancy.change(|it| it.ended = true);
        }
        Err(error) => {
            tracing::warn!(%error, pool = lease.pool, "cannot renew a caller's lease");
            if error.reason.is_passing() {
                usage.set_owed(true);
                pause = pause.min(AFTER_FAILURE);
            }
        }
    }
    // The holder may shorten the ttl meanwhile.
    let _ = timeout_at(asked + pause, tenancy.until(|it| it.ttl < ttl)).await;
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;
    use tokio::time::sleep;
    use warmpod_client::Config;
    use warmpod_client::v1::lease::State;

    use super::*;
    use crate::Settings;
    use crate::pool::Slot;

    #[tokio::test(start_paused = true)]
    async fn a_lease_that_has_short_visits_is_known_throughout_an_outage() {
        let silent_api = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = Client::new(Config::new(silent_api.local_addr().unwrap().to_string(), "team")).unwrap();
        let (proxy, ttl) = (Proxy::new(client, Settings::default()), Some((FOLLOW_FOR * 100).into()));
        let lease = Lease { id: "a".into(), state: State::Active.into(), ttl, ..Lease::default() };
        proxy.remember(lease);

        for _ in 0..10 {
            let leased = proxy.lease(ANY_NAMESPACE, "a").await.unwrap();
            drop(Slot::on_callers_lease(leased.0, false));
            sleep(FOLLOW_FOR * 2 / 3).await;
        }
        sleep(FOLLOW_FOR * 2).await;
        assert!(proxy.0.followed.lock().is_empty());
    }
}
