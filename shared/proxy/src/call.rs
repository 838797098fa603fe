//! A call's way from its first try to its last.

use std::future::pending;
use std::sync::LazyLock;
use std::time::Duration;

use http::Response;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use warmpod_runtime::metrics::Counters;

use crate::attempt::Failure;
use crate::connection::{Kind, knock};
use crate::journey::{Hold, Journey};
use crate::pool::Slot;
use crate::rules::{MOMENT, pause_after};
use crate::way::Way;
use crate::{Call, Error, Reply, Retry};

const SECOND: Duration = Duration::from_secs(1);
/// A call stays on a silent pod while no other is free, but then leaves, so that the pod can be replaced.
const LINGER: Duration = Duration::from_secs(10);
/// A pod is not reported for missing a shorter deadline.
const FAIR_DEADLINE: Duration = Duration::from_secs(5);

static RETRIES: LazyLock<Counters> = LazyLock::new(|| {
    let causes = ["unreached", "broken", "silent", "unavailable"];
    Counters::new("proxy_retries", "Calls that were sent again", "cause", &causes)
});

pub fn register_metrics() {
    LazyLock::force(&RETRIES);
    LazyLock::force(&crate::take::WAITS);
    LazyLock::force(&crate::supply::LEASES);
}

impl Journey<'_> {
    pub async fn run(&self) -> Result<Response<Reply>, Error> {
        let (mut misses, mut repeats, mut next) = (0, 0, None);
        loop {
            let slot = match next.take() {
                Some(slot) => slot,
                None => self.take().await?,
            };
            let allowed =
                if self.to.is_some() { 0 } else { self.call.retry.repeats(slot.tenancy.lease.repeatable) };
            let may_repeat = repeats < allowed;
            let outcome = tokio::select! {
                biased;
                outcome = self.attempt(&slot.tenancy, may_repeat) => outcome?,
                rescue = self.watch_over(&slot, may_repeat) => {
                    (next, repeats) = (rescue?, repeats + 1);
                    RETRIES.inc("silent");
                    continue;
                }
            };
            let heeds_status = may_repeat && matches!(self.call.retry, Retry::Repeat(_));
            let (cause, pause) = match outcome {
                Ok(answer) if heeds_status && answer.says_unavailable() && self.upload.can_play() => {
                    repeats += 1;
                    ("unavailable", MOMENT * 4 * repeats)
                }
                Ok(answer) => {
                    self.upload.let_go();
                    return Ok(Reply::to(answer, slot, self.upload.progress()));
                }
                Err(failure) => {
                    if let Some(fault) = self.upload.fault() {
                        return Err(fault);
                    }
                    if failure.is_silence {
                        slot.blame(&failure.what_happened);
                    }
                    let retry = if failure.reached {
                        repeats += 1;
                        may_repeat.then_some(("broken", Duration::ZERO))
                    } else {
                        misses += 1;
                        pause_after(misses, self.to.is_none()).map(|pause| ("unreached", pause))
                    };
                    let is_possible =
                        |pause| self.upload.can_play() && Instant::now() + pause < self.deadline.at();
                    let Some(retry) = retry.filter(|(_, pause)| is_possible(*pause)) else {
                        let error = self.explain(&slot, &failure, allowed);
                        return Err(Box::pin(slot.tenancy.explain_break(error)).await);
                    };
                    retry
                }
            };
            drop(slot);
            RETRIES.inc(cause);
            if !pause.is_zero() {
                sleep_until(self.deadline.at().min(Instant::now() + pause)).await;
            }
        }
    }

    async fn take(&self) -> Result<Slot, Error> {
        match self.to {
            Some(leased) => leased.check().map(|()| Slot::on_callers_lease(leased.0.clone(), self.renews)),
            None => self.shared.take(&Call { deadline: self.deadline.at(), ..self.call }).await,
        }
    }

    fn explain(&self, slot: &Slot, failure: &Failure, allowed: u32) -> Error {
        let (Hold::Briefly(limit) | Hold::Whole(limit)) = self.hold;
        let why = match allowed {
            _ if !failure.reached => "the call did not reach it".into(),
            0 => "the call may have reached it, and is not declared safe to repeat".into(),
            _ if !self.upload.can_play() => {
                format!(
                    "the request was over the {limit} bytes kept for a repeat, or the memory for that was in use"
                )
            }
            _ => "the call has used up its repeats or its time".to_owned(),
        };
        Error::PodFailed(format!("pod {} failed: {}; {why}", slot.tenancy.pod(), failure.what_happened))
    }

    /// Ends when a try should be abandoned: with an error, or for a repeat, on the given lease if one is at hand.
    async fn watch_over(&self, slot: &Slot, may_repeat: bool) -> Result<Option<Slot>, Error> {
        let began = Instant::now();
        // Most calls end sooner, and so pay for nothing but this timer.
        sleep_until(self.deadline.at().min(began + SECOND)).await;
        Box::pin(async {
            tokio::select! {
                next = self.rescue(slot, may_repeat) => Ok(next),
                error = slot.tenancy.revoked(self.deadline.until) => Err(error),
                () = self.deadline.passed() => Err(self.time_out(slot, began)),
            }
        })
        .await
    }

    /// The time that the request took to arrive is not held against the pod.
    fn time_out(&self, slot: &Slot, began: Instant) -> Error {
        let since = self.upload.last_moved().map_or(began, |moved| moved.max(began));
        let waited = Duration::from_millis(since.elapsed().as_millis() as u64);
        if !self.upload.has_ended() {
            return Error::Deadline(format!(
                "the request's body had not ended, and had not moved for {waited:?}"
            ));
        }
        let message = format!("pod {} did not answer within {waited:?}", slot.tenancy.pod());
        if waited >= FAIR_DEADLINE {
            slot.blame(&message);
        }
        Error::Deadline(message)
    }

    async fn rescue(&self, slot: &Slot, may_repeat: bool) -> Option<Slot> {
        loop {
            tokio::select! {
                () = slot.tenancy.silent_for(SECOND) => {}
                what_happened = self.knock_until_unanswered(slot) => slot.blame(&what_happened),
            }
            if !may_repeat || !self.upload.can_play() {
                return pending().await;
            }
            let other = async {
                match self.take().await {
                    Ok(other) => other,
                    Err(_) => pending().await,
                }
            };
            let (other, standing) = (timeout(LINGER, other).await.ok(), slot.tenancy.standing());
            if self.upload.can_play() && (other.is_some() || standing.silent || standing.ended) {
                return other;
            }
        }
    }

    /// HTTP/1.1 has no question that every server answers while it is busy, so there the pool's probe must tell.
    async fn knock_until_unanswered(&self, slot: &Slot) -> String {
        let (Kind::Http2, Some(_), Ok(Way { address, .. })) =
            (self.kind(), &slot.pool, Way::to(&slot.tenancy.lease, self.call.port))
        else {
            return pending().await;
        };
        let mut pause = SECOND;
        loop {
            sleep(pause).await;
            if let Err(error) = knock(address, slot.tenancy.settings.connect_timeout).await {
                return format!("a call is unanswered, and {address} shows no life: {error}");
            }
            pause = (pause * 2).min(4 * SECOND);
        }
    }
}
