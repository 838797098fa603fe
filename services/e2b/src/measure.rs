//! Asking agents what their sandboxes have and use.

use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Empty, Limited};
use serde_json::Value;
use tokio::time::timeout;
use warmpod_model::agent;
use warmpod_proxy::{Door, Peer, Visit};

use crate::adapter::Adapter;
use crate::error::Error;
use crate::sandbox::Sandbox;
use crate::usage::Usage;

const REPLY_LIMIT: usize = 16 * 1024;
const PATIENCE: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 32;

impl Adapter {
    pub async fn usage(&self, sandbox: Sandbox<'_>, peer: &Peer) -> Result<Usage, Error> {
        self.measure(sandbox, peer, "/metrics").await
    }

    async fn measure(&self, sandbox: Sandbox<'_>, peer: &Peer, route: &str) -> Result<Usage, Error> {
        let (lease, failed) = (sandbox.lease(), |error| Error::of_sandbox(&sandbox.id(), error));
        let ask = async {
            let leased = self.proxy.lease(&lease.namespace, &lease.id).await.map_err(failed)?;
            let request = Request::get(route).header(agent::TOKEN_HEADER, &lease.agent_token);
            let request = request.body(Empty::<Bytes>::new()).expect("a token fits in a header");
            let visit = Visit { door: Door::Agent, peer: peer.clone(), timeout: PATIENCE, until: None };
            let reply = self.proxy.visit(&leased, visit, request).await.map_err(failed)?.into_body();
            let reply = Limited::new(reply, REPLY_LIMIT).collect().await.ok();
            Ok::<_, Error>(reply.and_then(|reply| serde_json::from_slice(&reply.to_bytes()).ok()))
        };
        let usage = timeout(PATIENCE, ask).await.unwrap_or(Ok(None))?;
        usage.ok_or_else(|| Error::new(StatusCode::BAD_GATEWAY, "the sandbox's agent gave no metrics"))
    }

    /// The info of each. A sandbox whose agent does not answer is still shown, with a size of 0.
    pub async fn describe(&self, sandboxes: Vec<Sandbox<'_>>, peer: &Peer) -> Vec<Value> {
        let unknown = sandboxes.iter().filter(|sandbox| !self.sizes.contains_key(&sandbox.lease().id));
        let asking = Vec::from_iter(unknown.map(|sandbox| self.learn_size(*sandbox, peer)));
        let _ = timeout(PATIENCE, futures::stream::iter(asking).buffer_unordered(AT_ONCE).count()).await;
        let size = |sandbox: &Sandbox| self.sizes.get(&sandbox.lease().id).unwrap_or_default();
        sandboxes.iter().map(|sandbox| sandbox.info(&self.domain, size(sandbox))).collect()
    }

    async fn learn_size(&self, sandbox: Sandbox<'_>, peer: &Peer) {
        if let Ok(usage) = self.measure(sandbox, peer, "/metrics?sample=false").await {
            self.sizes.insert(sandbox.lease().id.clone(), usage.size());
        }
    }
}
