//! The files in a `multipart/form-data` body, read in constant memory.

use std::io::{BufRead, Result, Write};
use std::pin::pin;
use std::sync::mpsc::{self, Sender, TryRecvError};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use multer::{Field, Multipart};

use super::fault::invalid;

const FEED_BYTES: usize = 256 << 10;
/// The parser keeps a preamble, or a part's headers, until they end.
const MAX_HEADER_BYTES: usize = 1 << 20;

pub struct Form<R> {
    parser: Multipart<'static>,
    feeder: Feeder<R>,
}

pub struct Part {
    pub file_name: Option<String>,
    field: Field<'static>,
}

impl<R: BufRead> Form<R> {
    pub fn new(body: R, boundary: &str) -> Self {
        let (sender, receiver) = mpsc::channel();
        let chunks = futures_util::stream::poll_fn(move |_| match receiver.try_recv() {
            Ok(chunk) => Poll::Ready(Some(Result::Ok(chunk))),
            Err(TryRecvError::Empty) => Poll::Pending,
            Err(TryRecvError::Disconnected) => Poll::Ready(None),
        });
        Self { parser: Multipart::new(chunks, boundary), feeder: Feeder { body, sender: Some(sender) } }
    }

    /// The next part named `file`. After the last, it reads the body to its end, where gzip keeps its checksum.
    pub fn next_file(&mut self) -> Result<Option<Part>> {
        while let Some(field) = self.feeder.drive(self.parser.next_field())? {
            let part = Part { file_name: field.file_name().map(unescape), field };
            if part.field.name() == Some("file") {
                return Ok(Some(part));
            }
            self.copy(part, &mut std::io::sink())?;
        }
        std::io::copy(&mut self.feeder.body, &mut std::io::sink())?;
        Ok(None)
    }

    pub fn copy(&mut self, mut part: Part, to: &mut impl Write) -> Result<()> {
        while let Some(chunk) = self.feeder.drive(part.field.chunk())? {
            to.write_all(&chunk)?;
        }
        Ok(())
    }
}

/// multer takes all that its stream has ready each time it is polled, and so could gather a whole body. It gets one
/// chunk, and only when it cannot go on.
struct Feeder<R> {
    body: R,
    sender: Option<Sender<Bytes>>,
}

impl<R: BufRead> Feeder<R> {
    fn drive<T>(&mut self, step: impl Future<Output = multer::Result<T>>) -> Result<T> {
        let (mut step, mut fed) = (pin!(step), 0);
        loop {
            if let Poll::Ready(outcome) = step.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                return outcome
                    .map_err(|error| invalid(format!("the form is malformed or cut short: {error}")));
            }
            if fed > MAX_HEADER_BYTES {
                return Err(invalid("the form has over 1 MiB before a part's content"));
            }
            let Some(sender) = &self.sender else { return Err(invalid("the form is cut short")) };
            let ready = self.body.fill_buf()?;
            let length = ready.len().min(FEED_BYTES);
            if length == 0 || sender.send(Bytes::copy_from_slice(&ready[..length])).is_err() {
                self.sender = None;
            }
            self.body.consume(length);
            fed += length;
        }
    }
}

/// Browsers and httpx write these three characters so, and httpx doubles a backslash. multer undoes only `\"`.
fn unescape(name: &str) -> String {
    name.replace("%22", "\"").replace("%0D", "\r").replace("%0A", "\n").replace(r"\\", r"\")
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use proptest::prelude::*;

    use super::*;

    type Files = Vec<(String, Vec<u8>)>;

    fn encode(files: &Files) -> Vec<u8> {
        let mut body = b"--edge\r\nContent-Disposition: form-data; name=\"note\"\r\n\r\nno file\r\n".to_vec();
        for (name, content) in files {
            let name = name.replace('\\', r"\\").replace('"', "%22").replace('\n', "%0A");
            body.extend(
                format!(
                    "--edge\r\nContent-Disposition: form-data; name=\"file\"; filename=\"{name}\"\r\n\r\n"
                )
                .bytes(),
            );
            body.extend(content.iter().chain(b"\r\n"));
        }
        [&body[..], b"--edge--"].concat()
    }

    /// The files that were whole, and whether the form was.
    fn decode(body: impl std::io::Read, chunk: usize) -> (Files, Result<()>) {
        let (mut form, mut files) = (Form::new(BufReader::with_capacity(chunk, body), "edge"), Files::new());
        let mut read = || {
            while let Some(part) = form.next_file()? {
                let (name, mut content) = (part.file_name.clone().unwrap_or_default(), Vec::new());
                form.copy(part, &mut content)?;
                files.push((name, content));
            }
            Ok(())
        };
        let outcome = read();
        (files, outcome)
    }

    fn files() -> impl Strategy<Value = Files> {
        let content = "(\r|\n|-|\r\n--edg|x|\0){0,12}".prop_map(String::into_bytes);
        prop::collection::vec(("[a/; \"\\\\é\n=]{0,6}z", content), 0..4)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn files_survive_however_the_form_is_split(files in files(), chunk in 1..200_usize) {
            let (read, outcome) = decode(&encode(&files)[..], chunk);
            prop_assert!(outcome.is_ok(), "{:?}", outcome);
            prop_assert_eq!(read, files);
        }

        #[test]
        fn a_form_cut_short_fails_and_gives_only_whole_files(files in files(), chunk in 1..200_usize, cut: prop::sample::Index) {
            let body = encode(&files);
            let (read, outcome) = decode(&body[..cut.index(body.len())], chunk);
            prop_assert!(outcome.is_err());
            prop_assert!(files.starts_with(&read));
        }
    }

    #[test]
    fn a_preamble_without_end_is_refused() {
        let (_, outcome) = decode(std::io::repeat(b'x'), FEED_BYTES);
        assert!(outcome.unwrap_err().to_string().contains("over 1 MiB"));
    }
}
