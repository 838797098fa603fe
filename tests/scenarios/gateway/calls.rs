use futures::SinkExt;
use tokio_tungstenite::tungstenite::Message;

use super::*;

const FIVE_MIB: usize = 5 << 20;

#[test]
fn any_call_passes_through_and_every_lease_goes_back_at_shutdown() {
    Scenario::PLAIN.run(async |stack| {
        let ports = json!([{"name": "closed", "containerPort": 81}, {"name": "http", "containerPort": 8080}]);
        let template = template(json!({"ports": ports}), json!({}));
        let spec = json!({"max": 1, "sharing": {"slots": 4, "repeatable": true}, "template": template});
        let pods = stack.fill("p", spec).await;
        let flags = [PATIENT, &["--pool", "p", "--port", "http", "--max-request-size", "6Mi"]].concat();
        let (gateway, caller) = start(stack, &flags).await;

        http_arrives_as_sent_but_for_the_token(&caller).await;
        grpc_streams_both_ways_with_its_trailers(&caller).await;
        large_bodies_pass_up_to_the_limit(&caller).await;

        let mut socket = caller.socket(pool("p")).await;
        for message in [Message::text("a secret"), Message::binary(vec![7; 1 << 20])] {
            socket.send(message.clone()).await.unwrap();
            assert!(socket.next().await.unwrap().unwrap() == message);
        }
        drop(socket);

        let ever = async || stack.client.leases(Some("p"), true).await.unwrap().len();
        eventually("steady calls take no new lease", async || {
            let before = ever().await;
            for _ in 0..30 {
                caller.echo(("x-names", "no pool"), "").await;
            }
            ever().await == before
        })
        .await;
        assert_refused(caller.get(("warmpod-port", "web"), "/"), 400, "INVALID_ARGUMENT", "\"http\"").await;
        assert!(gateway.metric("warmpod_gateway_call_seconds_count{outcome=\"2xx\"}").await >= 30.0);
        assert!(gateway.metric("warmpod_proxy_leases").await >= 1.0);

        let before = arrivals(&pods).await;
        let in_flight = caller.echo(pool("p"), "until=go");
        arrived(&pods, before + 1).await;
        gateway.signal(Signal::SIGTERM);
        eventually("it stops listening", async || TcpStream::connect(&caller.address).await.is_err()).await;
        open(&pods[0], "go").await;
        in_flight.await;
        gateway.stop().await;
        assert_eq!(live_leases(stack, "p").await, []);
    });
}

async fn http_arrives_as_sent_but_for_the_token(caller: &Caller) {
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let request = caller.request(Method::PATCH, pool("p"), "/headers?a=%20b").header("traceparent", trace);
    let request = request.header("x-mine", "kept").header("connection", "x-hop").header("x-hop", "dropped");
    let seen: Value = request.send().await.unwrap().json().await.unwrap();
    let expected = json!({
        ":target": "PATCH /headers?a=%20b",
        "accept": "*/*",
        "content-length": "0",
        "host": caller.address,
        "traceparent": trace,
        "x-forwarded-for": "127.0.0.1",
        "x-forwarded-proto": "http",
        "x-mine": "kept",
    });
    assert_eq!(seen, expected);

    let response = caller.get(pool("p"), "/files/missing").send().await.unwrap();
    assert_eq!((response.status().as_u16(), response.headers().get("warmpod-error")), (404, None));
    let response = caller.request(Method::HEAD, pool("p"), "/healthz").send().await.unwrap();
    assert_eq!(response.headers()["content-length"], "3");
}

async fn grpc_streams_both_ways_with_its_trailers(caller: &Caller) {
    caller.check(pool("p")).await.unwrap();
    assert_status(caller.check(pool("none")).await.unwrap_err(), Code::NotFound, "POOL_NOT_FOUND");

    let mut talk = caller.stream(pool("p"), &[("grpc-timeout", "1H")]).await;
    for text in ["one", &"x".repeat(FIVE_MIB), &"y".repeat(FIVE_MIB), "four"] {
        talk.assert_echoes(text).await;
    }
    talk.say.close_channel();
    assert_eq!(talk.next().await.unwrap(), None);
    let trailers = talk.replies.trailers().await.unwrap().unwrap();
    let left = trailers.get("echo-timeout").unwrap().to_str().unwrap().trim_end_matches('m');
    assert!((3_000_000..=3_600_000).contains(&left.parse::<u32>().unwrap()));

    let mut talk = caller.stream(pool("p"), &[("echo-status", "14")]).await;
    talk.say.close_channel();
    assert_eq!(talk.next().await.unwrap_err().code(), Code::Unavailable);
}

async fn large_bodies_pass_up_to_the_limit(caller: &Caller) {
    let body = Vec::from_iter((0..FIVE_MIB).map(|index| (index % 251) as u8));
    let response = caller.request(Method::PUT, pool("p"), "/echo").body(body.clone()).send().await.unwrap();
    assert!(response.bytes().await.unwrap() == body);

    // Only announced, since the refusal does not wait for the body.
    let request = caller.request(Method::PUT, pool("p"), "/echo").header("content-length", 7 << 20);
    assert_refused(request, 413, "REQUEST_TOO_LARGE", "limit of 6291456 bytes").await;
}
