//! `warmpod port-forward` and `warmpod url`.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::User;
use crate::command::{lines, read_until};
use crate::prelude::*;

/// Port 7000 answers only at the end of its input, with that input reversed. Port 8000 serves `/etc`.
const SERVERS: &str = r#"
import functools, http.server, os, socketserver, threading
class Reverse(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(self.rfile.read()[::-1])
socketserver.TCPServer.request_queue_size = 100
reverse = socketserver.ThreadingTCPServer(("127.0.0.1", 7000), Reverse)
files = socketserver.TCPServer(("127.0.0.1", 8000), functools.partial(http.server.SimpleHTTPRequestHandler, directory="/etc"))
if os.fork() == 0:
    os.setsid()
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    threading.Thread(target=files.serve_forever).start()
    reverse.serve_forever()
"#;

pub async fn start_servers(user: &User<'_>) {
    user.output(&format!("warmpod exec $L -- python3 -c '{SERVERS}'")).await;
}

pub async fn connections_are_forwarded(user: &User<'_>) {
    let chosen = free_port();
    let mut child = user.spawn(&format!("warmpod port-forward $L :7000 {chosen}:7001"));
    let (mut output, mut errors) = (lines(child.stdout.take()), lines(child.stderr.take()));
    let line = read_until(&mut output, "-> 7000").await;
    let address = line.split(' ').nth(2).unwrap();
    assert_says(address, "127.0.0.1:");
    read_until(&mut output, &format!("Forwarding from 127.0.0.1:{chosen} -> 7001")).await;

    // The reset may come before `connect` has returned.
    let refused = async { TcpStream::connect(("127.0.0.1", chosen)).await?.read(&mut [0]).await };
    assert_eq!(refused.await.unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
    read_until(&mut errors, "cannot forward a connection to port 7001").await;

    let connections = join_all((0..40).map(async |_| TcpStream::connect(address).await.unwrap())).await;
    let talks = connections.into_iter().enumerate().map(async |(index, mut connection)| {
        let (sent, mut got) = (Vec::from_iter((0..index * 5000).map(|at| (at % 251) as u8)), Vec::new());
        connection.write_all(&sent).await.unwrap();
        connection.shutdown().await.unwrap();
        connection.read_to_end(&mut got).await.unwrap();
        assert!(got.iter().eq(sent.iter().rev()), "connection {index} got {} bytes", got.len());
    });
    tokio::time::timeout(PATIENCE, join_all(talks)).await.unwrap();
    user.assert_fails(&format!("warmpod port-forward $L {chosen}:7000"), 1, "cannot listen on").await;
}

pub async fn a_preview_opens_without_a_token(user: &User<'_>) {
    assert_says(&user.output(r#"curl -fsS "$(warmpod url $L 8000 --ttl 5m)passwd""#).await, "/home/user");
    let preview: Value =
        serde_json::from_str(&user.output("warmpod url $L 8000 --ttl 5m -o json").await).unwrap();
    let expiry = humantime::parse_rfc3339(preview["expiresAt"].as_str().unwrap()).unwrap();
    assert!(expiry <= std::time::SystemTime::now() + seconds(301), "{expiry:?}");
}
