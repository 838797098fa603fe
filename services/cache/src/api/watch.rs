//! The call that streams a lease's changes.

use std::sync::Arc;
use std::time::Duration;

use futures::SinkExt;
use futures::channel::mpsc;
use warmpod_api::{Error, Reason, v1};
use warmpod_model::{Lease, LeaseState};

use super::leases::Access;
use super::{Api, Call, MOST_WATCHES, render};

/// For what no event announces: a renewal, a shared lease's release, and whatever NATS lost.
const WATCH_POLL: Duration = Duration::from_secs(2);
/// A busy queue changes all the time, and each change has every watch on the pool read its lease.
const BETWEEN_DEMANDS: Duration = Duration::from_millis(100);

impl Api {
    pub(super) async fn watch(
        self: Arc<Self>,
        call: Call,
        request: v1::WatchRequest,
    ) -> Result<mpsc::Receiver<Result<v1::Lease, Error>>, Error> {
        let (_, lease) = self.open(&call, &request.namespace, &request.id, Access::Read).await?;
        let Ok(place) = self.watches.clone().try_acquire_owned() else {
            return Err(Reason::QueueFull
                .because(format!("{MOST_WATCHES} leases are already watched on this replica")));
        };
        let (mut sender, receiver) = mpsc::channel(0);
        tokio::spawn(async move {
            let followed = self.closing.run_until_cancelled(self.follow(lease, &mut sender)).await;
            if let Err(error) =
                followed.unwrap_or(Err(Reason::ShuttingDown.because("this replica is stopping; watch again")))
            {
                // The watcher may have left.
                let _ = tokio::time::timeout(WATCH_POLL, sender.send(Err(error))).await;
            }
            drop(place);
        });
        Ok(receiver)
    }

    async fn follow(
        &self,
        lease: Lease,
        sender: &mut mpsc::Sender<Result<v1::Lease, Error>>,
    ) -> Result<(), Error> {
        let mut changed = self.ledger.changed.listen(&lease.pod);
        let mut demanded = self.ledger.demanded.listen(&lease.pool_uid);
        let mut sent = None;
        while !sender.is_closed() {
            let current = self.find(&lease.namespace, &lease.id).await?;
            if sent.as_ref() != Some(&current) {
                let delivered = sender.send(Ok(render::lease(current.clone()))).await.is_ok();
                if !delivered || current.state != LeaseState::Active {
                    break;
                }
                sent = Some(current);
            }
            let wanted = async {
                tokio::time::sleep(BETWEEN_DEMANDS).await;
                demanded.raised().await
            };
            tokio::select! {
                _ = changed.raised() => {}
                _ = wanted, if lease.shared => {}
                () = tokio::time::sleep(WATCH_POLL) => {}
            }
        }
        Ok(())
    }
}
