//! Why a caller gets no pod.

use std::time::{Duration, Instant};

use warmpod_api::{Error, Reason};
use warmpod_model::explain::{Shortage, shortage};
use warmpod_model::{Pool, PoolSpec, show_duration};
use warmpod_store::{Stock, Store};

use super::Wish;
use crate::api::{pool_not_found, store_error};

/// An explanation reads the whole pool, so a flood of refusals shares one.
const EXPLANATION_HOLDS: Duration = Duration::from_millis(50);

/// The pool, if it may grant at all. No wait would change these refusals.
pub fn admit<'a>(
    stock: &'a Stock,
    wish: &Wish<'_>,
    max_staleness: Duration,
) -> Result<(&'a Pool, &'a PoolSpec), Error> {
    if !stock.trusted {
        let message =
            "Postgres has restarted or was restored, and is being checked for lost leases; try again";
        return Err(Reason::StoreUnavailable.because(message));
    }
    match stock.view_age {
        Some(age) if age <= max_staleness => {}
        age => {
            let since = age.map_or("yet".into(), |age| {
                format!("for {}", show_duration(Duration::from_secs(age.as_secs())))
            });
            let message =
                format!("no word from Kubernetes {since}; check the watcher, NATS and the API server");
            return Err(Reason::ViewStale.because(message));
        }
    }
    let pool = stock.pool.as_ref().ok_or_else(|| pool_not_found(wish.namespace, wish.pool))?;
    match &pool.spec {
        _ if pool.deleting => Err(refuse(pool, Shortage::Deleting)),
        None => Err(refuse(pool, Shortage::Invalid(pool.invalid.clone().unwrap_or_default()))),
        Some(spec) => {
            check_wish(wish, spec).map(|()| (pool, spec)).map_err(|why| Reason::InvalidArgument.because(why))
        }
    }
}

fn check_wish(wish: &Wish<'_>, spec: &PoolSpec) -> Result<(), String> {
    if !wish.payload.is_empty() && spec.hook.is_none() {
        Err(format!("pool {} has no spec.onLease, so it takes no payload", wish.pool))
    } else if !wish.metadata.is_empty() && spec.sharing.is_some() {
        Err(format!("pool {} is shared, so a lease cannot label or annotate its pod", wish.pool))
    } else {
        spec.metadata.permit(wish.metadata)
    }
}

#[derive(Default)]
pub struct Explanation(tokio::sync::Mutex<Option<(Instant, Error)>>);

impl Explanation {
    pub async fn of(&self, pool: &Pool, store: &Store) -> Error {
        let mut latest = self.0.lock().await;
        if let Some((_, error)) = latest.as_ref().filter(|(at, _)| at.elapsed() < EXPLANATION_HOLDS) {
            return error.clone();
        }
        let error = match store.pool_state(&pool.uid).await {
            Ok(Some(state)) => refuse(pool, shortage(&state)),
            Ok(None) => pool_not_found(&pool.namespace, &pool.name),
            Err(error) => store_error(error),
        };
        latest.insert((Instant::now(), error)).1.clone()
    }
}

fn refuse(pool: &Pool, shortage: Shortage) -> Error {
    let (reason, why) = match shortage {
        Shortage::Invalid(problem) => (Reason::PoolInvalid, format!("is not valid: {problem}")),
        Shortage::Deleting => (Reason::PoolDeleting, "is being deleted".into()),
        Shortage::AtMax(why) => (Reason::PoolAtMax, format!("has no free pod: {why}")),
        Shortage::Unhealthy(cause) => (Reason::PoolUnhealthy, format!("has no healthy free pod: {cause}")),
        Shortage::Starting(why) => (Reason::PoolStarting, format!("has no free pod yet: {why}")),
    };
    reason.because(format!("pool {} {why}", pool.name))
}
