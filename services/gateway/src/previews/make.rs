//! The call that makes a preview's URL.

use std::time::SystemTime;

use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response};
use http_body_util::Either;
use serde_json::json;
use warmpod_client::Reason;
use warmpod_listen::{Drained, Unread};
use warmpod_proxy::{Error, Leased};

use super::base::Base;
use super::label::Label;
use super::order::Order;
use crate::respond::Outgoing;

pub const PATH: &str = "/.warmpod/previews";
const BODY_LIMIT: usize = 4096;

/// For a caller who has been admitted to the lease.
pub async fn make(
    base: Option<&Base>,
    leased: Option<&Leased>,
    request: Request<Drained>,
) -> Result<Response<Outgoing>, Error> {
    if request.method() != Method::POST {
        return Err(Reason::MethodNotAllowed.because(format!("{PATH} takes only POST")).into());
    }
    let off = || {
        let how = "--preview-url, or gateway.previews.url in the chart";
        Reason::RouteNotFound.because(format!("this gateway serves no previews: it needs {how}"))
    };
    let base = base.ok_or_else(off)?;
    let no_lease = || Reason::InvalidArgument.because("a preview is of a lease: name one in warmpod-lease");
    let leased = leased.ok_or_else(no_lease)?;
    leased.check_agent("a preview")?;

    let Order { port, ttl } = Order::parse(&request.into_body().read(BODY_LIMIT).await.map_err(unread)?)?;
    let label = Label::sign(leased.lease(), port, SystemTime::now() + ttl);
    let label =
        label.ok_or_else(|| Reason::Internal.because("the lease's ID or the clock does not fit a URL"))?;

    let expires_at = humantime::format_rfc3339_seconds(label.expires_at()).to_string();
    let made = json!({"url": base.url(&label), "expiresAt": expires_at});
    let mut response = Response::new(Either::Right(format!("{made}\n").into()));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

fn unread(why: Unread) -> Error {
    let problem = match why {
        Unread::TooSlow => return Error::Deadline("the request's body did not end in time".into()),
        Unread::TooLarge => "it has more".into(),
        Unread::Broken(error) => error.to_string(),
    };
    Reason::InvalidArgument
        .because(format!("cannot read a body of up to {BODY_LIMIT} bytes: {problem}"))
        .into()
}
