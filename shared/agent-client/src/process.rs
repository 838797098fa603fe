//! Commands: starting one, its events, and what can be done to it while it runs.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::stream::{BoxStream, try_unfold};
use futures::{Stream, StreamExt, TryStreamExt};
use reqwest::{Method, Response};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::events::{self, Message};
use crate::frames::{self, Frame, Parser};
use crate::{Agent, Command, Error, Event, Size, reply};

/// The most input that goes in one call.
pub const INPUT_CHUNK: usize = 256 << 10;
/// The most that [`Process::output`] keeps.
const OUTPUT_LIMIT: usize = 64 << 20;
/// How long the end of the body may follow the last frame. Only then can the connection be used again.
const BODY_END: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// 128 plus the signal, if one ended the command.
    pub exit_code: i32,
}

/// A stream of a command's events, which ends with [`Event::Exit`] or with an error. Dropping it leaves the command running.
pub struct Process {
    control: Control,
    events: BoxStream<'static, Result<Event, Error>>,
}

/// Acts on a running command. Cheap to clone.
#[derive(Clone)]
pub struct Control {
    agent: Agent,
    pid: u32,
    is_on_terminal: bool,
}

impl Agent {
    /// Runs a program with no input, and waits for its end. An exit code other than 0 is not an error.
    pub async fn run(&self, words: impl IntoIterator<Item = impl Into<String>>) -> Result<Output, Error> {
        self.start(Command::new(words)).await?.output().await
    }

    /// Returns once the command has started.
    pub async fn start(&self, command: Command) -> Result<Process, Error> {
        let request = self
            .request(Method::POST, "/process.Process/Start")?
            .header("content-type", "application/connect+json")
            .header("keepalive-ping-interval", "20")
            .body(frames::message(command.request()?.to_string().as_bytes())?);
        let mut reader = Reader { response: self.send(request).await?, parser: Parser::default() };
        let Some(Message::Started(pid)) = reader.message().await? else {
            return Err(Error::malformed("it does not begin with the command's start"));
        };
        let events = try_unfold(Some(reader), async |reader| {
            let Some(mut reader) = reader else { return Ok(None) };
            let event = reader.event().await?;
            let rest = (!matches!(event, Event::Exit(_))).then_some(reader);
            Ok(Some((event, rest)))
        });
        let control = Control { agent: self.clone(), pid, is_on_terminal: command.terminal.is_some() };
        Ok(Process { control, events: events.boxed() })
    }
}

impl Process {
    pub fn control(&self) -> Control {
        self.control.clone()
    }

    /// Waits for the command's end, with up to 64 MiB of its output.
    pub async fn output(mut self) -> Result<Output, Error> {
        let mut output = Output::default();
        while output.stdout.len() + output.stderr.len() <= OUTPUT_LIMIT {
            match self.try_next().await? {
                Some(Event::Stdout(bytes)) => output.stdout.extend_from_slice(&bytes),
                Some(Event::Stderr(bytes)) => output.stderr.extend_from_slice(&bytes),
                Some(Event::Exit(exit_code)) => return Ok(Output { exit_code, ..output }),
                None => return Err(Error::Invalid("the command's end was read before".into())),
            }
        }
        Err(Error::malformed(format!(
            "the output is over the limit of {OUTPUT_LIMIT} bytes: read it as a stream"
        )))
    }
}

impl Stream for Process {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.events.poll_next_unpin(context)
    }
}

impl Control {
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Writes to the command's standard input or terminal. It waits while the command reads nothing, so take the
    /// command's events meanwhile.
    pub async fn input(&self, bytes: &[u8]) -> Result<(), Error> {
        let kind = if self.is_on_terminal { "pty" } else { "stdin" };
        for chunk in bytes.chunks(INPUT_CHUNK) {
            self.call("SendInput", json!({"input": {kind: BASE64_STANDARD.encode(chunk)}})).await?;
        }
        Ok(())
    }

    /// A terminal has no end of input: send it Ctrl-D instead.
    pub async fn close_stdin(&self) -> Result<(), Error> {
        self.call("CloseStdin", json!({})).await
    }

    pub async fn resize(&self, size: Size) -> Result<(), Error> {
        self.call("Update", json!({"pty": {"size": size}})).await
    }

    /// By its number on Linux.
    pub async fn signal(&self, number: i32) -> Result<(), Error> {
        let signal = match number {
            9 => json!("SIGNAL_SIGKILL"),
            15 => json!("SIGNAL_SIGTERM"),
            _ => json!(number),
        };
        self.call("SendSignal", json!({"signal": signal})).await
    }

    async fn call(&self, method: &str, mut message: Value) -> Result<(), Error> {
        message["process"] = json!({"pid": self.pid});
        let request = self.agent.request(Method::POST, &format!("/process.Process/{method}"))?;
        reply::json::<IgnoredAny>(self.agent.send(request.json(&message)).await?).await.map(drop)
    }
}

struct Reader {
    response: Response,
    parser: Parser,
}

impl Reader {
    /// The exit is told only once the stream has ended as it should.
    async fn event(&mut self) -> Result<Event, Error> {
        let Some(Message::Event(event)) = self.message().await? else {
            return Err(Error::malformed("it does not tell how the command ended"));
        };
        if matches!(event, Event::Exit(_)) && self.message().await?.is_some() {
            return Err(Error::malformed("it goes on after the command's end"));
        }
        Ok(event)
    }

    /// `None` at the end frame of a call that succeeded.
    async fn message(&mut self) -> Result<Option<Message>, Error> {
        loop {
            match self.parser.pop()? {
                Some(Frame::Message(body)) => match events::message(&body)? {
                    Message::Other => {}
                    message => return Ok(Some(message)),
                },
                Some(Frame::End(body)) => {
                    let _ = tokio::time::timeout(BODY_END, self.response.chunk()).await;
                    return events::outcome(&body).map(|()| None);
                }
                None => match self.response.chunk().await.map_err(Error::broken)? {
                    Some(chunk) => self.parser.push(&chunk),
                    None => return Err(Error::Broken("the stream has no end frame".into())),
                },
            }
        }
    }
}
