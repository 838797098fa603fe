//! The Process service's messages, in protobuf's JSON.

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use rustix::process::Signal;
use rustix::termios::Winsize;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::children::End;
use crate::error::{Code, Result};
use crate::frames;
use crate::lease::Env;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Config {
    pub cmd: String,
    pub args: Vec<String>,
    pub envs: Env,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Start {
    pub process: Config,
    pub pty: Option<Pty>,
    pub tag: Option<String>,
    pub stdin: Option<bool>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub struct Pty {
    size: Size,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Size {
    cols: u16,
    rows: u16,
}

impl Pty {
    /// Programs misbehave on a terminal of no size.
    pub fn size(self) -> Winsize {
        let or = |given, usual| if given == 0 { usual } else { given };
        Winsize { ws_col: or(self.size.cols, 80), ws_row: or(self.size.rows, 24), ws_xpixel: 0, ws_ypixel: 0 }
    }
}

#[derive(Default, Deserialize)]
pub struct Selector {
    pub pid: Option<u32>,
    pub tag: Option<String>,
}

/// Any request about a running process. Each method reads its own fields.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct About {
    pub process: Selector,
    pub input: Input,
    pub pty: Option<Pty>,
    signal: Value,
}

impl About {
    pub fn signal(&self) -> Result<Signal> {
        let signal = match &self.signal {
            Value::String(name) if name == "SIGNAL_SIGKILL" => Some(Signal::KILL),
            Value::String(name) if name == "SIGNAL_SIGTERM" => Some(Signal::TERM),
            number => number.as_i64().and_then(|number| Signal::from_named_raw(number.try_into().ok()?)),
        };
        let wrong = "a signal is SIGNAL_SIGKILL, SIGNAL_SIGTERM or a number from 1 to 31";
        signal.ok_or_else(|| Code::InvalidArgument.because(wrong))
    }
}

/// A message of StreamInput. One with neither field is a keepalive.
#[derive(Deserialize)]
pub struct InputEvent {
    pub start: Option<About>,
    pub data: Option<About>,
}

#[derive(Default, Deserialize)]
pub struct Input {
    stdin: Option<String>,
    pty: Option<String>,
}

impl Input {
    /// Protobuf's JSON allows either alphabet, with or without padding.
    pub fn bytes(self) -> Result<Vec<u8>> {
        const CONFIG: GeneralPurposeConfig =
            GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
        let text = self.stdin.or(self.pty).unwrap_or_default();
        let decode = |alphabet| GeneralPurpose::new(alphabet, CONFIG).decode(&text);
        decode(&base64::alphabet::STANDARD)
            .or_else(|_| decode(&base64::alphabet::URL_SAFE))
            .map_err(|_| Code::InvalidArgument.because("the input is not base64"))
    }
}

pub fn started(pid: u32) -> Value {
    json!({"event": {"start": {"pid": pid}}})
}

pub fn keepalive() -> Value {
    json!({"event": {"keepalive": {}}})
}

/// Written by hand, because base64 needs none of the escaping that a serialiser would look for in every byte.
pub fn output_frame(field: &str, bytes: &[u8]) -> Bytes {
    frames::encode_with(frames::MESSAGE, |frame| {
        let length = bytes.len().div_ceil(3) * 4;
        frame.reserve_exact(length + 40);
        frame.extend([r#"{"event":{"data":{""#, field, r#"":""#].iter().flat_map(|part| part.bytes()));
        let start = frame.len();
        frame.resize(start + length, 0);
        BASE64_STANDARD.encode_slice(bytes, &mut frame[start..]).expect("the frame has room");
        frame.extend_from_slice(br#""}}}"#);
    })
}

pub fn ended(end: End) -> Value {
    let status = end.to_string();
    let end = match end {
        End::Exited(0) => json!({"exitCode": 0, "exited": true, "status": status}),
        End::Exited(code) => json!({"exitCode": code, "exited": true, "status": status, "error": status}),
        End::Signalled(_) => json!({"exitCode": -1, "exited": false, "status": status, "error": status}),
    };
    json!({"event": {"end": end}})
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD};
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn output_is_the_frame_that_a_serialiser_would_write(bytes in vec(any::<u8>(), 0..50)) {
            let message = json!({"event": {"data": {"stderr": BASE64_STANDARD.encode(&bytes)}}});
            prop_assert_eq!(output_frame("stderr", &bytes), frames::encode(frames::MESSAGE, &message));
        }

        #[test]
        fn input_is_read_in_every_form_of_base64(bytes in vec(any::<u8>(), 0..50)) {
            for form in [BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD] {
                prop_assert_eq!(&Input { stdin: Some(form.encode(&bytes)), pty: None }.bytes().unwrap(), &bytes);
            }
        }

        #[test]
        fn a_number_is_its_own_signal_or_none(number in prop_oneof![-2..70i64, (1..32i64).prop_map(|low| low + (1 << 32))]) {
            let signal = About { signal: json!(number), ..About::default() }.signal().ok();
            prop_assert_eq!(signal.map(|signal| i64::from(signal.as_raw())), (1..32).contains(&number).then_some(number));
        }
    }
}
