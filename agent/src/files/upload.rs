//! POST /files. One thread takes an upload from start to end, while the server's reads the next chunk.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use flate2::bufread::MultiGzDecoder;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::Incoming;
use serde::Serialize;
use tokio::sync::{Semaphore, mpsc};

use super::fault::{Doing, invalid};
use super::form::Form;
use super::metadata::{self, Metadata};
use super::place::{LastLink, Place};
use super::query::{Query, resolve_given};
use super::staged::{self, Staged};
use crate::error::{Code, Error, Result};
use crate::http::{self, Request, Response};
use crate::user::User;
use crate::work;

/// Each has a thread and about a megabyte. More wait their turn.
static TURNS: Semaphore = Semaphore::const_new(32);
/// A caller that has vanished must not keep its turn.
const PATIENCE: Duration = Duration::from_secs(300);
const BUFFER_BYTES: usize = 64 << 10;
const MAX_FILES: usize = 10_000;

#[derive(Serialize)]
struct Written {
    name: String,
    path: String,
    #[serde(rename = "type")]
    kind: &'static str,
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    metadata: Metadata,
}

pub async fn upload(request: Request) -> Result<Response> {
    let upload = Upload::of(&request);
    let mut body = request.into_body();
    let outcome = match upload {
        Ok(upload) => upload.receive(&mut body).await,
        Err(error) => Err(error),
    };
    if outcome.is_err() {
        // Most clients read no reply until they have sent all, and would see a reset in the place of our reason.
        work::spawn(tokio::time::timeout(
            PATIENCE,
            async move { while let Some(Ok(_)) = body.frame().await {} },
        ));
    }
    Ok(http::json(StatusCode::OK, &outcome?))
}

struct Upload {
    user: Arc<User>,
    query: Query,
    metadata: Metadata,
    is_gzip: bool,
    /// Of a form. Any other body is the file itself.
    boundary: Option<String>,
}

impl Upload {
    fn of(request: &Request) -> Result<Self> {
        let query = Query::parse(request.uri().query().unwrap_or_default())?;
        let header = |name| http::header(request, name).unwrap_or_default();
        let is_gzip = match &*header("content-encoding").to_ascii_lowercase() {
            "" | "identity" => false,
            "gzip" | "x-gzip" => true,
            _ => return Err(Code::InvalidArgument.because("an upload's Content-Encoding can only be gzip")),
        };
        let is_form = header("content-type").to_ascii_lowercase().starts_with("multipart/");
        let boundary = is_form.then(|| multer::parse_boundary(header("content-type"))).transpose();
        Ok(Self {
            user: User::named(query.username.as_deref())?,
            metadata: metadata::from_headers(request.headers()).map_err(refused)?,
            boundary: boundary.map_err(|error| refused(invalid(error.to_string())))?,
            query,
            is_gzip,
        })
    }

    async fn receive(self, body: &mut Incoming) -> Result<Vec<Written>> {
        let _turn = TURNS.acquire().await;
        let (sender, receiver) = mpsc::channel(1);
        let user = self.user.clone();
        let mut work = std::pin::pin!(user.act(move || {
            let body = Chunks { receiver, chunk: Bytes::new(), has_ended: false };
            match self.is_gzip {
                true => self.write(&mut BufReader::with_capacity(BUFFER_BYTES, MultiGzDecoder::new(body))),
                false => self.write(&mut { body }),
            }
        }));
        tokio::select! {
            outcome = &mut work => outcome,
            () = forward(body, sender) => work.await,
        }
    }

    fn write(&self, body: &mut dyn BufRead) -> Result<Vec<Written>> {
        if let Some(target) = &self.query.symlink {
            let path = self.path(self.query.required_path()?)?;
            if !body.fill_buf().map_err(refused)?.is_empty() {
                return Err(Code::InvalidArgument.because("an upload with `symlink` takes no content"));
            }
            staged::link(&path, target).doing("make the link", &path)?;
            return Ok(vec![written(path, Metadata::new())]);
        }
        let Some(boundary) = &self.boundary else {
            let file = self.stage(self.query.required_path()?, |file| copy(body, file))?;
            return Ok(vec![self.commit(file)?]);
        };
        let (mut form, mut files) = (Form::new(body, boundary), Vec::new());
        let mut next = form.next_file().map_err(refused)?;
        while let Some(part) = next {
            let name = self.query.path.clone().or(part.file_name.clone());
            let name =
                name.ok_or_else(|| refused(invalid("a part has no filename, and the query no `path`")))?;
            let file = self.stage(&name, |file| form.copy(part, file))?;
            // A part is whole only once what follows it is sound.
            next = form.next_file().doing("write", &file.0)?;
            if next.is_some() && self.query.path.is_some() {
                return Err(refused(invalid("a form with several files cannot have `path` in its query")));
            }
            files.push(self.commit(file)?);
            if next.is_some() && files.len() == MAX_FILES {
                return Err(refused(invalid(format!(
                    "it has over {MAX_FILES} files, and only those are written"
                ))));
            }
        }
        if files.is_empty() {
            return Err(refused(invalid("the form has no part named `file`")));
        }
        Ok(files)
    }

    fn path(&self, given: &str) -> Result<PathBuf> {
        if given.ends_with('/') {
            return Err(Code::InvalidArgument.because(format!("'{given}' names a directory, not a file")));
        }
        resolve_given(&self.user, given)
    }

    fn stage(
        &self,
        given: &str,
        fill: impl FnOnce(&mut BufWriter<&std::fs::File>) -> io::Result<()>,
    ) -> Result<(PathBuf, Staged)> {
        let path = self.path(given)?;
        let stage = || {
            let staged = Staged::begin(Place::prepare(&path, LastLink::Follow)?)?;
            let mut file = BufWriter::with_capacity(BUFFER_BYTES, &staged.file);
            fill(&mut file)?;
            file.flush()?;
            drop(file);
            Ok(staged)
        };
        let staged = stage().doing("write", &path)?;
        Ok((path, staged))
    }

    fn commit(&self, (path, staged): (PathBuf, Staged)) -> Result<Written> {
        staged.commit(self.query.mode, &self.metadata).doing("write", &path)?;
        Ok(written(path, self.metadata.clone()))
    }
}

fn written(path: PathBuf, metadata: Metadata) -> Written {
    let name = path.file_name().unwrap_or_default().to_string_lossy().into();
    Written { name, path: path.to_string_lossy().into(), kind: "file", metadata }
}

fn refused(error: io::Error) -> Error {
    Code::InvalidArgument.because(format!("the upload is refused: {error}"))
}

/// Unlike `io::copy`, it writes each chunk from where it lies.
fn copy(body: &mut dyn BufRead, file: &mut impl Write) -> io::Result<()> {
    loop {
        let chunk = body.fill_buf().map_err(|error| invalid(error.to_string()))?;
        let length = chunk.len();
        if length == 0 {
            return Ok(());
        }
        file.write_all(chunk)?;
        body.consume(length);
    }
}

/// An empty chunk marks the body's end. A channel that closes without one is an upload that broke off.
async fn forward(body: &mut Incoming, sender: mpsc::Sender<Bytes>) {
    loop {
        let chunk = match tokio::time::timeout(PATIENCE, body.frame()).await {
            Ok(Some(Ok(frame))) => match frame.into_data() {
                Ok(chunk) if !chunk.is_empty() => chunk,
                _ => continue,
            },
            Ok(None) => Bytes::new(),
            Ok(Some(Err(_))) | Err(_) => return,
        };
        let is_end = chunk.is_empty();
        if sender.send(chunk).await.is_err() || is_end {
            return;
        }
    }
}

/// The body, as the writing thread reads it.
struct Chunks {
    receiver: mpsc::Receiver<Bytes>,
    chunk: Bytes,
    has_ended: bool,
}

impl BufRead for Chunks {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.chunk.is_empty() && !self.has_ended {
            self.chunk =
                self.receiver.blocking_recv().ok_or_else(|| invalid("the upload broke off or stalled"))?;
            self.has_ended = self.chunk.is_empty();
        }
        Ok(&self.chunk)
    }

    fn consume(&mut self, length: usize) {
        self.chunk.advance(length);
    }
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}
