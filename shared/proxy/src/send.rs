//! A streamed call, from the request's head to the response's.

use std::io;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, UPGRADE};
use http::{Request, Response, StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::Body;

use crate::deadline::Deadline;
use crate::journey::{Hold, Journey};
use crate::upload::Upload;
use crate::{Call, Error, Leased, Proxy, Reply, Terms, grpc, headers, tokens};

impl Proxy {
    /// Streams a call whose headers come from [`headers::for_pod`]. The deadline is for the response's head, and the
    /// lease is busy until the response's end. With `to`, the call goes to that lease's pod and no other. After a 101,
    /// a task passes the bytes both ways.
    pub async fn send(
        &self,
        call: Call<'_>,
        to: Option<&Leased>,
        mut request: Request<
            impl Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
        >,
        Terms { limits, silence, renews, until }: Terms,
    ) -> Result<Response<Reply>, Error> {
        // No other version has upgrades.
        if request.version() != Version::HTTP_11 {
            request.headers_mut().remove(UPGRADE);
            request.headers_mut().remove(CONNECTION);
        }
        let upgrade = headers::upgrade(request.headers()).is_some().then(|| hyper::upgrade::on(&mut request));
        let (mut head, body) = request.into_parts();
        // A caller's HTTP/2 says nothing of the pod's: only gRPC needs it.
        head.version = if grpc::is_grpc(&head.headers) { Version::HTTP_2 } else { Version::HTTP_11 };
        let is_for_agent = to.is_some_and(|leased| leased.is_agent(call.port));
        if !is_for_agent {
            tokens::withhold_agents(&mut head.headers);
        } else if let Some(leased) = to.filter(|leased| leased.lease().recycled) {
            // Otherwise the agent's refusal of some other token would pass for the lease's end.
            leased.require_token(&head.headers, "this pod serves one lease after another")?;
        }

        let (deadline, hold) =
            (Deadline::new(call.deadline, silence).cut_at(until), Hold::Briefly(limits.replay));
        let body = body.map_err(io::Error::other).boxed_unsync();
        let upload = Upload::streamed(body, limits.request, deadline.clone())?;
        let mut response =
            Journey { shared: &self.0, call, deadline, to, renews, head, upload, hold }.run().await?;

        let failed = |reply: &Reply, how| Error::PodFailed(format!("pod {} {how}", reply.pod()));
        if headers::has_unknown_coding(response.headers()) {
            return Err(failed(response.body(), "used a transfer-encoding other than chunked"));
        }
        // It is forbidden there, and HTTP/2 clients fail the call for it.
        if response.status() == StatusCode::NO_CONTENT {
            response.headers_mut().remove(CONTENT_LENGTH);
        }
        let is_upgrade = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        headers::for_caller(response.headers_mut(), is_upgrade, to.and_then(Leased::ends_in));
        *response.version_mut() = Version::default();
        if is_upgrade {
            let caller = upgrade.ok_or_else(|| failed(response.body(), "switched protocols unasked"))?;
            let pod = hyper::upgrade::on(&mut response);
            self.0.sockets.spawn(response.body_mut().tunnel(caller, pod, is_for_agent));
        }
        Ok(response)
    }

    /// Waits for the upgraded connections, which a listener does not. Call it once the listener has ended, since a call in
    /// flight may still become one.
    pub(crate) async fn sockets_closed(&self) {
        self.0.sockets.close();
        self.0.sockets.wait().await;
    }
}
