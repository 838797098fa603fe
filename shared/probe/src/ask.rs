//! One probe's exchange with a pod.

mod redirect;
mod tcp;

use std::net::SocketAddr;

use http::HeaderMap;
use http::response::Parts;
use warmpod_model::{Check, Probe};

use self::redirect::Target;
use crate::connection::{connect, hang_up};
use crate::failure::Failure;
use crate::{UID_HEADER, Urgency, grpc, http1, tls};

/// As for the kubelet, the tenth redirect fails.
const MOST_REQUESTS: usize = 10;

/// The headers of a reply that passes.
pub async fn ask(probe: &Probe, address: SocketAddr, urgency: Urgency) -> Result<HeaderMap, Failure> {
    match &probe.check {
        Check::Kubelet => Ok(HeaderMap::new()),
        Check::Tcp => tcp::check(address, probe.timeout, urgency).await.map(|()| HeaderMap::new()),
        Check::Http { path, headers, tls } => {
            follow(Target { address, tls: *tls, path: path.clone(), headers: headers.clone() }).await
        }
        Check::Grpc { service } => Box::pin(grpc::check(connect(address).await?, address, service)).await,
    }
}

/// The last reply's headers, with the UID that any reply on the way named.
async fn follow(mut target: Target) -> Result<HeaderMap, Failure> {
    let mut named = None;
    for redirects in 0..MOST_REQUESTS {
        let explain = |failure| match redirects {
            0 => failure,
            _ => Failure::Other(format!("after a redirect: {failure}")),
        };
        let mut head = get(&target).await.map_err(explain)?;
        if let Some(uid) = head.headers.get(UID_HEADER)
            && named.get_or_insert_with(|| uid.clone()) != uid
        {
            return Err(explain(Failure::Other(format!("another pod answered: its {UID_HEADER} differs"))));
        }
        if !head.status.is_success() && !head.status.is_redirection() {
            return Err(explain(Failure::Other(format!("status {}", head.status))));
        }
        let Some(next) = target.after(&head)? else {
            if let Some(uid) = named {
                head.headers.insert(UID_HEADER, uid);
            }
            return Ok(head.headers);
        };
        target = next;
    }
    Err(Failure::Other(format!("stopped after {MOST_REQUESTS} redirects")))
}

async fn get(target: &Target) -> Result<Parts, Failure> {
    let Target { address, path, headers, .. } = target;
    let mut stream = connect(*address).await?;
    if target.tls {
        let over_tls =
            async { http1::get(tls::connect(stream, *address).await?, *address, path, headers).await };
        return Box::pin(over_tls).await;
    }
    let head = http1::get(&mut stream, *address, path, headers).await?;
    hang_up(stream);
    Ok(head)
}
