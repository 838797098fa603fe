//! Copying into the pod. The agent puts a file in its place only once it is whole.

use std::fs::{self, DirEntry};
use std::io;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, ensure};
use tokio::io::AsyncRead;
use tokio_util::io::ReaderStream;
use warmpod_agent_client::{Agent, Kind as PodKind};

use super::paths::{STREAM, join, target};
use super::walk::{Direction, Item, Kind, PERMISSIONS, SPECIAL, copy_folder};
use crate::in_pod::streams::unbuffered;

const CHUNK: usize = 256 << 10;

pub async fn upload(agent: &Agent, source: &str, destination: &str) -> anyhow::Result<()> {
    let failure = || format!("cannot copy {source} to {destination} in the pod");
    let is_folder = match agent.stat(destination).await {
        Err(error) if error.is("not_found") => false,
        entry => entry.with_context(failure)?.kind == PodKind::Folder,
    };
    if source == STREAM {
        ensure!(!is_folder && !destination.ends_with('/'), "standard input has no name: give the file one");
        return send(agent, unbuffered(io::stdin())?, destination, None).await.with_context(failure);
    }
    let metadata = fs::metadata(source).with_context(|| format!("cannot read {source}"))?;
    let (to, mode) = (target(source, destination, is_folder), metadata.permissions().mode() & PERMISSIONS);
    if metadata.is_dir() {
        return copy_folder(&Upload { agent, from: source, to: &to }, source, mode).await;
    }
    let file = tokio::fs::File::open(source).await.with_context(|| format!("cannot read {source}"))?;
    // A pipe's mode says nothing of what comes through it.
    send(agent, file, &to, metadata.is_file().then_some(mode)).await.with_context(failure)
}

async fn send(
    agent: &Agent,
    content: impl AsyncRead + Send + 'static,
    path: &str,
    mode: Option<u32>,
) -> anyhow::Result<()> {
    Ok(agent.upload(path, mode, ReaderStream::with_capacity(content, CHUNK)).await?)
}

struct Upload<'a> {
    agent: &'a Agent,
    from: &'a str,
    to: &'a str,
}

impl Direction for Upload<'_> {
    async fn enter(&self, path: &str, mode: u32) -> anyhow::Result<Vec<Item>> {
        let entries = fs::read_dir(join(self.from, path))?;
        self.agent.make_dir(&join(self.to, path), mode).await?;
        let item = |entry: DirEntry| {
            Ok(Item { path: join(path, &entry.file_name().to_string_lossy()), kind: kind(&entry)? })
        };
        entries.map(|entry| item(entry?)).collect()
    }

    async fn copy_file(&self, path: &str, mode: u32) -> anyhow::Result<()> {
        let file = tokio::fs::File::open(join(self.from, path)).await?;
        send(self.agent, file, &join(self.to, path), Some(mode)).await
    }

    async fn make_link(&self, path: &str, target: &str) -> anyhow::Result<()> {
        Ok(self.agent.make_link(&join(self.to, path), target).await?)
    }
}

/// A link is never followed, since it may lead to a file that the pod must not see.
fn kind(entry: &DirEntry) -> io::Result<Kind> {
    let metadata = entry.metadata()?;
    let mode = metadata.permissions().mode();
    Ok(match metadata.file_type() {
        _ if entry.file_name().to_str().is_none() => Kind::Uncopyable("its name is not UTF-8"),
        kind if kind.is_dir() => Kind::Folder { mode },
        kind if kind.is_file() => Kind::File { mode },
        kind if kind.is_symlink() => match fs::read_link(entry.path())?.into_os_string().into_string() {
            Ok(target) => Kind::Link { target },
            Err(_) => Kind::Uncopyable("its target is not UTF-8"),
        },
        _ => SPECIAL,
    })
}
