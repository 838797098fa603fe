//! Proxies on the way to the API server. kubectl says what is right.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

pub const API_HOST: &str = "10.200.0.1";

/// Passes connections on to a proxy, after TLS if it has that, and counts them.
async fn counting_relay(proxy: u16, tls: Option<TlsAcceptor>, count: &Arc<AtomicUsize>) -> String {
    let (listener, count) = (TcpListener::bind((API_HOST, 0)).await.unwrap(), count.clone());
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            count.fetch_add(1, Ordering::Relaxed);
            let (mut proxy, tls) = (TcpStream::connect(("127.0.0.1", proxy)).await.unwrap(), tls.clone());
            tokio::spawn(async move {
                match tls {
                    Some(tls) => {
                        tokio::io::copy_bidirectional(&mut tls.accept(client).await?, &mut proxy).await
                    }
                    None => tokio::io::copy_bidirectional(&mut client, &mut proxy).await,
                }
            });
        }
    });
    address
}

#[tokio::test]
async fn the_api_server_is_reached_through_the_proxy_that_kubectl_uses() {
    let (bed, count, http_port, socks_port) = (Bed::new(), Arc::default(), free_port(), free_port());
    let settings =
        bed.write("tinyproxy", &format!("Listen 127.0.0.1\nPort {http_port}\nBasicAuth me hush\n"));
    let _http = bed.server("tinyproxy", &["-d", "-c", &settings], http_port).await;
    let args = ["-i", "127.0.0.1", "-p", &socks_port.to_string(), "-u", "me", "-P", "hush"];
    let _socks = bed.server("microsocks", &args, socks_port).await;
    // A proxy's certificate is checked against the kubeconfig's CA.
    let tls = acceptor(&format!("{}/api", std::env::var("CLUSTER_STATE").unwrap()), None, &[]);
    let bare = format!("me:hush@{}", counting_relay(http_port, None, &count).await);
    let plain = format!("http://{bare}");
    let secure = format!("https://me:hush@{}", counting_relay(http_port, Some(tls), &count).await);
    let socks = format!("socks5://me:hush@{}", counting_relay(socks_port, None, &count).await);
    let config = std::fs::read_to_string(std::env::var("KUBECONFIG").unwrap()).unwrap();
    let stated =
        bed.write("stated", &config.replace("server:", &format!("proxy-url: {plain}\n      server:")));
    let local = bed.write("local", &config.replace(API_HOST, "[::1]"));

    for (variables, proxied) in [
        (&[("HTTPS_PROXY", plain.as_str())][..], true),
        (&[("https_proxy", &bare), ("NO_PROXY", ",example.test,")], true),
        (&[("HTTPS_PROXY", &secure)], true),
        (&[("HTTPS_PROXY", &socks)], true),
        (&[("KUBECONFIG", &stated), ("NO_PROXY", "*")], true),
        (&[("HTTPS_PROXY", &plain), ("no_proxy", "example.test, 10.200.0.0/24")], false),
        (&[("HTTPS_PROXY", &plain), ("KUBECONFIG", &local)], false),
        (&[("HTTP_PROXY", &plain)], false),
    ] {
        // Whatever the machine exempts must not count.
        let variables = [&[("NO_PROXY", ""), ("no_proxy", "")], variables].concat();
        let mut kubectl = tokio::process::Command::new("kubectl");
        let output = kubectl.args(["get", "--raw=/version"]).envs(variables.clone()).output().await.unwrap();
        assert!(output.status.success(), "{variables:?}: {output:?}");
        assert_eq!(count.swap(0, Ordering::Relaxed) > 0, proxied, "kubectl with {variables:?}");

        let (gateway, port) = bed.gateway(&[&variables[..], &[("RUST_LOG", "trace")]].concat());
        gateway.wait_until_ready().await;
        // Only a client that has shown its own token learns that this one is bad.
        let call = http().get(format!("http://127.0.0.1:{port}/")).header("warmpod-pool", "p");
        assert_eq!(call.bearer_auth("bad").send().await.unwrap().status(), 401);
        gateway.stop().await;
        assert_eq!(count.swap(0, Ordering::Relaxed) > 0, proxied, "warmpod with {variables:?}");
        assert!(!gateway.read_log().contains("hush"));
    }
}
