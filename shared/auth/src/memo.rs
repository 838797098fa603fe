//! Remembers the API server's answers, so that a grant does not wait for it, or depend on its being up.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use warmpod_api::{Error, Reason};
use warmpod_runtime::kubernetes;

const YES_HOLDS: Duration = Duration::from_secs(30);
/// From this age a yes is asked for again in the background, so that a steady caller never waits for it.
const YES_REFRESHES: Duration = Duration::from_secs(25);
const NO_HOLDS: Duration = Duration::from_secs(2);
/// A caller with an older yes waits this long for the new answer, and else goes on with the old.
const PATIENCE: Duration = Duration::from_millis(250);
const MOST_ENTRIES: u64 = 20_000;
const MOST_REVIEWS_AT_ONCE: usize = 512;

/// A yes, a no, or no answer.
pub type Answer<T> = Result<Result<T, Error>, kubernetes::Error>;
type Review<T> = Shared<BoxFuture<'static, Result<T, Error>>>;

pub struct Memo<K, T> {
    entries: moka::sync::Cache<K, Arc<Mutex<Entry<T>>>>,
    reviews: Arc<Semaphore>,
    usable_for: Duration,
}

struct Entry<T> {
    answer: Option<(Instant, Result<T, Error>)>,
    review: Option<(Instant, Review<T>)>,
}

impl<K: Hash + Eq + Send + Sync + 'static, T: Clone + Send + Sync + 'static> Memo<K, T> {
    pub fn new(max_staleness: Duration) -> Memo<K, T> {
        let usable_for = YES_HOLDS + max_staleness;
        let entries =
            moka::sync::Cache::builder().max_capacity(MOST_ENTRIES).time_to_idle(usable_for).build();
        Memo { entries, reviews: Arc::new(Semaphore::new(MOST_REVIEWS_AT_ONCE)), usable_for }
    }

    /// Callers with the same question share one review.
    pub async fn get<F: Future<Output = Answer<T>> + Send + 'static>(
        &self,
        key: K,
        ask: impl FnOnce() -> F,
    ) -> Result<T, Error> {
        let shared =
            self.entries.get_with(key, || Arc::new(Mutex::new(Entry { answer: None, review: None })));
        let (old_yes, (began, review)) = {
            let mut entry = shared.lock();
            let old_yes = match &entry.answer {
                Some((at, answer))
                    if at.elapsed() < if answer.is_ok() { YES_REFRESHES } else { NO_HOLDS } =>
                {
                    return answer.clone();
                }
                Some((at, Ok(yes))) if at.elapsed() < self.usable_for => Some((at.elapsed(), yes.clone())),
                _ => None,
            };
            (
                old_yes,
                entry
                    .review
                    .get_or_insert_with(|| (Instant::now(), self.review(shared.clone(), ask())))
                    .clone(),
            )
        };
        let Some((age, old_yes)) = old_yes else { return review.await };
        if age < YES_HOLDS {
            return Ok(old_yes);
        }
        match tokio::time::timeout_at(began + PATIENCE, review).await {
            Ok(Err(error)) if error.reason == Reason::AuthUnavailable => Ok(old_yes),
            Ok(answer) => answer,
            Err(_) => Ok(old_yes),
        }
    }

    /// It runs to its end even if every caller leaves.
    fn review(
        &self,
        entry: Arc<Mutex<Entry<T>>>,
        ask: impl Future<Output = Answer<T>> + Send + 'static,
    ) -> Review<T> {
        let unavailable =
            |why: String| Reason::AuthUnavailable.because(format!("cannot check the caller: {why}"));
        let permit = self.reviews.clone().try_acquire_owned();
        let task = tokio::spawn(async move {
            let answer = match permit {
                Ok(_permit) => ask.await.map_err(|error| unavailable(error.to_string())),
                Err(_) => Err(unavailable("too many reviews are under way".into())),
            };
            let mut entry = entry.lock();
            entry.review = None;
            entry.answer = Some((Instant::now(), answer.clone()?));
            answer?
        });
        task.map(move |joined| joined.unwrap_or_else(|error| Err(unavailable(error.to_string()))))
            .boxed()
            .shared()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn down() -> Answer<u8> {
        Err(kubernetes::Error::NoAnswer("down".into()))
    }

    #[tokio::test(start_paused = true)]
    async fn a_yes_is_reused_and_then_revoked_by_a_no() {
        let memo = Memo::new(Duration::from_secs(120));
        assert_eq!(memo.get("k", async || Ok(Ok(1))).await, Ok(1));
        assert_eq!(memo.get("k", async || Ok(Ok(2))).await, Ok(1));
        tokio::time::advance(YES_HOLDS).await;
        let no = Reason::Forbidden.because("no");
        assert_eq!(memo.get("k", async || Ok(Err(Reason::Forbidden.because("no")))).await, Err(no));
        tokio::time::advance(NO_HOLDS).await;
        assert_eq!(memo.get("k", down).await.unwrap_err().reason, Reason::AuthUnavailable);
    }

    #[tokio::test(start_paused = true)]
    async fn a_yes_is_renewed_before_it_runs_out_and_no_caller_waits_for_that() {
        let memo = Memo::new(Duration::from_secs(120));
        assert_eq!(memo.get("k", async || Ok(Ok(1))).await, Ok(1));
        tokio::time::advance(YES_REFRESHES).await;
        assert_eq!(memo.get("k", async || Ok(Ok(2))).await, Ok(1));
        tokio::time::sleep(YES_HOLDS - YES_REFRESHES).await;
        assert_eq!(memo.get("k", std::future::pending).await, Ok(2));
    }

    #[tokio::test(start_paused = true)]
    async fn a_yes_outlasts_an_outage_up_to_the_staleness_limit() {
        let memo = Memo::new(Duration::from_secs(120));
        assert_eq!(memo.get("k", async || Ok(Ok(1))).await, Ok(1));
        tokio::time::advance(Duration::from_secs(149)).await;
        assert_eq!(memo.get("k", down).await, Ok(1));
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(memo.get("k", down).await.unwrap_err().reason, Reason::AuthUnavailable);
    }

    #[tokio::test(start_paused = true)]
    async fn a_hung_review_delays_only_the_first_caller() {
        let memo = Memo::new(Duration::from_secs(120));
        assert_eq!(memo.get("k", async || Ok(Ok(1))).await, Ok(1));
        tokio::time::advance(YES_HOLDS).await;
        let began = Instant::now();
        for _ in 0..3 {
            assert_eq!(memo.get("k", std::future::pending).await, Ok(1));
        }
        assert!(began.elapsed() < 2 * PATIENCE);
    }
}
