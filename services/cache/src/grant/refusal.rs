//! Why a caller gets no pod, in words.

use std::time::{Duration, Instant};

use warmpod_api::{Error, Reason};
use warmpod_model::explain::{Shortage, shortage};
use warmpod_model::request::Request;
use warmpod_model::stock::Denial;
use warmpod_model::{Pool, PoolSpec, show_duration};
use warmpod_store::Store;

use crate::errors::{pool_not_found, store_error};

/// An explanation reads as much as a plan does, so a flood of refusals shares one.
const EXPLANATION_HOLDS: Duration = Duration::from_millis(50);

pub fn denied(request: &Request, denial: Denial) -> Error {
    let pool = &request.pool;
    match denial {
        Denial::Untrusted => Reason::StoreUnavailable.because(
            "Postgres has restarted or was restored, and is being checked for lost leases; try again",
        ),
        Denial::ViewStale { age } => {
            let since = age.map_or("yet".into(), |age| {
                format!("for {}", show_duration(Duration::from_secs(age.as_secs())))
            });
            Reason::ViewStale.because(format!(
                "no word from Kubernetes {since}; check the watcher, NATS and the API server"
            ))
        }
        Denial::PoolNotFound => pool_not_found(&request.namespace, pool),
        Denial::PoolDeleting => Reason::PoolDeleting.because(format!("pool {pool} is being deleted")),
        Denial::PoolInvalid(problem) => {
            Reason::PoolInvalid.because(format!("pool {pool} is not valid: {problem}"))
        }
        Denial::Unsuitable(why) => Reason::InvalidArgument.because(why),
        Denial::TooLarge { most } => Reason::PoolAtMax.because(format!(
            "the call needs {}, and pool {pool} can never give more than {most} at priority {}",
            request.size.min,
            request.priority.as_str(),
        )),
    }
}

pub fn over_limit(request: &Request, spec: &PoolSpec) -> Error {
    Reason::CallerAtMax.because(format!(
        "{} may hold {} leases of pool {} (spec.lease.maxPerCaller), and {} more would be too many",
        request.holder,
        spec.max_per_caller.unwrap_or_default(),
        request.pool,
        request.size.min,
    ))
}

type Explained = warmpod_store::Result<Option<Shortage>>;

#[derive(Default)]
pub struct Explanation(tokio::sync::Mutex<Option<(Instant, Explained)>>);

impl Explanation {
    /// Why the pool has too few pods for a call.
    pub async fn of(&self, request: &Request, pool: &Pool, spec: &PoolSpec, store: &Store) -> Error {
        let what = match (request.size.min, request.priority.must_leave(spec)) {
            (1, 0) => "no free pod".into(),
            (1, reserve) => format!("no free pod beyond its reserve of {reserve}"),
            (min, 0) => format!("fewer than {min} free pods"),
            (min, reserve) => format!("fewer than {min} free pods beyond its reserve of {reserve}"),
        };
        let (reason, why) = match self.shortage(pool, store).await {
            Err(error) => return store_error(error),
            Ok(None) => return denied(request, Denial::PoolNotFound),
            Ok(Some(Shortage::Invalid(problem))) => return denied(request, Denial::PoolInvalid(problem)),
            Ok(Some(Shortage::Deleting)) => return denied(request, Denial::PoolDeleting),
            Ok(Some(Shortage::AtMax(why))) => (Reason::PoolAtMax, format!("{what}: {why}")),
            Ok(Some(Shortage::Starting(why))) => (Reason::PoolStarting, format!("{what} yet: {why}")),
            Ok(Some(Shortage::Unhealthy(cause))) => {
                (Reason::PoolUnhealthy, format!("{}: {cause}", what.replacen("free", "healthy free", 1)))
            }
        };
        reason.because(format!("pool {} has {why}", pool.name))
    }

    async fn shortage(&self, pool: &Pool, store: &Store) -> Explained {
        let mut latest = self.0.lock().await;
        if let Some((_, explained)) = latest.as_ref().filter(|(at, _)| at.elapsed() < EXPLANATION_HOLDS) {
            return explained.clone();
        }
        let explained = store.pool_state(&pool.uid).await.map(|state| state.as_ref().map(shortage));
        latest.insert((Instant::now(), explained)).1.clone()
    }
}
