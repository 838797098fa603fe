//! What a preview's URL opens, for how long, and what it says when it opens nothing.

use std::time::SystemTime;

use futures::SinkExt;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;

use super::*;

const UNKNOWN: &str = "there is no such preview";

fn host(url: &str) -> &str {
    url.trim_start_matches("http://").trim_end_matches('/')
}

fn visit(gateway: &Gateway, url: &str, path: &str) -> RequestBuilder {
    http().get(format!("http://127.0.0.1:{}{path}", gateway.preview_port)).header("host", host(url))
}

/// A visitor's connections that would never end by themselves.
struct Open {
    socket: WebSocketStream<TcpStream>,
    events: reqwest::Response,
}

impl Open {
    async fn at(gateway: &Gateway, url: &str) -> Option<Open> {
        let connection = TcpStream::connect(("127.0.0.1", gateway.preview_port)).await.unwrap();
        let request = format!("ws://{}/socket", host(url));
        let mut socket = tokio_tungstenite::client_async(request, connection).await.ok()?.0;
        socket.send("hello".into()).await.ok()?;
        assert_eq!(socket.next().await?.ok()?, "hello".into());
        let events = visit(gateway, url, "/events").send().await.ok()?.error_for_status().ok()?;
        Some(Open { socket, events })
    }

    /// Returns when each was cut.
    async fn cut(mut self) -> [SystemTime; 2] {
        let socket = async {
            assert!(!matches!(self.socket.next().await, Some(Ok(_))));
            SystemTime::now()
        };
        let events = async {
            while let Ok(piece) = self.events.chunk().await {
                assert!(piece.is_some(), "a stream that was cut looks complete");
            }
            SystemTime::now()
        };
        timeout(PATIENCE, futures::future::join(socket, events)).await.expect("both are cut").into()
    }
}

async fn wrong_orders_are_refused(stack: &Stack, gateway: &Gateway, lease: &Lease) {
    let order = |lease, order| gateway.order(&stack.token, lease, order);
    assert_refused(order(lease, json!({"port": 49983})), 400, "the agent's own").await;
    assert_refused(order(lease, json!({"port": PORT, "ttl": "soon"})), 400, "not a duration").await;
    assert_refused(order(lease, json!({"port": "0".repeat(5000)})), 400, "up to 4096 bytes").await;
    let plain = stack.lease_of("plain").await;
    assert_refused(order(&plain, json!({"port": PORT})), 400, "pool plain has no `agent`").await;
}

async fn wrong_urls_are_refused(stack: &Stack, gateway: &Gateway, lease: &Lease, url: &str) {
    // In the lease's ID, the port and the signature.
    for place in [10, 27, 50] {
        let mut forged = host(url).to_owned();
        forged.replace_range(place..=place, if forged.as_bytes()[place] == b'0' { "1" } else { "0" });
        assert_refused(visit(gateway, &forged, "/"), 404, UNKNOWN).await;
    }
    assert_refused(visit(gateway, "localhost", "/"), 404, UNKNOWN).await;
    let vacant = gateway.preview(stack, lease, json!({"port": 3001})).await;
    assert_refused(
        visit(gateway, &vacant, "/").header("accept", "text/html"),
        502,
        "nothing listens on port 3001",
    )
    .await;
    // The port that takes tokens shows no page.
    assert_refused(http().get(&gateway.url).header("host", host(url)), 401, "no usable token").await;
}

async fn expiry_cuts_what_is_open(stack: &Stack, gateway: &Gateway, lease: &Lease) {
    let (made, open) = until("a short preview is opened in time", async || {
        let order = gateway.order(&stack.token, lease, json!({"port": PORT, "ttl": "3s"}));
        let made: Value = order.send().await.unwrap().json().await.unwrap();
        Open::at(gateway, made["url"].as_str().unwrap()).await.map(|open| (made, open))
    })
    .await;
    let expires_at = humantime::parse_rfc3339(made["expiresAt"].as_str().unwrap()).unwrap();
    assert!(open.cut().await.iter().all(|cut| *cut >= expires_at));
    assert_refused(visit(gateway, made["url"].as_str().unwrap(), "/"), 403, "this preview expired at").await;
}

#[test]
fn a_url_opens_one_port_at_any_replica_until_it_or_its_lease_ends() {
    Scenario::PLAIN.run(async |stack| {
        let sandboxes = merge(agent_pool(sandbox_image(), json!({})), json!({"max": 1}));
        tokio::join!(stack.fill("p", sandboxes), stack.fill("plain", json!({"max": 1})));
        let lease = serving(stack, "one").await;
        let maker = Gateway::start(stack, Some("http://localhost"), &[]).await;
        let url = maker.preview(stack, &lease, json!({"port": PORT})).await;
        maker.process.stop().await;
        let gateway = Gateway::start(stack, Some("http://localhost"), &[]).await;

        // Neither a caller's headers nor its tokens mean anything here.
        let request = visit(&gateway, &url, "/request").header("warmpod-port", "warmpod-agent");
        let seen =
            arrived(request.bearer_auth(&stack.token).header("x-access-token", &lease.agent_token)).await;
        assert_eq!(seen["host"], "localhost:3000");
        assert_eq!(
            arrived(visit(&gateway, &url, "/request").bearer_auth("own")).await["authorization"],
            "Bearer own"
        );

        wrong_orders_are_refused(stack, &gateway, &lease).await;
        wrong_urls_are_refused(stack, &gateway, &lease, &url).await;
        expiry_cuts_what_is_open(stack, &gateway, &lease).await;

        // A holder's socket would keep the lease alive.
        let open = Open::at(&gateway, &url).await.unwrap();
        stack.client.renew(&lease.id, Some(seconds(3))).await.unwrap();
        open.cut().await;
        assert_eq!(stack.client.get(&lease.id).await.unwrap().state(), State::Expired);
        assert_refused(visit(&gateway, &url, "/"), 404, UNKNOWN).await;
        assert!(!gateway.process.read_log().contains(&host(&url)[..61]));
    });
}
