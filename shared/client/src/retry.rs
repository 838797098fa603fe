//! How long a call waits for its reply, and when it tries again.

use std::time::{Duration, Instant};

use tokio::time::{sleep, sleep_until, timeout};
use tonic::{Request, Response, Status};

use crate::connection::Rpc;
use crate::{Client, Error, Reason};

const SECOND: Duration = Duration::from_secs(1);
const DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
pub struct Timing {
    deadline: Duration,
    /// While a try has no reply, another is sent this often, each on a new connection. The first one stays, so that
    /// a server that is only slow is still heard.
    hedge_every: Option<Duration>,
}

impl Timing {
    pub const PLAIN: Timing = Timing::within(DEADLINE);
    /// For a lease whose ttl is not known.
    pub const RENEWAL: Timing = Timing { deadline: DEADLINE, hedge_every: Some(SECOND) };

    pub const fn within(deadline: Duration) -> Timing {
        Timing { deadline, hedge_every: None }
    }

    /// A renewal starts with two thirds of the ttl left. That makes ten tries, since a new connection is as likely
    /// to reach a frozen replica as any other.
    pub fn of_renewal(ttl: Duration) -> Timing {
        let hedge_every = Some((ttl / 15).clamp(SECOND / 4, SECOND * 5));
        Timing { deadline: (ttl / 3).clamp(SECOND, DEADLINE), hedge_every }
    }
}

impl Client {
    pub(crate) async fn call<Q, A, F>(
        &self,
        timing: Timing,
        message: impl Fn() -> Q,
        method: impl Fn(Rpc, Request<Q>) -> F,
    ) -> Result<A, Error>
    where
        F: Future<Output = Result<Response<A>, Status>>,
    {
        let send = || {
            let reply = self.request(message()).map(|request| method(self.connection.rpc(), request));
            async move { Ok::<A, Error>(reply?.await?.into_inner()) }
        };
        let mut failing_since = None;
        loop {
            let sent = Instant::now();
            let error = match timeout(timing.deadline, self.hedged(timing.hedge_every, &send)).await {
                Ok(Err(error)) if error.reason.is_passing() => error,
                Ok(reply) => return reply,
                Err(_) => {
                    self.connection.replace(sent);
                    return Err(self.unreachable(&format!("no reply within {:?}", timing.deadline)));
                }
            };
            self.connection.replace(sent);
            // A call that waited in the queue before its replica stopped was not failing all that time.
            if error.reason == Reason::ShuttingDown && sent.elapsed() > self.config.retry_for {
                failing_since = None;
            }
            let failing_for = failing_since.get_or_insert_with(Instant::now).elapsed();
            if failing_for >= self.config.retry_for {
                let is_unreachable = error.reason == Reason::Unreachable;
                return Err(if is_unreachable { self.unreachable(&error.message) } else { error });
            }
            sleep((failing_for / 2).clamp(Duration::from_millis(20), Duration::from_millis(500))).await;
        }
    }

    /// The first try's reply, or a later one's if that comes sooner and settles the call.
    async fn hedged<A, F>(&self, every: Option<Duration>, send: &impl Fn() -> F) -> Result<A, Error>
    where
        F: Future<Output = Result<A, Error>>,
    {
        let Some(every) = every else { return send().await };
        let mut sent = Instant::now();
        let later = async {
            loop {
                sleep_until((sent + every).into()).await;
                self.connection.replace(sent);
                sent = Instant::now();
                match timeout(every, send()).await {
                    Ok(Err(error)) if error.reason.is_passing() => {}
                    Ok(reply) => return reply,
                    Err(_) => {}
                }
            }
        };
        tokio::select! {
            biased;
            reply = send() => reply,
            reply = later => reply,
        }
    }

    fn unreachable(&self, why: &str) -> Error {
        Reason::Unreachable.because(format!("cannot reach warmpod at {}: {why}", self.config.url))
    }
}
