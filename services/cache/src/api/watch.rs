//! The call that streams a lease's changes.

use futures::{Stream, StreamExt, stream};
use tokio_util::sync::CancellationToken;
use warmpod_api::{Error, Reason, v1};
use warmpod_model::Lease;

use super::access::Access;
use super::render;
use super::service::{Api, Call};
use crate::watches::Watch;

struct Following {
    watch: Watch,
    sent: Lease,
    closing: CancellationToken,
}

impl Api {
    pub(super) async fn watch(
        &self,
        call: Call,
        request: v1::WatchRequest,
    ) -> Result<impl Stream<Item = Result<v1::Lease, Error>> + use<>, Error> {
        let (_, lease) = self.open(&call, &request.namespace, &request.id, Access::Read).await?;
        let watch = self.state.watches.add(&lease)?;
        let following = Following { watch, sent: lease.clone(), closing: self.closing.clone() };
        let changes = stream::unfold(Some(following), async |following| {
            let mut following = following.filter(|following| !following.sent.state.has_ended())?;
            let change = following.next_change().await;
            let goes_on = change.is_ok().then_some(following);
            Some((change, goes_on))
        });
        Ok(stream::iter([Ok(lease)]).chain(changes).map(|lease| lease.map(render::lease)))
    }
}

impl Following {
    async fn next_change(&mut self) -> Result<Lease, Error> {
        loop {
            let lease = self.closing.run_until_cancelled(self.watch.next()).await;
            let lease = lease
                .ok_or_else(|| Reason::ShuttingDown.because("this replica is stopping; watch again"))??;
            if lease != self.sent {
                self.sent.clone_from(&lease);
                return Ok(lease);
            }
        }
    }
}
