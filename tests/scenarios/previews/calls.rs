//! Calls by lease to the agent, and to ports through it.

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

const MEBIBYTE: usize = 1 << 20;

fn to_port(gateway: &Gateway, token: &str, lease: &Lease, port: &str) -> RequestBuilder {
    gateway.call(Method::GET, token, lease, "/request").header("warmpod-port", port)
}

fn peak_memory(process: &Process) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024
}

async fn a_large_file_passes_in_constant_memory(gateway: &Gateway, agent: &Agent) {
    let (before, piece) =
        (peak_memory(&gateway.process), Bytes::from_iter((0..MEBIBYTE).map(|at| (at % 251) as u8)));
    let content = futures::stream::repeat(piece.clone()).take(256).map(Ok::<_, std::io::Error>);
    let began = std::time::Instant::now();
    agent.upload("/tmp/large", None, content).await.unwrap();
    let uploaded = began.elapsed();

    let (twice, mut download, mut length) = (piece.repeat(2), agent.download("/tmp/large").await.unwrap(), 0);
    while let Some(bytes) = download.next().await {
        for part in bytes.unwrap().chunks(MEBIBYTE) {
            assert!(twice[length % MEBIBYTE..].starts_with(part), "the file differs after {length} bytes");
            length += part.len();
        }
    }
    assert_eq!(length, 256 * MEBIBYTE);
    let growth = peak_memory(&gateway.process) - before;
    println!("in: {uploaded:?}; out: {:?}; the gateway grew by {growth} bytes", began.elapsed() - uploaded);
    assert!(growth < 32 * MEBIBYTE);
}

/// The agent has room for only 256 connections that have shown no token.
async fn a_burst_is_not_taken_for_a_flood_of_strangers(gateway: &Gateway, token: &str, lease: &Lease) {
    let request = format!(
        "GET /envs HTTP/1.0\r\nauthorization: Bearer {token}\r\nwarmpod-lease: {}\r\n\
         warmpod-port: warmpod-agent\r\nx-access-token: {}\r\n\r\n",
        lease.id, lease.agent_token
    );
    let mut connections = Vec::new();
    for _ in 0..600 {
        connections.push(TcpStream::connect(gateway.url.trim_start_matches("http://")).await.unwrap());
    }
    // So that it finds all the calls at once.
    gateway.process.signal(Signal::SIGSTOP);
    for connection in &mut connections {
        connection.write_all(request.as_bytes()).await.unwrap();
    }
    gateway.process.signal(Signal::SIGCONT);
    for mut connection in connections {
        let mut reply = String::new();
        connection.read_to_string(&mut reply).await.unwrap();
        assert!(reply.starts_with("HTTP/1.0 200"), "{reply}");
    }
}

async fn the_agents_own_upgrade_passes(agent: &Agent) {
    let mut tunnel = agent.connect_port(PORT).await.unwrap();
    tunnel.write_all(b"GET /request HTTP/1.0\r\n\r\n").await.unwrap();
    let mut reply = String::new();
    tunnel.read_to_string(&mut reply).await.unwrap();
    assert_says(&reply, r#""path": "/request""#);
}

async fn a_number_reaches_a_server_on_loopback(gateway: &Gateway, token: &str, lease: &Lease) {
    let call = |port| to_port(gateway, token, lease, port).header("x-access-token", &lease.agent_token);
    let with_login = arrived(call("3000").header("warmpod-pod-authorization", "Basic own")).await;
    assert_eq!(with_login["authorization"], "Basic own");
    eventually("two calls share a connection", async || {
        arrived(call("3000")).await["peer"] == arrived(call("3000")).await["peer"]
    })
    .await;
    assert_refused(call("3001"), 502, "nothing listens on port 3001").await;
    assert_refused(call("49983"), 400, "the agent's own").await;
    assert_refused(call("70000"), 400, "from 1 to 65535").await;
}

async fn only_those_who_may_have_the_token_get_in(stack: &Stack, gateway: &Gateway, lease: &Lease) {
    let manager = stack.kubernetes.caller("manager", &["create", "list", "manage"], &["p"]).await;
    assert_refused(to_port(gateway, &manager, lease, "3000"), 403, "does not hold").await;
    assert_refused(to_port(gateway, &manager, lease, "warmpod-agent"), 403, "does not hold").await;
    assert_refused(gateway.order(&manager, lease, json!({"port": PORT})), 403, "does not hold").await;

    // This one knows no callers, and must not lend them its own right to the token.
    let open = Gateway::start(stack, Some("http://localhost"), &["--auth", "none"]).await;
    let call = || to_port(&open, "anybody", lease, "3000");
    assert_refused(call(), 403, "send the lease's agentToken").await;
    assert_refused(call().header("x-access-token", "wpa_guess"), 403, "send the lease's agentToken").await;
    assert_refused(open.order("anybody", lease, json!({"port": PORT})), 403, "send the lease's agentToken")
        .await;
    let to_agent = open.call(Method::GET, "anybody", lease, "/envs").header("warmpod-port", "warmpod-agent");
    assert_eq!(to_agent.send().await.unwrap().status(), 401);
    arrived(call().header("x-access-token", &lease.agent_token)).await;
}

async fn a_guest_gets_in_but_does_not_keep_the_lease_alive(stack: &Stack, gateway: &Gateway, lease: &Lease) {
    let guest = stack.kubernetes.caller("guest", &["connect"], &["p"]).await;
    let status =
        async || to_port(gateway, &guest, lease, "3000").send().await.map(|it| it.status().as_u16()).ok();
    eventually("the verb connect opens another's pod", async || status().await == Some(200)).await;
    stack.client.renew(&lease.id, Some(seconds(2))).await.unwrap();
    eventually("the lease expires under the guest's calls", async || status().await == Some(409)).await;
}

#[test]
fn a_holder_reaches_the_agent_and_any_port() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", merge(agent_pool(sandbox_image(), json!({})), json!({"max": 1}))).await;
        let lease = serving(stack, "one").await;
        let gateway = Gateway::start(stack, None, &[]).await;
        let agent = Agent::through(&gateway.url, &stack.client, &lease).unwrap();

        a_large_file_passes_in_constant_memory(&gateway, &agent).await;
        a_burst_is_not_taken_for_a_flood_of_strangers(&gateway, &stack.token, &lease).await;
        the_agents_own_upgrade_passes(&agent).await;
        a_number_reaches_a_server_on_loopback(&gateway, &stack.token, &lease).await;
        only_those_who_may_have_the_token_get_in(stack, &gateway, &lease).await;
        assert_refused(gateway.order(&stack.token, &lease, json!({"port": PORT})), 404, "--preview-url")
            .await;

        // No server answers within this gateway's timeout, which the agent is not held to.
        let hasty = Gateway::start(stack, None, &["--timeout", "1ms"]).await;
        let agent = Agent::through(&hasty.url, &stack.client, &lease).unwrap();
        assert_eq!(agent.run(["sh", "-c", "sleep 0.2; echo late"]).await.unwrap().stdout, b"late\n");

        a_guest_gets_in_but_does_not_keep_the_lease_alive(stack, &gateway, &lease).await;
    });
}
