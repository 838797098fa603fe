//! One call: who makes it, whether they may, and passing it on.

use std::convert::Infallible;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response};
use http_body_util::Either;
use hyper::body::Incoming;
use tokio::time::Instant;
use tracing::field::Empty;
use tracing::{Instrument, Span};
use warmpod_auth::Verb;
use warmpod_listen::{Client, Drained, drained};
use warmpod_proxy::{Call, Error, Limits, Peer, Proxy, Retry, Terms, grpc, headers};
use warmpod_runtime::span;
use warmpod_runtime::telemetry::{self, TRACEPARENT};

use crate::access::{Access, Role};
use crate::metrics::{CALLS, ERRORS, outcome};
use crate::previews::{self, Base};
use crate::respond::{Form, Outgoing, Relayed, refusal, watch_pace};
use crate::target::{Defaults, LONGEST_TIMEOUT, Route, Target};

/// Of a request that has been answered early, so that its caller gets to read the answer.
const MOST_DISCARDED: usize = 1 << 30;

pub struct Gateway {
    pub proxy: Proxy,
    pub access: Access,
    /// Without a collector a call gets no span, which would be a good part of its cost.
    pub traces: bool,
    pub defaults: Defaults,
    pub limits: Limits,
    pub previews: Option<Base>,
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
            let parent = telemetry::incoming(request.headers());
            span!(parent, "proxy", otel.kind = "server", namespace = Empty, pool = Empty, pod = Empty)
        } else {
            Span::none()
        };
        let forward = self.forward(peer, drained(request, MOST_DISCARDED), began, &span);
        let result = forward.instrument(span.clone()).await;
        CALLS.observe(outcome(&result), began.elapsed());
        let response = result.unwrap_or_else(|error| {
            let reason = error.reason().as_str();
            ERRORS.inc(reason);
            span.in_scope(|| {
                telemetry::fail(reason);
                tracing::debug!(reason, "refused a call");
            });
            refusal(error, form)
        });
        watch_pace(&client, &response, version);
        Ok(response)
    }

    async fn forward(
        &self,
        peer: Peer,
        mut request: Request<Drained>,
        began: Instant,
        span: &Span,
    ) -> Result<Response<Outgoing>, Error> {
        let checked = headers::check(&request);
        let given = std::mem::take(request.headers_mut());
        let authorization = given.get(AUTHORIZATION).map(HeaderValue::as_bytes);
        let caller = self.access.auth.identify(authorization).await?;
        checked?;
        let Target { namespace, route, port, timeout, is_fixed } = Target::of(&given, &self.defaults)?;
        let leased;
        let (pool, to) = match &route {
            Route::Pool(pool) => (*pool, None),
            Route::Lease(id) => {
                leased = Box::pin(self.proxy.lease(namespace, id)).await?;
                (leased.lease().pool.as_str(), Some(&leased))
            }
        };
        span.record("namespace", namespace).record("pool", pool);
        let is_for_gateway = request.uri().path() == previews::PATH;
        let is_for_agent = !is_for_gateway && to.is_some_and(|leased| leased.is_agent(port));
        let mut renews = false;
        match to {
            None => self.access.auth.require(&caller, Verb::Create, namespace, Some(pool)).await?,
            Some(leased) => {
                renews =
                    Box::pin(self.access.admit(&caller, leased, &given, is_for_agent)).await? == Role::Holder;
                if renews {
                    leased.renew_with(warmpod_auth::bearer(authorization).ok());
                }
            }
        }
        if is_for_gateway {
            return Box::pin(previews::make(self.previews.as_ref(), to, request)).await;
        }

        *request.headers_mut() = headers::for_pod(&given, peer);
        if self.traces
            && let Ok(trace) = HeaderValue::try_from(telemetry::traceparent(span))
            && !trace.is_empty()
        {
            request.headers_mut().insert(TRACEPARENT, trace);
        }
        // A file has any size, and a command may leave its input unread for any time.
        let (limits, usual_timeout) = match is_for_agent {
            true => (Limits { request: usize::MAX, ..self.limits }, LONGEST_TIMEOUT),
            false => (self.limits, self.defaults.timeout),
        };
        let timeout = timeout.unwrap_or(usual_timeout);
        let call = Call { namespace, pool, port, deadline: began + timeout, retry: Retry::AsDeclared };
        let terms = Terms { limits, silence: (!is_fixed).then_some(timeout), renews, until: None };
        let response = self.proxy.send(call, to, request, terms).await?;
        span.record("pod", response.body().pod());
        let (is_grpc, is_patient) = (grpc::is_grpc(&given), is_for_agent);
        Ok(response.map(|reply| Either::Left(Relayed { reply, is_grpc, is_patient, _span: span.clone() })))
    }
}
