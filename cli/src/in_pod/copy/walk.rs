//! Copying a folder, in either direction.

use std::cell::Cell;
use std::io::{self, ErrorKind};

use anyhow::{Context, bail, ensure};
use futures::TryStreamExt;
use futures::stream::{iter, try_unfold};
use warmpod_agent_client::Error;
use warmpod_model::clip;

use super::paths::join;
use crate::say::say;

/// Files that are under way together, since a small one's time is the trip to the pod.
const AT_ONCE: usize = 8;
/// The bytes that the folders yet to be entered may take, since a pod can make up folders without end.
const WAITING_LIMIT: usize = 64 << 20;
/// No set-user-ID bit passes, or the pod could plant a program that runs as whoever copied it.
pub const PERMISSIONS: u32 = 0o777;
/// A folder's owner must be able to fill it.
const OWNER: u32 = 0o700;

pub struct Item {
    /// Below the folder that is copied, whose own is empty.
    pub path: String,
    pub kind: Kind,
}

pub enum Kind {
    Folder {
        mode: u32,
    },
    File {
        mode: u32,
    },
    Link {
        target: String,
    },
    /// With the reason.
    Uncopyable(&'static str),
}

pub const SPECIAL: Kind = Kind::Uncopyable("it is not a file, a folder or a link");

pub trait Direction {
    /// Makes the folder's copy, and lists the original.
    async fn enter(&self, path: &str, mode: u32) -> anyhow::Result<Vec<Item>>;
    async fn copy_file(&self, path: &str, mode: u32) -> anyhow::Result<()>;
    async fn make_link(&self, path: &str, target: &str) -> anyhow::Result<()>;
}

/// Like `cp`, it goes on past what it cannot read, and fails in the end. `source` is for the messages.
pub async fn copy_folder(direction: &impl Direction, source: &str, mode: u32) -> anyhow::Result<()> {
    let misses = Misses { source, count: Cell::new(0) };
    let mut waiting = Waiting::default();
    waiting.push(String::new(), mode)?;
    let folders = try_unfold(waiting, async |mut waiting| {
        let Some((path, mode)) = waiting.pop() else { return Ok(None) };
        let items = misses.excuse(&path, direction.enter(&path, mode & PERMISSIONS | OWNER).await)?;
        for item in &items {
            if let Kind::Folder { mode } = item.kind {
                waiting.push(item.path.clone(), mode)?;
            }
        }
        anyhow::Ok(Some((iter(items.into_iter().map(anyhow::Ok)), waiting)))
    });
    let copy = async |Item { path, kind }| match kind {
        Kind::Folder { .. } => Ok(()),
        Kind::File { mode } => misses.excuse(&path, direction.copy_file(&path, mode & PERMISSIONS).await),
        Kind::Link { target } => misses.excuse(&path, direction.make_link(&path, &target).await),
        Kind::Uncopyable(why) => {
            misses.tell(&path, why);
            Ok(())
        }
    };
    folders.try_flatten().try_for_each_concurrent(AT_ONCE, &copy).await?;
    match misses.count.get() {
        0 => Ok(()),
        count => bail!("{source} was copied, except for the {count} named above"),
    }
}

#[derive(Default)]
struct Waiting {
    folders: Vec<(String, u32)>,
    bytes: usize,
}

impl Waiting {
    fn push(&mut self, path: String, mode: u32) -> anyhow::Result<()> {
        self.bytes += Waiting::cost(&path);
        ensure!(self.bytes <= WAITING_LIMIT, "there are too many folders to copy at once");
        self.folders.push((path, mode));
        Ok(())
    }

    fn pop(&mut self) -> Option<(String, u32)> {
        self.folders.pop().inspect(|(path, _)| self.bytes -= Waiting::cost(path))
    }

    fn cost(path: &str) -> usize {
        path.len() + size_of::<(String, u32)>()
    }
}

/// What was left out.
struct Misses<'a> {
    source: &'a str,
    count: Cell<usize>,
}

impl Misses<'_> {
    fn tell(&self, path: &str, why: &str) {
        self.count.set(self.count.get() + 1);
        say(&format!("{} is not copied: {why}", self.shown(path)));
    }

    /// Lets the copy go on if the failure is this one path's, and not, say, a full disk's.
    fn excuse<T: Default>(&self, path: &str, outcome: anyhow::Result<T>) -> anyhow::Result<T> {
        let is_its_own = |error: &anyhow::Error| {
            let kind = error.downcast_ref().map(io::Error::kind);
            matches!(kind, Some(ErrorKind::NotFound | ErrorKind::PermissionDenied))
                || error
                    .downcast_ref()
                    .is_some_and(|error: &Error| error.is("not_found") || error.is("permission_denied"))
        };
        match outcome {
            Err(error) if is_its_own(&error) && !path.is_empty() => {
                self.tell(path, &format!("{error:#}"));
                Ok(T::default())
            }
            outcome => outcome.with_context(|| format!("cannot copy {}", self.shown(path))),
        }
    }

    /// A name from the pod may hold a terminal's control characters.
    fn shown(&self, path: &str) -> String {
        clip(&join(self.source, path), 300)
    }
}
