//! The agent's replies, read only as fast as a test asks for them.

use std::io::{self, BufRead, BufReader, Read};
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

pub struct Reply {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub connection: BufReader<TcpStream>,
    /// Of the body, or of its current chunk.
    left: u64,
    has_more_chunks: bool,
}

#[derive(Debug, Default)]
pub struct Output {
    /// Also a terminal's.
    pub stdout: String,
    pub stderr: String,
    pub exit_code: i64,
    pub status: String,
}

impl Reply {
    pub fn read(stream: TcpStream) -> Reply {
        let mut connection = BufReader::new(stream);
        let head: Vec<String> =
            (&mut connection).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let status = head.first().expect("the agent answers").split(' ').nth(1).unwrap().parse().unwrap();
        let headers = head.iter().filter_map(|line| line.split_once(": "));
        let headers = headers.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
        let mut reply = Reply { status, headers, connection, left: 0, has_more_chunks: false };
        reply.left = reply.header("content-length").map_or(0, |length| length.parse().unwrap());
        reply.has_more_chunks = reply.header("transfer-encoding").is_some();
        reply
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    pub fn bytes(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.read_to_end(&mut bytes).unwrap();
        bytes
    }

    pub fn json(&mut self) -> Value {
        serde_json::from_slice(&self.bytes()).unwrap()
    }

    /// The next frame of a stream. The last is `{}` or `{"error": …}`.
    pub fn frame(&mut self) -> Value {
        let mut head = [0; 5];
        self.read_exact(&mut head).unwrap();
        let mut text = vec![0; u32::from_be_bytes(head[1..].try_into().unwrap()) as usize];
        self.read_exact(&mut text).unwrap();
        let message: Value = serde_json::from_slice(&text).unwrap();
        assert!(head[0] == 2 || message["error"].is_null(), "an error is the last frame");
        assert!(head[0] == 0 || self.bytes().is_empty(), "nothing follows the last frame");
        message
    }

    /// From a process's first frame.
    pub fn pid(&mut self) -> u64 {
        let frame = self.frame();
        frame["event"]["start"]["pid"].as_u64().unwrap_or_else(|| panic!("no process started: {frame}"))
    }

    /// Reads a process's standard output or terminal until it has shown `text`.
    pub fn expect(&mut self, text: &str) {
        let mut output = Output::default();
        while !output.stdout.contains(text) {
            assert!(self.add_frame(&mut output), "it ended without {text:?}: {output:?}");
        }
    }

    /// The rest of a process's stream.
    pub fn output(&mut self) -> Output {
        let mut output = Output::default();
        while self.add_frame(&mut output) {}
        assert_eq!(self.frame(), json!({}));
        output
    }

    /// Whether the process goes on.
    fn add_frame(&mut self, output: &mut Output) -> bool {
        let frame = self.frame();
        let event = frame.get("event").unwrap_or_else(|| panic!("the stream ended early: {frame}"));
        for (field, text) in event["data"].as_object().into_iter().flatten() {
            let bytes = BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap();
            let whole = if field == "stderr" { &mut output.stderr } else { &mut output.stdout };
            whole.push_str(&String::from_utf8_lossy(&bytes));
        }
        let Some(end) = event.get("end") else { return true };
        output.exit_code = end["exitCode"].as_i64().unwrap();
        output.status = end["status"].as_str().unwrap().into();
        false
    }
}

/// The body. One that is cut short is an error.
impl Read for Reply {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 && self.has_more_chunks {
            let size = (&mut self.connection).lines().find(|line| !line.as_ref().is_ok_and(String::is_empty));
            self.left = u64::from_str_radix(&size.ok_or(io::ErrorKind::UnexpectedEof)??, 16).unwrap();
            self.has_more_chunks = self.left > 0;
        }
        if self.left == 0 || buffer.is_empty() {
            return Ok(0);
        }
        let count = (&mut self.connection).take(self.left).read(buffer)?;
        self.left -= count as u64;
        if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(count) }
    }
}
