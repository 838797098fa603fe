//! One call: who makes it, whether they may, and passing it on.

use std::convert::Infallible;
use std::sync::Arc;

use http::header::{AUTHORIZATION, CONTENT_LENGTH, UPGRADE};
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body_util::Either;
use hyper::body::Incoming;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use tracing::field::Empty;
use tracing::{Instrument, Span};
use warmpod_auth::{Auth, Caller, Verb};
use warmpod_client::Reason;
use warmpod_listen::{Client, Drained, drained};
use warmpod_proxy::{Call, Error, Leased, Limits, Proxy, Retry, grpc};
use warmpod_runtime::span;
use warmpod_runtime::telemetry::{self, TRACEPARENT};

use crate::headers::{self, Peer};
use crate::metrics::{CALLS, ERRORS, OUTCOMES};
use crate::respond::{Form, Outgoing, Relayed, refusal};
use crate::target::{Defaults, Route, Target};

/// Of a request that has been answered early, so that its caller gets to read the answer.
const MOST_DISCARDED: usize = 1 << 30;

pub struct Gateway {
    pub proxy: Proxy,
    pub auth: Auth,
    pub checks_holders: bool,
    /// Without a collector a call gets no span, which would be a good part of its cost.
    pub traces: bool,
    pub defaults: Defaults,
    pub limits: Limits,
    pub tunnels: TaskTracker,
}

impl Gateway {
    pub async fn handle(
        self: Arc<Self>,
        client: Client,
        peer: Peer,
        request: Request<Incoming>,
    ) -> Result<Response<Outgoing>, Infallible> {
        let (began, form, version) = (Instant::now(), Form::of(&request), request.version());
        let span = if self.traces {
            let parent = request.headers().get(TRACEPARENT).and_then(|value| value.to_str().ok());
            span!(
                parent.unwrap_or_default(),
                "proxy",
                otel.kind = "server",
                namespace = Empty,
                pool = Empty,
                pod = Empty
            )
        } else {
            Span::none()
        };
        let (outcome, response) = match self
            .forward(peer, drained(request, MOST_DISCARDED), began, &span)
            .instrument(span.clone())
            .await
        {
            Ok(response) => (OUTCOMES[usize::from(response.status().as_u16() / 100).min(5)], response),
            Err(error) => {
                let reason = error.reason().as_str();
                ERRORS.inc(reason);
                span.in_scope(|| {
                    telemetry::fail(reason);
                    tracing::debug!(reason, "refused a call");
                });
                (OUTCOMES[0], refusal(error, form))
            }
        };
        let is_stream = match response.body() {
            Either::Left(relayed) => relayed.reply.is_stream(),
            Either::Right(_) => response.status() == StatusCode::SWITCHING_PROTOCOLS,
        };
        // HTTP/2 has its pings for this.
        client.set_must_keep_up(is_stream && version != Version::HTTP_2);
        CALLS.observe(outcome, began.elapsed());
        Ok(response)
    }

    async fn forward(
        &self,
        peer: Peer,
        mut request: Request<Drained>,
        began: Instant,
        span: &Span,
    ) -> Result<Response<Outgoing>, Error> {
        let mut given = std::mem::take(request.headers_mut());
        // HTTP/1.0 has no upgrades.
        if request.version() != Version::HTTP_11 {
            given.remove(UPGRADE);
        }
        let authorization = given.get(AUTHORIZATION).map(HeaderValue::as_bytes);
        let caller = self.auth.identify(authorization).await?;
        if request.method() == Method::CONNECT {
            return Err(Reason::MethodNotAllowed.because("the gateway does not take CONNECT").into());
        }
        headers::check(&given)?;
        let Target { namespace, route, port, timeout, is_fixed } = Target::of(&given, &self.defaults)?;
        let leased;
        let (pool, to) = match &route {
            Route::Pool(pool) => (*pool, None),
            Route::Lease(id) => {
                leased = Box::pin(self.held_by(&caller, namespace, id)).await?;
                (leased.lease().pool.as_str(), Some(&leased))
            }
        };
        span.record("namespace", namespace).record("pool", pool);
        self.auth.require(&caller, Verb::Create, namespace, Some(pool)).await?;
        if let Some(leased) = to {
            leased.renew_with(warmpod_auth::bearer(authorization).ok());
        }

        // A caller's HTTP/2 says nothing of the pod's: only gRPC needs it.
        let is_grpc = grpc::is_grpc(&given);
        *request.version_mut() = if is_grpc { Version::HTTP_2 } else { Version::HTTP_11 };
        *request.headers_mut() = headers::for_pod(&given, peer);
        if self.traces
            && let Ok(trace) = HeaderValue::try_from(telemetry::traceparent(span))
            && !trace.is_empty()
        {
            request.headers_mut().insert(TRACEPARENT, trace);
        }
        let upgrade = headers::upgrade(&given).map(|_| hyper::upgrade::on(&mut request));
        let call = Call { namespace, pool, port, deadline: began + timeout, retry: Retry::AsDeclared };
        let silence = (!is_fixed).then_some(timeout);
        let mut response = self.proxy.send(call, to, request, self.limits, silence).await?;
        span.record("pod", response.body().pod());

        if headers::has_unknown_coding(response.headers()) {
            let pod = response.body().pod();
            return Err(Error::PodFailed(format!("pod {pod} used a transfer-encoding other than chunked")));
        }
        // It is forbidden there, and HTTP/2 clients fail the call for it.
        if response.status() == StatusCode::NO_CONTENT {
            response.headers_mut().remove(CONTENT_LENGTH);
        }
        let is_upgrade = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        headers::for_caller(response.headers_mut(), is_upgrade, to.and_then(Leased::ends_in));
        *response.version_mut() = Version::default();
        if !is_upgrade {
            return Ok(response.map(|reply| Either::Left(Relayed { reply, is_grpc, _span: span.clone() })));
        }
        let unasked =
            || Error::PodFailed(format!("pod {} switched protocols unasked", response.body().pod()));
        let (caller, pod) = (upgrade.ok_or_else(unasked)?, hyper::upgrade::on(&mut response));
        Ok(response.map(|reply| {
            self.tunnels.spawn(reply.tunnel(caller, pod));
            Either::Right(Default::default())
        }))
    }

    async fn held_by(&self, caller: &Caller, namespace: &str, id: &str) -> Result<Leased, Error> {
        let leased = self.proxy.lease(namespace, id).await?;
        if self.checks_holders && leased.lease().holder != caller.name() {
            return Err(Reason::Forbidden
                .because(format!("{} does not hold lease {id}", caller.name()))
                .into());
        }
        Ok(leased)
    }
}
