//! One request: its route, its span and its metrics.

use std::convert::Infallible;
use std::sync::Arc;

use http::{Method, Request, Response, StatusCode, Version};
use http_body_util::Either;
use hyper::body::Incoming;
use tokio::time::Instant;
use tracing::field::Empty;
use tracing::{Instrument, Span};
use warmpod_listen::{Client, drained};
use warmpod_proxy::Peer;
use warmpod_runtime::{span, telemetry};

use crate::adapter::Adapter;
use crate::metrics::{CALLS, ERRORS};
use crate::respond::{self, Outgoing};
use crate::route::Route;

/// Of a request that has been answered early, so that its caller gets to read the answer.
const MOST_DISCARDED: usize = 1 << 30;

impl Adapter {
    pub async fn handle(
        self: Arc<Self>,
        client: Client,
        peer: Peer,
        request: Request<Incoming>,
    ) -> Result<Response<Outgoing>, Infallible> {
        let (began, version, is_head) = (Instant::now(), request.version(), request.method() == Method::HEAD);
        let route = Route::of(&request);
        let name = route.as_ref().map_or("other", Route::name);
        let is_page = matches!(&route, Ok(Route::Sandbox(address)) if address.is_page());
        // It has no host, path or ID, since each of those may open a sandbox.
        let span = if self.traces {
            let parent = telemetry::incoming(request.headers());
            span!(parent, "e2b", otel.kind = "server", route = name, pool = Empty, lease = Empty)
        } else {
            Span::none()
        };
        let request = drained(request, MOST_DISCARDED);
        let answer = async {
            match route? {
                Route::Api(call) => Box::pin(self.control(call, peer, request)).await,
                Route::Sandbox(address) => self.relay(address, peer, request).await,
                Route::SignedFile => Box::pin(self.relay_signed(peer, request)).await,
            }
        };
        let response = answer.instrument(span.clone()).await.unwrap_or_else(|error| {
            ERRORS.inc(error.status.as_str());
            span.in_scope(|| {
                telemetry::fail(error.status.as_str());
                tracing::debug!(route = name, status = error.status.as_u16(), "refused a call");
            });
            respond::refusal(error, is_head)
        });
        let is_stream = response.status() == StatusCode::SWITCHING_PROTOCOLS
            || matches!(response.body(), Either::Left(reply) if reply.is_stream());
        // The SDK reads nothing of a background command until it is waited for. HTTP/2 has its pings for this.
        client.set_must_keep_up(is_stream && is_page && version != Version::HTTP_2);
        CALLS.observe(name, began.elapsed());
        Ok(response)
    }
}
