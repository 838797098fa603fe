use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::certificates::old_server;
use super::*;

/// Answers with each status and headers in turn, where SELF is its address, and hands over the requests.
async fn script(listen: &str, replies: &[&str]) -> (SocketAddr, UnboundedReceiver<String>) {
    let listener = TcpListener::bind(listen).await.unwrap();
    let (address, (heard, requests)) = (listener.local_addr().unwrap(), unbounded_channel());
    let replies = Vec::from_iter(replies.iter().map(|reply| reply.replace("SELF", &address.to_string())));
    tokio::spawn(async move {
        for reply in replies {
            let (mut stream, mut request) = (listener.accept().await.unwrap().0, Vec::new());
            while !request.ends_with(b"\r\n\r\n") {
                request.push(stream.read_u8().await.unwrap());
            }
            heard.send(String::from_utf8(request).unwrap()).unwrap();
            stream.write_all(format!("HTTP/1.1 {reply}\r\n\r\n").as_bytes()).await.unwrap();
        }
    });
    (address, requests)
}

async fn verdict(replies: &[&str]) -> Result<(), String> {
    let (address, _requests) = script("127.0.0.1:0", replies).await;
    patiently(http(), address).await
}

#[tokio::test]
async fn the_verdict_is_that_of_the_place_that_a_redirect_leads_to() {
    for listen in ["127.0.0.1:0", "[::1]:0"] {
        for status in [301, 302, 303, 307, 308] {
            for location in ["/a?secret", "http://SELF/a?secret", "//SELF/a?secret"] {
                let redirect = format!("{status} Moved\r\nLocation: {location}");
                let (address, _requests) = script(listen, &[&redirect, "200 OK", &redirect, "503 No"]).await;
                assert_eq!(patiently(http(), address).await, Ok(()));
                let error =
                    format!("GET /healthz on {address}: after a redirect: status 503 Service Unavailable");
                assert_eq!(patiently(http(), address).await, Err(error));
            }
        }
    }
}

#[tokio::test]
async fn a_redirect_may_change_the_port_and_the_scheme() {
    let secure = old_server(&rustls::version::TLS13, "HTTP/1.1 500 No\r\n\r\n").await;
    let error = verdict(&[&format!("302 Found\r\nLocation: https://{secure}/")]).await.unwrap_err();
    assert!(error.ends_with("status 500 Internal Server Error"), "{error}");
    let error = verdict(&["302 Found\r\nLocation: ftp://SELF/"]).await.unwrap_err();
    assert!(error.ends_with("a redirect to no HTTP or HTTPS URL"), "{error}");
}

#[tokio::test]
async fn a_redirect_to_another_host_or_to_nowhere_passes_and_is_not_followed() {
    let (other, mut heard) = script("127.0.0.2:0", &["500 No"]).await;
    for reply in [
        &format!("302 Found\r\nLocation: http://{other}/"),
        &format!("302 Found\r\nLocation: //{other}/"),
        &format!("302 Found\r\nLocation: http://SELF@{other}/"),
        "302 Found",
        "304 Not Modified\r\nLocation: /",
    ] {
        assert_eq!(verdict(&[reply, "500 No"]).await, Ok(()), "{reply}");
    }
    assert!(heard.try_recv().is_err());
}

#[tokio::test]
async fn the_tenth_redirect_fails() {
    let after =
        async |count| verdict(&[vec!["302 Found\r\nLocation: /"; count], vec!["200 OK"]].concat()).await;
    assert_eq!(after(9).await, Ok(()));
    assert!(after(10).await.unwrap_err().ends_with("stopped after 10 redirects"));
}

#[tokio::test]
async fn the_probes_headers_go_along_but_its_host_only_to_a_relative_location() {
    let replies = ["302 Found\r\nLocation: c?d#e", "302 Found\r\nLocation: http://SELF/f", "200 OK"];
    let (address, mut requests) = script("127.0.0.1:0", &replies).await;
    let headers = vec![("Host".into(), "app.test".into()), ("X-Key".into(), "1".into())];
    assert_eq!(patiently(Check::Http { path: "/a/b".into(), headers, tls: false }, address).await, Ok(()));
    for (path, host) in [("/a/b", "app.test"), ("/a/c?d", "app.test"), ("/f", &address.to_string())] {
        let request = requests.recv().await.unwrap();
        for part in [&format!("GET {path} HTTP"), &format!("Host: {host}\r"), "X-Key: 1\r"] {
            assert!(request.contains(part), "{request}");
        }
    }
}

#[tokio::test]
async fn a_uid_counts_on_whichever_reply_it_comes() {
    let naming = |reply: &str, uid: Option<&str>| match uid {
        Some(uid) => format!("{reply}\r\nWarmpod-Pod-Uid: {uid}"),
        None => reply.into(),
    };
    let (own, other) = (Some("the-uid"), Some("other"));
    for (first, last, passes) in [
        (own, None, true),
        (own, own, true),
        (other, None, false),
        (None, other, false),
        (other, own, false),
        (own, other, false),
    ] {
        let result = verdict(&[&naming("302 Found\r\nLocation: /", first), &naming("200 OK", last)]).await;
        assert_eq!(result.is_ok(), passes, "{first:?}, then {last:?}: {result:?}");
    }
}
