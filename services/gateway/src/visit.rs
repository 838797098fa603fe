//! A visitor's call to a preview. Its host is a secret, and so reaches no log and no trace.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::SystemTime;

use http::uri::Authority;
use http::{Request, Response};
use http_body_util::Either;
use hyper::body::Incoming;
use tokio::time::Instant;
use tracing::Span;
use warmpod_client::{ANY_NAMESPACE, Reason};
use warmpod_listen::{Client, Drained, drained};
use warmpod_proxy::{Door, Error, Leased, Peer, Visit, grpc, headers};

use crate::forward::Gateway;
use crate::metrics::{ERRORS, VISITS, outcome};
use crate::previews::Label;
use crate::respond::{Form, Outgoing, Relayed, refusal, watch_pace};

/// Less than for a caller, since anybody may send it.
const MOST_DISCARDED: usize = 16 << 20;

/// An ended lease has no token to check a label with. One answer for both also tells a forger nothing.
fn unknown() -> Error {
    Reason::LeaseNotFound
        .because("there is no such preview: its sandbox has ended, or the URL is wrong")
        .into()
}

/// A visitor is not told the names and addresses of what is inside the cluster.
fn for_visitor(error: Error) -> Error {
    let words = match error.reason() {
        _ if matches!(error, Error::NotListening(_)) => return error,
        Reason::LeaseNotFound | Reason::LeaseEnded => return unknown(),
        Reason::Forbidden | Reason::InvalidArgument | Reason::MethodNotAllowed => return error,
        Reason::PodFailed => "the sandbox's server could not be reached, or gave no HTTP response",
        Reason::DeadlineExceeded => "the sandbox's server did not answer in time",
        _ => {
            tracing::warn!(%error, "cannot serve a preview");
            "previews cannot be served now"
        }
    };
    error.reason().because(words).into()
}

impl Gateway {
    pub async fn handle_visit(
        self: Arc<Self>,
        client: Client,
        peer: Peer,
        request: Request<Incoming>,
    ) -> Result<Response<Outgoing>, Infallible> {
        let (began, form, version) = (Instant::now(), Form::for_visitor(&request), request.version());
        let result = self.show(peer, drained(request, MOST_DISCARDED)).await.map_err(for_visitor);
        VISITS.observe(outcome(&result), began.elapsed());
        let response = result.unwrap_or_else(|error| {
            ERRORS.inc(error.reason().as_str());
            refusal(error, form)
        });
        watch_pace(&client, &response, version);
        Ok(response)
    }

    async fn show(&self, peer: Peer, request: Request<Drained>) -> Result<Response<Outgoing>, Error> {
        let host = headers::host(&request).and_then(|host| Authority::try_from(host).ok());
        let read = self.previews.as_ref().zip(host).and_then(|(base, host)| base.read(&host));
        let (label, origin) = read.ok_or_else(unknown)?;
        let left = label.expires_at().duration_since(SystemTime::now()).map_err(|_| {
            let when = humantime::format_rfc3339_seconds(label.expires_at());
            Reason::Forbidden.because(format!("this preview expired at {when}: ask its owner for a new URL"))
        })?;
        let until = Some(Instant::now() + left);
        let leased = self.opened_by(&label).await?;
        let (door, is_grpc) =
            (Door::Page { port: label.port, origin: &origin }, grpc::is_grpc(request.headers()));
        let visit = Visit { door, peer, timeout: self.defaults.timeout, until };
        let response = self.proxy.visit(&leased, visit, request).await?;
        Ok(response
            .map(|reply| Either::Left(Relayed { reply, is_grpc, is_patient: false, _span: Span::none() })))
    }

    async fn opened_by(&self, label: &Label) -> Result<Leased, Error> {
        let leased = self.proxy.lease(ANY_NAMESPACE, &label.lease.to_string()).await?;
        let opens = self.defaults.serves(&leased.lease().namespace) && label.opens(leased.lease());
        opens.then_some(leased).ok_or_else(unknown)
    }
}
