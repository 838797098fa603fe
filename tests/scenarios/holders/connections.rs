//! The way from a holder to a cache.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use super::*;

const HOLD_IN_PYTHON: &str = r#"
import sys, time, warmpod
with warmpod.Client() as client, client.lease("p", ttl=15) as pod:
    print("holding", pod.lease.id, file=sys.stderr, flush=True)
    time.sleep(600)
"#;

/// Two replicas behind one address, as behind a Service, with the luck of the draw fixed.
struct Balancer {
    url: String,
    /// How many more connections go to the second replica. All later ones go to the first.
    to_second: Arc<AtomicUsize>,
}

impl Balancer {
    async fn of(stack: &Stack) -> Balancer {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, to_second) =
            (format!("http://{}", listener.local_addr().unwrap()), Arc::new(AtomicUsize::new(usize::MAX)));
        let (left, urls) = (to_second.clone(), stack.urls.clone());
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let is_second =
                    left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1));
                let address = urls[usize::from(is_second.is_ok())].replace("http://", "");
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(address).await?).await
                });
            }
        });
        Balancer { url, to_second }
    }
}

#[test]
fn short_leases_outlast_a_frozen_replica_that_new_connections_keep_reaching() {
    Scenario { replicas: 2, ..QUIET }.run(async |stack| {
        fill_shared(stack).await;
        let ways = join_all((0..3).map(|_| Balancer::of(stack))).await;
        let python = Holder::start(run_python(stack, HOLD_IN_PYTHON).env("WARMPOD_URL", &ways[0].url)).await;
        let command = Holder::start(run(stack, "15s").env("WARMPOD_URL", &ways[1].url)).await;
        // As the gateway and the function runner renew.
        let client = stack.retrying_client(&ways[2].url);
        let lease = client.acquire("p", patiently().ttl(seconds(15))).await.unwrap();
        let id = lease.id.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(seconds(5)).await;
                drop(client.renew(&id, None).await);
            }
        });

        ways.iter().for_each(|way| way.to_second.store(3, Ordering::Relaxed));
        let frozen = stack.service("cache-1");
        frozen.signal(Signal::SIGSTOP);
        assert_renewed(&stack.client, &[&python.id, &command.id, &lease.id]).await;
        frozen.signal(Signal::SIGCONT);
    });
}

#[test]
fn ten_thousand_idle_connections_keep_no_renewal_out_and_end_no_watch() {
    const IDLE: usize = 10_100;
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files).unwrap();
    QUIET.run(async |stack| {
        fill_shared(stack).await;
        let lease = stack.acquire("p").await;
        let mut watch = stack.client.watch(&lease.id).await.unwrap();
        let mut idle = Vec::new();
        // Most say nothing, and some have made a call or begun one.
        let openings = [
            "GET / HTTP/1.1\r\nhost: warmpod\r\n\r\n",
            "GET / HTTP/1.1\r\n",
            "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        ];
        for index in 0..IDLE {
            let mut socket = TcpStream::connect(stack.urls[0].trim_start_matches("http://")).await.unwrap();
            socket.write_all(openings.get(index % 100).unwrap_or(&"").as_bytes()).await.unwrap();
            idle.push(socket.into_std().unwrap());
        }

        let newcomer = stack.client_of(0, &stack.token);
        assert_eq!(newcomer.renew(&lease.id, None).await.unwrap().state(), State::Active);
        let is_closed = |socket: &&std::net::TcpStream| socket.peek(&mut [0]).is_ok_and(|count| count == 0);
        eventually("the oldest are closed", async || idle[..100].iter().filter(is_closed).count() > 90).await;
        assert_eq!(idle[IDLE - 100..].iter().filter(is_closed).count(), 0);
        newcomer.release(&lease.id).await.unwrap();
        while watch.next().await.unwrap().unwrap().state() != State::Released {}
    });
}

#[test]
fn a_ca_file_is_all_that_either_client_needs_for_tls() {
    QUIET.run(async |stack| {
        stack.apply("p", json!({"warm": 0})).await;
        make_certificates(&stack.folder);
        let (mut command, admin_port) = (std::process::Command::new(binary("warmpod")), free_port());
        command.args([
            "serve",
            "cache",
            "--listen",
            "[::]:7070",
            "--admin-listen",
            &format!("127.0.0.1:{admin_port}"),
        ]);
        command.args(["--tls-cert-file", "localhost.crt", "--tls-key-file", "localhost.key"]);
        command.current_dir(&stack.folder);
        command.env("NATS_URL", &stack.nats_url).env("DATABASE_URL", stack.database_url());
        let cache = Process::new("warmpod-cache-tls".into(), command, &stack.folder, admin_port);
        cache.start().await;

        let list = "import warmpod; print(*(pool.name for pool in warmpod.Client(retry_for=0).pools()))";
        let ask = async |url: &str, ca: &str| {
            let commands = [stack.command(&["pools", "-o", "name"]), run_python(stack, list)];
            let ask = async |mut command: Command| {
                outcome(command.env("WARMPOD_URL", url).env("WARMPOD_CA_FILE", stack.folder.join(ca))).await
            };
            join_all(commands.map(ask)).await
        };
        for url in ["", "localhost:7070", "https://[::1]:7070"] {
            for reply in ask(url, "ca.crt").await {
                assert_eq!(reply, (0, "p\n".into(), String::new()), "{url}");
            }
        }
        for (ca, cause) in [("stranger.crt", "certificate"), ("ca.key", "ca.key holds no PEM certificate")] {
            for (code, _, errors) in ask("", ca).await {
                assert_eq!(code, 1);
                assert_says(&errors, cause);
            }
        }
    });
}
