//! The frames of a Connect stream: a byte of flags, a big-endian length, and that many bytes.

use bytes::{Buf, Bytes, BytesMut};

use crate::Error;

const FRAME_LIMIT: usize = 4 << 20;
const HEAD: usize = 5;
const MESSAGE: u8 = 0;
const END: u8 = 2;

#[derive(Debug, PartialEq)]
pub enum Frame {
    Message(Bytes),
    /// The stream's last, which says whether the call failed.
    End(Bytes),
}

pub fn message(body: &[u8]) -> Result<Vec<u8>, Error> {
    if body.len() > FRAME_LIMIT {
        return Err(Error::Invalid(format!("the request is over the limit of {FRAME_LIMIT} bytes")));
    }
    Ok([&[MESSAGE][..], &(body.len() as u32).to_be_bytes(), body].concat())
}

#[derive(Default)]
pub struct Parser {
    buffer: BytesMut,
}

impl Parser {
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// `None` until more has been pushed. A frame that is too long is refused by its head alone.
    pub fn pop(&mut self) -> Result<Option<Frame>, Error> {
        let Some(&[flags, ref length @ ..]) = self.buffer.first_chunk::<HEAD>() else { return Ok(None) };
        let length = u32::from_be_bytes(*length) as usize;
        if flags != MESSAGE && flags != END {
            return Err(Error::malformed(format!("a frame has the unknown flags {flags:#04x}")));
        }
        if length > FRAME_LIMIT {
            return Err(Error::malformed(format!(
                "a frame of {length} bytes is over the limit of {FRAME_LIMIT}"
            )));
        }
        if self.buffer.len() < HEAD + length {
            return Ok(None);
        }
        self.buffer.advance(HEAD);
        let body = self.buffer.split_to(length).freeze();
        Ok(Some(if flags == END { Frame::End(body) } else { Frame::Message(body) }))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn wire(frame: &Frame) -> Vec<u8> {
        let (Frame::Message(body) | Frame::End(body)) = frame;
        let mut bytes = message(body).unwrap();
        bytes[0] = if matches!(frame, Frame::End(_)) { END } else { MESSAGE };
        bytes
    }

    /// The frames, and whether an error followed them.
    fn parse(bytes: &[u8], piece: usize) -> (Vec<Frame>, bool) {
        let (mut parser, mut frames) = (Parser::default(), Vec::new());
        for piece in bytes.chunks(piece) {
            parser.push(piece);
            loop {
                match parser.pop() {
                    Ok(Some(frame)) => frames.push(frame),
                    Ok(None) => break,
                    Err(_) => return (frames, true),
                }
            }
        }
        (frames, false)
    }

    fn frames() -> impl Strategy<Value = Vec<Frame>> {
        let frame = |(is_end, body): (bool, Vec<u8>)| match is_end {
            true => Frame::End(body.into()),
            false => Frame::Message(body.into()),
        };
        vec((any::<bool>(), vec(any::<u8>(), 0..300)).prop_map(frame), 0..8)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn frames_come_out_as_they_went_in_however_they_are_cut(frames in frames(), piece in 1..400_usize) {
            let bytes = Vec::from_iter(frames.iter().flat_map(wire));
            prop_assert_eq!(parse(&bytes, piece), (frames, false));
        }

        #[test]
        fn a_stream_that_is_cut_short_loses_its_last_frame(frames in frames(), lost in 1..=HEAD) {
            let bytes = Vec::from_iter(frames.iter().flat_map(wire));
            let (parsed, _) = parse(&bytes[..bytes.len().saturating_sub(lost)], 7);
            prop_assert_eq!(&parsed[..], &frames[..frames.len().saturating_sub(1)]);
        }

        #[test]
        fn any_bytes_give_only_frames_that_they_hold(
            bytes in vec(prop_oneof![5 => Just(0), 2 => 0..4_u8, 1 => any::<u8>()], 0..200),
            piece in 1..50_usize,
        ) {
            let outcome = parse(&bytes, piece);
            prop_assert!(bytes.starts_with(&Vec::from_iter(outcome.0.iter().flat_map(wire))));
            prop_assert_eq!(outcome, parse(&bytes, 200));
        }

        #[test]
        fn a_frame_over_the_limit_is_refused_before_its_body(length in FRAME_LIMIT as u32 + 1..) {
            prop_assert_eq!(parse(&[&[MESSAGE][..], &length.to_be_bytes()].concat(), 1), (vec![], true));
        }
    }
}
