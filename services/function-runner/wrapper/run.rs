//! One run of the function.

use std::io::{self, ErrorKind, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::Builder;
use std::time::{Duration, Instant};

/// Of a longer standard error, this much of the start is kept, and this much of the end.
const STDERR_HALF: usize = 256 * 1024;
/// How long a process that the function left behind may keep its pipes open.
const LINGER_LIMIT: Duration = Duration::from_secs(5);

pub enum Ending {
    Success,
    Failure(String),
    TooLarge,
    Cancelled,
}

pub struct Output {
    pub ending: Ending,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

enum Event {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    Closed,
    Cancelled,
}

pub struct Run {
    sender: SyncSender<Event>,
    events: Receiver<Event>,
}

pub struct Canceller(SyncSender<Event>);

impl Canceller {
    pub fn cancel(&self) {
        // It fails only when the run is over.
        let _ = self.0.send(Event::Cancelled);
    }
}

impl Run {
    pub fn new() -> (Run, Canceller) {
        let (sender, events) = sync_channel(4);
        (Run { sender: sender.clone(), events }, Canceller(sender))
    }

    pub fn finish(self, command: &[String], input: Vec<u8>, limit: usize) -> Output {
        let (mut stdout, mut stderr) = (Vec::new(), Excerpt::default());
        let mut process = Command::new(&command[0]);
        process.args(&command[1..]).env_remove(crate::UID_VARIABLE);
        process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let ending = process.spawn().and_then(|mut child| {
            let ending = self
                .connect(&mut child, input)
                .and_then(|()| self.follow(&mut child, limit, &mut stdout, &mut stderr));
            child.kill().and_then(|()| child.wait()).and(ending)
        });
        let ending =
            ending.unwrap_or_else(|error| Ending::Failure(format!("cannot run {}: {error}", command[0])));
        Output { ending, stdout, stderr: stderr.into_bytes() }
    }

    /// A thread for each pipe, since a function may use them in any order.
    fn connect(&self, child: &mut Child, input: Vec<u8>) -> io::Result<()> {
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(ErrorKind::BrokenPipe.into());
        };
        // A function need not read its input, so a failed write is no failure.
        Builder::new().spawn(move || stdin.write_all(&input))?;
        self.forward(stdout, Event::Stdout)?;
        self.forward(stderr, Event::Stderr)
    }

    fn forward(&self, mut pipe: impl Read + Send + 'static, event: fn(Vec<u8>) -> Event) -> io::Result<()> {
        let sender = self.sender.clone();
        let pump = move || {
            let mut buffer = vec![0; 64 * 1024];
            loop {
                match pipe.read(&mut buffer) {
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    Ok(0) | Err(_) => return sender.send(Event::Closed),
                    Ok(length) => sender.send(event(buffer[..length].to_vec()))?,
                }
            }
        };
        Builder::new().spawn(pump).map(drop)
    }

    fn follow(
        &self,
        child: &mut Child,
        limit: usize,
        stdout: &mut Vec<u8>,
        stderr: &mut Excerpt,
    ) -> io::Result<Ending> {
        let (mut open, mut exited, mut pause) = (2, None, Duration::from_micros(50));
        loop {
            if let Some(status) = child.try_wait()?
                && (open == 0 || exited.get_or_insert_with(Instant::now).elapsed() > LINGER_LIMIT)
            {
                return Ok(if status.success() {
                    Ending::Success
                } else {
                    Ending::Failure(status.to_string())
                });
            }
            // The standard library cannot wait for an exit and for a message at once.
            match self.events.recv_timeout(pause) {
                Ok(Event::Stdout(bytes)) if stdout.len() + bytes.len() > limit => {
                    stdout.clear();
                    return Ok(Ending::TooLarge);
                }
                Ok(Event::Stdout(bytes)) => stdout.extend(bytes),
                Ok(Event::Stderr(bytes)) => stderr.add(&bytes),
                Ok(Event::Closed) => (open, pause) = (open - 1, Duration::from_micros(50)),
                Ok(Event::Cancelled) => return Ok(Ending::Cancelled),
                Err(_) => pause = (pause * 2).min(Duration::from_millis(100)),
            }
        }
    }
}

/// The start and the end of a stream: a panic has its cause first, and a log has it last.
#[derive(Default)]
struct Excerpt {
    bytes: Vec<u8>,
    left_out: usize,
}

impl Excerpt {
    fn add(&mut self, more: &[u8]) {
        self.bytes.extend(more);
        let excess = self.bytes.len().saturating_sub(2 * STDERR_HALF);
        if excess > 0 {
            self.bytes.drain(STDERR_HALF..STDERR_HALF + excess);
            self.left_out += excess;
        }
    }

    fn into_bytes(self) -> Vec<u8> {
        if self.left_out == 0 {
            return self.bytes;
        }
        let (start, end) = self.bytes.split_at(STDERR_HALF);
        [start, format!("\n[{} bytes left out]\n", self.left_out).as_bytes(), end].concat()
    }
}
