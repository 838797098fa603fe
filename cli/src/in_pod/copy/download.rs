//! Copying out of a pod, which may be hostile.
//!
//! Nothing is written outside the destination. Each name from the pod is a single step down, and each step is checked
//! to be a real folder, which no later file or link can replace. A file takes the place of a link instead of following it.

use std::fs::{self, DirBuilder, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use futures::TryStreamExt;
use tempfile::NamedTempFile;
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};
use warmpod_agent_client::{Agent, Entry, Kind as PodKind};
use warmpod_model::clip;

use super::paths::{STREAM, is_name, join, local_link, target};
use super::walk::{Direction, Item, Kind, PERMISSIONS, SPECIAL, copy_folder};
use crate::in_pod::streams::unbuffered;

const CHUNK: usize = 256 << 10;

pub async fn download(agent: &Agent, source: &str, destination: &str) -> anyhow::Result<()> {
    let failure = || format!("cannot copy {source} from the pod to {destination}");
    let entry = agent.stat(source).await.with_context(failure)?;
    let existing = fs::metadata(destination).ok();
    let is_stdout = [STREAM, "/dev/stdout"].contains(&destination);
    if is_stdout || existing.as_ref().is_some_and(|it| !it.is_file() && !it.is_dir()) {
        ensure!(entry.kind != PodKind::Folder, "{source} is a folder, and {destination} takes one file");
        let outcome = match is_stdout {
            true => receive(agent, source, unbuffered(io::stdout())?).await,
            false => {
                receive(agent, source, tokio::fs::File::create(destination).await.with_context(failure)?)
                    .await
            }
        };
        return outcome.with_context(failure);
    }
    let to = target(source, destination, existing.as_ref().is_some_and(fs::Metadata::is_dir));
    // The one link that is followed is the one that the user named.
    let to = if existing.is_some() && to == destination { fs::canonicalize(to)? } else { to.into() };
    let above = folder_of(&to);
    fs::create_dir_all(above).with_context(|| format!("cannot make the folder {}", above.display()))?;
    if entry.kind != PodKind::Folder {
        return save(agent, source, &to, entry.mode & PERMISSIONS).await.with_context(failure);
    }
    let root = entry.symlink_target.unwrap_or(entry.path);
    copy_folder(&Download { agent, from: source, root, to }, source, entry.mode).await
}

struct Download<'a> {
    agent: &'a Agent,
    from: &'a str,
    /// `from` as the targets of the pod's links spell it.
    root: String,
    to: PathBuf,
}

impl Direction for Download<'_> {
    async fn enter(&self, path: &str, mode: u32) -> anyhow::Result<Vec<Item>> {
        // Joining nothing would add a slash, with which a link is followed.
        make_folder(&if path.is_empty() { self.to.clone() } else { self.to.join(path) }, mode)?;
        let entries = self.agent.list(&join(self.from, path)).await?;
        entries.into_iter().map(|entry| self.item(path, entry)).collect()
    }

    async fn copy_file(&self, path: &str, mode: u32) -> anyhow::Result<()> {
        save(self.agent, &join(self.from, path), &self.to.join(path), mode).await
    }

    async fn make_link(&self, path: &str, target: &str) -> anyhow::Result<()> {
        let path = self.to.join(path);
        replace(&path, draft(&path, |draft| symlink(target, draft))?)
    }
}

impl Download<'_> {
    fn item(&self, folder: &str, entry: Entry) -> anyhow::Result<Item> {
        ensure!(
            is_name(&entry.name),
            "the pod lists {:?}, which is not a file's name",
            clip(&entry.name, 80)
        );
        let kind = match entry.kind {
            _ if entry.is_symlink => {
                let [text, end] = [entry.symlink_text, entry.symlink_target].map(Option::unwrap_or_default);
                match local_link(&self.root, folder, &text, &end) {
                    Some(target) => Kind::Link { target },
                    None => Kind::Uncopyable("it is a link that leads out of the folder"),
                }
            }
            PodKind::Folder => Kind::Folder { mode: entry.mode },
            PodKind::File => Kind::File { mode: entry.mode },
            PodKind::Other => SPECIAL,
        };
        Ok(Item { path: join(folder, &entry.name), kind })
    }
}

/// A folder that is there keeps its mode.
fn make_folder(path: &Path, mode: u32) -> anyhow::Result<()> {
    match DirBuilder::new().mode(mode).create(path) {
        Ok(()) => Ok(()),
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
        Err(_) if fs::symlink_metadata(path)?.is_dir() => Ok(()),
        Err(_) => bail!("it is a folder, and here a file or a link has its name"),
    }
}

/// The pod's word opens nothing to other users: the umask applies, and a file that is there keeps its mode.
async fn save(agent: &Agent, source: &str, path: &Path, mode: u32) -> anyhow::Result<()> {
    let old = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file);
    let mode = old.as_ref().map_or(mode, |old| old.mode() & PERMISSIONS);
    let draft = draft(path, |draft| OpenOptions::new().write(true).create_new(true).mode(mode).open(draft))?;
    if old.is_some() {
        draft.as_file().set_permissions(Permissions::from_mode(mode))?;
    }
    receive(agent, source, tokio::fs::File::from_std(draft.as_file().try_clone()?)).await?;
    replace(path, draft)
}

async fn receive(agent: &Agent, source: &str, sink: impl AsyncWrite + Unpin) -> anyhow::Result<()> {
    let (mut chunks, mut sink) = (agent.download(source).await?, BufWriter::with_capacity(CHUNK, sink));
    while let Some(chunk) = chunks.try_next().await? {
        sink.write_all(&chunk).await?;
    }
    Ok(sink.flush().await?)
}

/// Something beside `path`, which is removed unless it comes to replace it.
fn draft<T>(path: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> anyhow::Result<NamedTempFile<T>> {
    let is_replaceable = fs::symlink_metadata(path).map_or(true, |old| old.is_file() || old.is_symlink());
    ensure!(is_replaceable, "here a folder or a device has its name");
    Ok(tempfile::Builder::new().prefix(".warmpod-").make_in(folder_of(path), make)?)
}

fn replace<T>(path: &Path, draft: NamedTempFile<T>) -> anyhow::Result<()> {
    Ok(draft.persist(path).map(drop).map_err(|failure| failure.error)?)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
