//! Lets calls share a statement and its commit. Those that come while one runs make up the next, so a lone
//! call waits for nobody.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use warmpod_store::{Error, Result};

const LARGEST: usize = 256;

/// One statement for many items.
pub trait Work: Send + Sync + 'static {
    type Item: Send + Sync;
    type Outcome: Send;

    /// One outcome for each item, in their order.
    fn run(&self, items: &[&Self::Item]) -> impl Future<Output = Result<Vec<Self::Outcome>>> + Send;

    /// Whether two items may share a statement.
    fn go_together(_: &Self::Item, _: &Self::Item) -> bool {
        true
    }
}

type Waiting<W> = (<W as Work>::Item, oneshot::Sender<Result<(<W as Work>::Item, <W as Work>::Outcome)>>);

pub struct Batcher<W: Work> {
    work: W,
    /// `None` while no statement runs.
    waiting: Mutex<Option<Vec<Waiting<W>>>>,
}

impl<W: Work> Batcher<W> {
    pub fn new(work: W) -> Arc<Batcher<W>> {
        Arc::new(Batcher { work, waiting: Mutex::default() })
    }

    /// Gives the item back with its outcome. If the caller leaves, the item may or may not be run.
    pub async fn submit(self: &Arc<Self>, item: W::Item) -> Result<(W::Item, W::Outcome)> {
        let (reply, outcome) = oneshot::channel();
        self.waiting
            .lock()
            .get_or_insert_with(|| {
                tokio::spawn(self.clone().drain());
                Vec::new()
            })
            .push((item, reply));
        outcome.await.unwrap_or_else(|_| Err(Error::Unavailable("the replica is stopping".into())))
    }

    async fn drain(self: Arc<Self>) {
        while let Some(batch) = self.next() {
            match self.work.run(&Vec::from_iter(batch.iter().map(|(item, _)| item))).await {
                // A caller that has left takes no reply.
                Ok(outcomes) => batch
                    .into_iter()
                    .zip(outcomes)
                    .for_each(|((item, reply), outcome)| drop(reply.send(Ok((item, outcome))))),
                Err(error) => batch.into_iter().for_each(|(_, reply)| drop(reply.send(Err(error.clone())))),
            }
        }
    }

    fn next(&self) -> Option<Vec<Waiting<W>>> {
        let mut waiting = self.waiting.lock();
        let mut batch = waiting.take()?;
        batch.retain(|(_, reply)| !reply.is_closed());
        let together = batch.chunk_by(|(a, _), (b, _)| W::go_together(a, b)).next()?.len();
        *waiting = Some(batch.split_off(together.min(LARGEST)));
        Some(batch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Tells each item the size of its batch, and fails a batch that has a zero.
    struct Count;

    impl Work for Count {
        type Item = usize;
        type Outcome = usize;

        fn go_together(a: &usize, b: &usize) -> bool {
            *a.max(b) < 1000
        }

        async fn run(&self, items: &[&usize]) -> Result<Vec<usize>> {
            if items.contains(&&0) {
                Err(Error::Refused("zero".into()))
            } else {
                Ok(vec![items.len(); items.len()])
            }
        }
    }

    #[tokio::test]
    async fn calls_that_come_together_share_a_statement_up_to_its_limit() {
        let batcher = Batcher::new(Count);
        let calls = (1..=LARGEST + 2).map(|item| tokio::task::unconstrained(batcher.submit(item)));
        let outcomes = Vec::from_iter(futures::future::join_all(calls).await.into_iter().map(Result::unwrap));
        assert!(outcomes.iter().enumerate().all(|(index, (item, _))| *item == index + 1));
        assert_eq!((outcomes[0].1, outcomes[LARGEST].1), (LARGEST, 2));
    }

    #[tokio::test]
    async fn an_item_that_goes_with_no_other_has_a_statement_of_its_own_and_keeps_its_place() {
        let batcher = Batcher::new(Count);
        let outcomes = futures::future::join_all([1, 2, 1000, 3].map(|item| batcher.submit(item))).await;
        assert_eq!(Vec::from_iter(outcomes.into_iter().map(|it| it.unwrap().1)), [2, 2, 1, 1]);
    }

    #[tokio::test]
    async fn a_failed_statement_fails_its_own_calls_and_no_later_one() {
        let batcher = Batcher::new(Count);
        let (first, second) = tokio::join!(batcher.submit(0), batcher.submit(1));
        assert!(first.is_err() && second.is_err());
        assert_eq!(batcher.submit(7).await.unwrap(), (7, 1));
    }
}
