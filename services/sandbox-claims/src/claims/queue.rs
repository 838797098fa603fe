//! Waiting for a pod. A long acquire keeps the claim's place in the pool's queue in the background, while
//! the claim's loop stays free to explain the wait and to notice a deletion.

use std::time::{Duration, Instant};

use futures::channel::oneshot;
use serde_json::Value;
use tokio::task::JoinSet;
use tracing::Instrument;
use warmpod_model::Cause;

use super::bind::request;
use super::memory::{Memory, Place, Waiting};
use super::{ClaimKey, Claims};
use crate::api::Fault;
use crate::object::{Kind, Object};
use crate::rules::order::Order;
use crate::rules::{PENDING, life, status};
use crate::world::now;

const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// Replicas may explain a wait differently, and must not answer each other's every write.
const EXPLAIN_EVERY: Duration = Duration::from_secs(5);
const QUICKEST_RETRY: Duration = Duration::from_millis(50);

impl Claims {
    /// Says why the claim has no pod, and queues for `order` if there is one.
    pub(super) async fn wait(
        &self,
        claim: &Object,
        order: Option<&Order>,
        why: &str,
        memory: &mut Memory,
    ) -> Result<Duration, Fault> {
        let ready = claim.condition("Ready");
        let is_news = ready["reason"] != PENDING || ready["observedGeneration"] != *claim.generation();
        let explain =
            is_news || memory.waiting.as_ref().is_some_and(|it| it.explained.elapsed() >= EXPLAIN_EVERY);
        if explain {
            self.show(claim, status::unbound(claim, &Cause::new(PENDING, why), now()), None, memory).await?;
        }
        let instant = Instant::now();
        let fresh = Waiting { since: instant, explained: instant, was_first: false, place: None };
        let waiting = memory.waiting.get_or_insert(fresh);
        waiting.was_first |= is_news;
        if explain {
            waiting.explained = instant;
        }
        let Some(order) = order else {
            return Ok((waiting.since.elapsed() / 2).clamp(QUICKEST_RETRY, EXPLAIN_EVERY));
        };

        let pool = order.supply.pool.name();
        let asked = (pool.to_owned(), claim.generation().clone());
        waiting.place.take_if(|place| place.asked != asked);
        let warm_pool = self.world.mirror.get(Kind::WarmPool, claim.namespace(), pool);
        let queued = warm_pool.and_then(|pool| pool["status"]["waiting"].as_u64()).unwrap_or_default();
        if waiting.place.is_none() && life::should_queue(waiting.was_first, waiting.since.elapsed(), queued) {
            waiting.place = Some(self.join(claim, asked));
        }
        Ok(EXPLAIN_EVERY)
    }

    fn join(&self, claim: &Object, asked: (String, Value)) -> Place {
        let (client, request) = (self.queue.in_namespace(claim.namespace()), request(claim, LONGEST_WAIT));
        let (pool, key, served) = (asked.0.clone(), ClaimKey::of(claim), self.served.clone());
        let ((grant, granted), mut task) = (oneshot::channel(), JoinSet::new());
        let acquire = async move {
            // After a refusal, the loop's next try shows the reason and queues again.
            if let Ok(lease) = client.acquire(&pool, request).await
                && grant.send(lease).is_ok()
            {
                // The receiver goes only when the process does.
                let _ = served.unbounded_send(key);
            }
        };
        task.spawn(acquire.in_current_span());
        Place { asked, granted, _task: task }
    }
}
