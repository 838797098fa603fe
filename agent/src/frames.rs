//! The frames of a Connect stream: a byte of flags, a big-endian length, and that many bytes of JSON.

use bytes::{Buf, Bytes, BytesMut};
use serde::Serialize;

use crate::error::{Code, Result};

/// The most bytes in one message to the agent.
pub const MESSAGE_LIMIT: usize = 16 << 20;
pub const MESSAGE: u8 = 0;
pub const END: u8 = 2;
const HEAD: usize = 5;

pub fn encode(flags: u8, message: &impl Serialize) -> Bytes {
    encode_with(flags, |frame| serde_json::to_writer(frame, message).expect("a reply is JSON"))
}

/// `write` appends the JSON.
pub fn encode_with(flags: u8, write: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let mut frame = vec![flags, 0, 0, 0, 0];
    write(&mut frame);
    let length = u32::try_from(frame.len() - HEAD).expect("a reply is under 4 GiB");
    frame[1..HEAD].copy_from_slice(&length.to_be_bytes());
    frame.into()
}

#[derive(Default)]
pub struct Parser(BytesMut);

impl Parser {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// The next message, if all of it has come.
    pub fn pop(&mut self) -> Result<Option<Bytes>> {
        let Some(&[flags, length @ ..]) = self.0.first_chunk::<HEAD>() else { return Ok(None) };
        let length = u32::from_be_bytes(length) as usize;
        if flags != MESSAGE {
            let problem = format!("a frame has the flags {flags}: send Connect frames, without compression");
            return Err(Code::InvalidArgument.because(problem));
        }
        if length > MESSAGE_LIMIT {
            let problem = format!("a message of {length} bytes is over the limit of {MESSAGE_LIMIT}");
            return Err(Code::InvalidArgument.because(problem));
        }
        if self.0.len() < HEAD + length {
            return Ok(None);
        }
        self.0.advance(HEAD);
        Ok(Some(self.0.split_to(length).freeze()))
    }

    pub fn is_within_frame(&self) -> bool {
        !self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn messages_survive_being_cut_anywhere(messages in vec(vec(any::<u8>(), 0..40), 0..6), step in 1..30usize) {
            let frames = messages.iter().flat_map(|bytes| encode_with(MESSAGE, |frame| frame.extend(bytes)));
            let (mut parser, mut parsed) = (Parser::default(), Vec::new());
            for piece in frames.collect::<Vec<u8>>().chunks(step) {
                parser.push(piece);
                parsed.extend(std::iter::from_fn(|| parser.pop().unwrap()));
            }
            prop_assert_eq!(parsed, messages);
            prop_assert!(!parser.is_within_frame());
        }

        #[test]
        fn any_bytes_give_no_more_than_they_hold(bytes in vec(prop_oneof![4 => Just(0), 1 => any::<u8>()], 0..60)) {
            let mut parser = Parser::default();
            parser.push(&bytes);
            let taken: usize = std::iter::from_fn(|| parser.pop().ok()?).map(|message| HEAD + message.len()).sum();
            prop_assert_eq!(taken + parser.0.len(), bytes.len());
        }
    }

    #[test]
    fn a_long_or_compressed_message_is_refused_by_its_head() {
        for (head, cause) in [([0, 1, 0, 0, 1], "over the limit"), ([1, 0, 0, 0, 1], "compression")] {
            let mut parser = Parser::default();
            parser.push(&head);
            assert!(parser.pop().unwrap_err().message.contains(cause));
        }
    }
}
