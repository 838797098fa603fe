use super::*;

/// With IPv4 on `lo`, and IPv6 as the argument says, in a network of its own where the default ports are free.
const ISOLATE: &str =
    r#"ip link set lo up && echo "$0" >/proc/sys/net/ipv6/conf/lo/disable_ipv6 && exec "$@""#;

/// Starts a gateway with its default addresses, and says whether they answer over IPv6 as well as IPv4.
async fn answers_over_ipv6(disable_ipv6: &str, wrapper: &[&str]) -> bool {
    let (bed, mut command) = (Bed::new(), Command::new("unshare"));
    command.args(["--net", "sh", "-c", ISOLATE, disable_ipv6]).args(wrapper);
    command.args([&binary("warmpod"), "serve", "gateway", "--auth=none"]);
    let gateway = bed.spawn(command, 9090);
    logs(&gateway, r#""ready""#).await;
    let network = format!("--net=/proc/{}/ns/net", gateway.id());
    cluster::run("nsenter", &[&network, &binary("warmpod"), "health", "--admin-listen=[::]:9090"]);
    let answers = |host: &str, port: u16| {
        let url = format!("http://{host}:{port}/");
        Command::new("nsenter").args([&network, "curl", "-sg", &url]).output().unwrap().status.success()
    };
    assert!(answers("127.0.0.1", 7080) && answers("127.0.0.1", 9090));
    assert_eq!(answers("[::1]", 7080), answers("[::1]", 9090));
    answers("[::1]", 7080)
}

#[tokio::test]
async fn the_default_addresses_serve_both_families() {
    assert!(answers_over_ipv6("0", &[]).await);
    let strict = r#"echo 1 >/proc/sys/net/ipv6/bindv6only && exec "$0" "$@""#;
    assert!(answers_over_ipv6("0", &["sh", "-c", strict]).await);
}

#[tokio::test]
async fn the_default_addresses_serve_ipv4_where_ipv6_is_off() {
    assert!(!answers_over_ipv6("1", &[]).await);
    // A kernel without IPv6 refuses the socket itself. Each of the two listeners asks for that one first.
    let refusing = ["strace", "-Dqq", "--trace=socket", "--inject=socket:error=EAFNOSUPPORT:when=1+2"];
    assert!(!answers_over_ipv6("0", &refusing).await);
}

#[test]
fn every_default_address_is_that_of_both_families() {
    for (service, port) in [("cache", 7070), ("gateway", 7080), ("function-runner", 9445)] {
        let help = cluster::run(&binary("warmpod"), &["serve", service, "--help"]);
        assert_says(&help, &format!("[::]:{port}"));
        assert_says(&help, "[::]:9090");
    }
}

#[tokio::test]
async fn the_api_server_may_have_an_ipv6_address() {
    let bed = Bed::new();
    let config = std::fs::read_to_string(std::env::var("KUBECONFIG").unwrap()).unwrap();
    assert_says(&config, proxies::API_HOST);
    let config = bed.write("kubeconfig", &config.replace(proxies::API_HOST, "[::1]"));
    bed.gateway(&[("KUBECONFIG", config)]).0.wait_until_ready().await;
}
