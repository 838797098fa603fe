//! Answers HTTP probes for every simulated pod.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

const REPLY: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 3\r\nconnection: close\r\n\r\nok\n";
/// It stands for the queues of thousands of pods.
const BACKLOG: u32 = 4096;

pub async fn serve(port: u16) {
    let socket = TcpSocket::new_v4().expect("a socket can be made");
    socket.bind(([0, 0, 0, 0], port).into()).expect("the port is free");
    let listener = socket.listen(BACKLOG).expect("the socket can listen");
    loop {
        if let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(answer(stream));
        }
    }
}

async fn answer(mut stream: TcpStream) -> io::Result<()> {
    let (mut request, mut length) = ([0; 1024], 0);
    while !request[..length].ends_with(b"\r\n\r\n") {
        match stream.read(&mut request[length..]).await? {
            0 => return Ok(()),
            more => length += more,
        }
    }
    stream.write_all(REPLY).await
}
