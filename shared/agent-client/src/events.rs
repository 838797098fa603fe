//! What the frames of a command's stream mean.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;

use crate::Error;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Also a terminal's output.
    Stdout(Bytes),
    Stderr(Bytes),
    /// The last event: the command's exit code, or 128 plus the signal that ended it.
    Exit(i32),
}

#[derive(Debug, PartialEq)]
pub enum Message {
    Started(u32),
    Event(Event),
    /// A keep-alive, or something that a newer agent sends.
    Other,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Envelope {
    event: Wire,
}

#[derive(Deserialize, Default)]
struct Wire {
    start: Option<Start>,
    data: Option<Data>,
    end: Option<End>,
}

#[derive(Deserialize)]
struct Start {
    pid: u32,
}

#[derive(Deserialize)]
struct Data {
    stdout: Option<String>,
    stderr: Option<String>,
    pty: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct End {
    exit_code: i32,
    exited: bool,
    status: String,
}

pub fn message(body: &[u8]) -> Result<Message, Error> {
    let decode = |text: String| BASE64_STANDARD.decode(text).map(Bytes::from).map_err(Error::malformed);
    Ok(match serde_json::from_slice::<Envelope>(body).map_err(Error::malformed)?.event {
        Wire { start: Some(Start { pid }), .. } => Message::Started(pid),
        Wire { data: Some(Data { stdout: Some(text), .. } | Data { pty: Some(text), .. }), .. } => {
            Message::Event(Event::Stdout(decode(text)?))
        }
        Wire { data: Some(Data { stderr: Some(text), .. }), .. } => {
            Message::Event(Event::Stderr(decode(text)?))
        }
        Wire { end: Some(end), .. } => Message::Event(Event::Exit(end.code()?)),
        _ => Message::Other,
    })
}

/// The last frame holds the call's error, if it has one.
pub fn outcome(body: &[u8]) -> Result<(), Error> {
    match &serde_json::from_slice::<Value>(body).map_err(Error::malformed)?["error"] {
        Value::Null => Ok(()),
        error => Err(Error::refusal(200, error)),
    }
}

impl End {
    fn code(&self) -> Result<i32, Error> {
        match (self.exit_code, self.exited) {
            (code @ 1..=255, _) | (code @ 0, true) => Ok(code),
            _ => signal(&self.status)
                .map(|signal| 128 + signal)
                .ok_or_else(|| Error::malformed(format!("the command ended with no code: {}", self.status))),
        }
    }
}

/// From a status such as `signal: 9`.
fn signal(status: &str) -> Option<i32> {
    status.strip_prefix("signal: ")?.parse().ok().filter(|number| (1..=64).contains(number))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(event: Value) -> Option<Message> {
        message(json!({"event": event}).to_string().as_bytes()).ok()
    }

    #[test]
    fn only_a_command_that_exited_with_zero_has_succeeded() {
        let exit = |code| Some(Message::Event(Event::Exit(code)));
        assert_eq!(read(json!({"end": {"exited": true}})), exit(0));
        assert_eq!(read(json!({"end": {"exited": true, "exitCode": 3}})), exit(3));
        assert_eq!(read(json!({"end": {"exitCode": -1, "status": "signal: 9"}})), exit(137));
        assert_eq!(read(json!({"end": {"exitCode": -1, "status": "signal: 10"}})), exit(138));
        for end in [json!({}), json!({"exitCode": 256, "exited": true}), json!({"status": "signal: 128"})] {
            assert_eq!(read(json!({"end": end})), None);
        }
    }

    #[test]
    fn output_is_bytes_and_an_unknown_event_is_passed_over() {
        let output = Event::Stdout(Bytes::from_static(&[0, 255]));
        assert_eq!(read(json!({"data": {"pty": "AP8="}})), Some(Message::Event(output)));
        assert_eq!(read(json!({"data": {"stdout": "?"}})), None);
        assert_eq!(read(json!({"newer": {}})), Some(Message::Other));
    }

    #[test]
    fn the_pods_message_cannot_steer_a_terminal() {
        let error = outcome(br#"{"error": {"code": "not_found", "message": "a\u001b[2Jb"}}"#).unwrap_err();
        assert!(error.is("not_found"));
        assert_eq!(error.to_string(), "a [2Jb");
    }
}
