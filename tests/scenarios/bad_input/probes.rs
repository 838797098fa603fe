use super::*;

/// A pod that runs this shell script for each connection, once it has read the request.
fn answering(reply: &str) -> Value {
    let script = format!("while read -r line && [ ${{#line}} -gt 1 ]; do :; done; {reply}");
    let server = json!({"command": ["nc", "-ll", "-p", "8080", "-e", "sh", "-c", script]});
    json!({"max": 1, "sharing": {"slots": 100}, "template": template(server, json!({}))})
}

#[test]
fn a_probe_reads_no_endless_reply_and_follows_no_redirect_to_another_host() {
    QUIET.run(async |stack| {
        // The services share this network namespace, so they would arrive here if they followed.
        let decoy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let location = format!("Location: http://{}/", decoy.local_addr().unwrap());
        let redirect = format!(r"printf 'HTTP/1.1 302 Found\r\n{location}\r\nContent-Length: 0\r\n\r\n'");
        let peaks = Peaks::of(stack);
        tokio::join!(
            fill_bystander(stack),
            stack.fill("redirect", answering(&redirect)),
            stack.fill("body", answering(r"printf 'HTTP/1.1 200 OK\r\n\r\n'; exec cat /dev/zero")),
            stack.apply("head", answering(r"printf 'HTTP/1.1 200 OK\r\nx: '; tr '\0' y </dev/zero")),
        );

        // Only the status counts, so the first two pass.
        for pool in ["redirect", "body"].repeat(10) {
            stack.client.acquire(pool, patiently()).await.unwrap();
        }
        let failed =
            async || stack.service("prober").metric(r#"warmpod_probes_total{result="failed"}"#).await;
        eventually("the third pod runs", async || {
            let pod = stack.pods("head").await.pop().unwrap_or_default();
            !pod.ip.is_empty() && stack.kubernetes.calls_ready(&format!("pods/{}", pod.name)).await
        })
        .await;
        let before = failed().await;
        eventually("it has failed five probes", async || failed().await >= before + 5.0).await;
        assert_eq!(stack.refusal("head").await.reason, Reason::PoolStarting);
        // The pod really does send an endless head, and has not merely failed to listen.
        let ip = stack.pods("head").await.remove(0).ip;
        eventually("the head is too large for another client too", async || {
            let reply = http().get(format!("http://{ip}:8080/")).send().await;
            reply.is_err_and(|error| format!("{error:?}").contains("TooLarge"))
        })
        .await;

        assert_bystander_is_served(stack).await;
        peaks.assert_bounded(stack);
        decoy.set_nonblocking(true).unwrap();
        assert_eq!(decoy.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    });
}
