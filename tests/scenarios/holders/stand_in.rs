//! Replies that no replica of this release can be made to give on demand.

use std::convert::Infallible;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::TcpListener;
use warmpod_client::v1::LeasedPod;

use warmpod_client::Config;

use super::*;

/// Answers every gRPC call on its nth connection with `reply(n)`. Returns its URL.
async fn serve(reply: impl Fn(usize) -> Result<Lease, Reason> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        for reply in (0..).map(reply) {
            let service = service_fn(move |_| std::future::ready(Ok::<_, Infallible>(respond(&reply))));
            let stream = TokioIo::new(listener.accept().await.unwrap().0);
            let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
            tokio::spawn(server.serve_connection(stream, service));
        }
    });
    url
}

pub fn respond(reply: &Result<Lease, Reason>) -> http::Response<tonic::body::Body> {
    let message = match reply {
        Ok(lease) => lease.encode_to_vec(),
        Err(reason) => return tonic::Status::from(reason.because("so it is")).into_http(),
    };
    let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    let trailers = http::HeaderMap::from_iter([(tonic::Status::GRPC_STATUS, 0.into())]);
    let body = Full::new(Bytes::from(frame)).with_trailers(std::future::ready(Some(Ok(trailers))));
    http::Response::new(tonic::body::Body::new(body))
}

/// An active lease of a day, which has this long to go.
pub fn ending_in(left: u64) -> Lease {
    let end = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + left;
    let time = |second| humantime::format_rfc3339(UNIX_EPOCH + seconds(second)).to_string();
    let times = json!({"createdAt": time(end - 86_400), "expiresAt": time(end), "maxExpiresAt": time(end)});
    let rest = json!({"id": "a", "state": "ACTIVE", "created": true, "ttl": "3600s", "pod": {"name": "p-1"}});
    serde_json::from_value(merge(times, rest)).unwrap()
}

#[tokio::test]
async fn the_command_warns_five_minutes_before_a_leases_last_end() {
    let lease = ending_in(303);
    let is_due = warmpod_client::Ending::of(&lease).unwrap().from;
    let url = serve(move |_| Ok(lease.clone())).await;
    let script = "echo holding a >&2; while kill -0 $PPID; do sleep 1; done";
    let mut command = Command::new(binary("warmpod"));
    let mut holder =
        Holder::start(command.env("WARMPOD_URL", url).args(["run", "p", "--", "sh", "-c", script])).await;
    assert_says(&holder.says("ENDING").await, "the lease ends at 2");
    assert!(SystemTime::now() >= is_due);
}

#[tokio::test]
async fn a_retry_leaves_a_replica_that_has_lost_its_database() {
    let url =
        serve(|connection| Err([Reason::StoreUnavailable, Reason::LeaseNotFound][connection.min(1)])).await;
    let mut config = Config::new(url, "default");
    config.retry_for = PATIENCE;
    let error = Client::new(config).unwrap().renew("a", None).await.unwrap_err();
    assert_eq!(error.reason, Reason::LeaseNotFound);
}

#[tokio::test]
async fn the_command_shows_refused_metadata_and_a_notice_that_it_does_not_know() {
    let messages = [("SILENT", "no answer"), ("METADATA_REFUSED", "not a number"), ("MOVING", "to the moon")];
    let lease = Lease {
        id: "a".into(),
        state: State::Active.into(),
        pod: Some(LeasedPod { name: "p-1".into(), ..LeasedPod::default() }),
        notices: vec![Notice::Silent.into(), 99],
        notice_messages: messages.map(|(notice, why)| (notice.into(), why.into())).into(),
        ..Lease::default()
    };
    let url = serve(move |_| Ok(lease.clone())).await;
    let warmpod = async |args: &[&str]| {
        let (code, output, errors) =
            outcome(Command::new(binary("warmpod")).env("WARMPOD_URL", &url).args(args)).await;
        assert_eq!(code, 0, "{errors}");
        (output, errors)
    };
    let messages = [
        "warmpod: pod p-1 has the notice METADATA_REFUSED: not a number",
        "warmpod: pod p-1 has the notice MOVING: to the moon",
        "warmpod: pod p-1 is SILENT: no answer",
    ];
    assert_eq!(Vec::from_iter(warmpod(&["run", "p", "--", "true"]).await.1.lines()), messages);
    for command in ["acquire", "get", "renew", "release"] {
        assert_says(&warmpod(&[command, "a", "-o", "json"]).await.0, "to the moon");
    }
}
