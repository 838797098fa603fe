//! GET /files.

use std::fs::File;
use std::io;

use bytes::Bytes;
use hyper::StatusCode;
use hyper::header::{CONTENT_LENGTH, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use rustix::buffer::spare_capacity;
use rustix::fs::OFlags;
use tokio::sync::mpsc::Sender;

use super::fault::{Doing, absent_as_not_found};
use super::place::{LastLink, Place};
use super::query::{Query, resolve};
use crate::error::Result;
use crate::http::{self, Request, Response};
use crate::user::User;
use crate::work;

const CHUNK_BYTES: usize = 256 << 10;

/// The reply is never compressed, which HTTP allows: between pods, gzip would take longer than it saves.
pub async fn download(request: Request) -> Result<Response> {
    let query = Query::parse(request.uri().query().unwrap_or_default())?;
    let user = User::named(query.username.as_deref())?;
    let path = resolve(&user, query.required_path()?)?;
    let (file, size, first) = user
        .act(move || {
            let open = || {
                let place = Place::find(&path, LastLink::Follow).map_err(absent_as_not_found)?;
                let file = place.open_file(OFlags::RDONLY)?;
                let (size, first) = (file.metadata()?.len(), fill(&file, Vec::with_capacity(CHUNK_BYTES))?);
                Ok((file, size, first))
            };
            open().doing("read", &path)
        })
        .await?;
    let (length, body) = if first.len() < CHUNK_BYTES {
        (Some(first.len() as u64), http::full(first))
    } else {
        // The files of /proc claim to be empty.
        let length = Some(size).filter(|size| *size >= first.len() as u64);
        let (sender, body) = http::channel();
        work::spawn(async move {
            if let Err(error) = send(file, first, length, &sender).await {
                let _ = sender.send(Err(error)).await;
            }
        });
        (length, body)
    };
    let mut response = http::reply(StatusCode::OK, "application/octet-stream", body);
    response.headers_mut().extend(length.map(|length| (CONTENT_LENGTH, length.into())));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}

/// Of a file that grows, it sends `length` bytes. One that shrinks is an error, which cuts the connection.
async fn send(
    mut file: File,
    mut chunk: Vec<u8>,
    length: Option<u64>,
    sender: &Sender<io::Result<Bytes>>,
) -> io::Result<()> {
    let mut left = length.unwrap_or(u64::MAX);
    while !chunk.is_empty() {
        chunk.truncate(left.try_into().unwrap_or(usize::MAX));
        left -= chunk.len() as u64;
        if sender.send(Ok(chunk.into())).await.is_err() || left == 0 {
            return Ok(());
        }
        // A caller that stops reading holds no thread, since each read is a task of its own.
        let room = Vec::with_capacity(CHUNK_BYTES);
        (chunk, file) = work::spawn_blocking(move || fill(&file, room).map(|chunk| (chunk, file))).await??;
    }
    length.map_or(Ok(()), |_| Err(io::ErrorKind::UnexpectedEof.into()))
}

/// It comes back less than full only at the file's end.
fn fill(file: &File, mut chunk: Vec<u8>) -> io::Result<Vec<u8>> {
    while chunk.len() < chunk.capacity()
        && rustix::io::retry_on_intr(|| rustix::io::read(file, spare_capacity(&mut chunk)))? > 0
    {}
    Ok(chunk)
}
