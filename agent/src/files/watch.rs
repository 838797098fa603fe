//! Watchers, whose events a caller streams or fetches.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use tokio::net::unix::pipe::Receiver;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::task::AbortHandle;

use super::changes::{Changes, Kind};
use super::entry::{Describer, Entry};
use super::fault::Doing;
use super::query::resolve;
use crate::connect::Replies;
use crate::error::{Code, Error, Result};
use crate::user::User;
use crate::work;

/// Each takes an inotify instance, of which a node gives a user ID 128 by default, across all of its pods.
const MAX_WATCHERS: usize = 32;
static PLACES: Semaphore = Semaphore::const_new(MAX_WATCHERS);
/// What is left stays for the next fetch.
const MAX_REPLY_BYTES: usize = 8 << 20;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Order {
    path: String,
    recursive: bool,
    #[serde(alias = "include_entry")]
    include_entry: bool,
    #[serde(alias = "allow_network_mounts")]
    allow_network_mounts: bool,
}

#[derive(Serialize)]
struct Event {
    name: String,
    #[serde(rename = "type")]
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    entry: Option<Entry>,
}

struct Watcher {
    user: Arc<User>,
    path: PathBuf,
    include_entry: bool,
    state: Mutex<State>,
    news: Notify,
    _place: SemaphorePermit<'static>,
}

struct State {
    changes: Changes,
    /// Why the watch has ended. The caller hears it after the changes that came before.
    failure: Option<Error>,
}

/// A watcher, and the task that empties the kernel's queue for it until this is dropped.
struct Running {
    watcher: Arc<Watcher>,
    task: AbortHandle,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Running {
    async fn start(user: Arc<User>, order: Order) -> Result<Self> {
        let path = resolve(&user, &order.path)?;
        let full =
            |_| Code::ResourceExhausted.because(format!("{MAX_WATCHERS} watchers are running: stop one"));
        let place = PLACES.try_acquire().map_err(full)?;
        let folder = path.clone();
        let watch = move || {
            Changes::watch(&folder, order.recursive, order.allow_network_mounts).doing("watch", &folder)
        };
        let changes = user.act(watch).await?;
        // It is no pipe, but we only wait on it, and tokio's `AsyncFd` can be made only in unsafe code.
        let inotify = changes.inotify.try_clone().and_then(Receiver::from_owned_fd_unchecked);
        let inotify = inotify.doing("watch", &path)?;
        let watcher = Arc::new(Watcher {
            user,
            path,
            include_entry: order.include_entry,
            state: Mutex::new(State { changes, failure: None }),
            news: Notify::new(),
            _place: place,
        });
        let task = work::spawn(watcher.clone().keep_gathering(inotify));
        Ok(Self { watcher, task })
    }
}

impl Watcher {
    async fn keep_gathering(self: Arc<Self>, inotify: Receiver) {
        let mut has_all = true;
        while !has_all || inotify.readable().await.is_ok() {
            // The readiness is cleared first, so that what comes while we read wakes us again.
            let _ = inotify.try_io(|| Err::<(), _>(ErrorKind::WouldBlock.into()));
            let watcher = self.clone();
            let outcome = self.user.act(move || Ok(watcher.gather(&mut lock(&watcher.state)))).await;
            self.news.notify_one();
            has_all = match outcome {
                Ok(Ok(has_all)) => has_all,
                // The next fetch reports it.
                Ok(Err(_)) => return,
                // No thread was to be had. The events wait in the kernel.
                Err(_) => {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    false
                }
            };
        }
    }

    fn gather(&self, state: &mut State) -> Result<bool> {
        if let Some(failure) = &state.failure {
            return Err(failure.clone());
        }
        let outcome = state.changes.gather().doing("go on watching", &self.path);
        outcome.inspect_err(|error| state.failure = Some(error.clone()))
    }

    /// It gathers first, so that a caller sees every change that it made before it asked.
    async fn fetch(self: &Arc<Self>) -> Result<Vec<Box<RawValue>>> {
        let watcher = self.clone();
        self.user.act(move || watcher.take_events()).await
    }

    fn take_events(&self) -> Result<Vec<Box<RawValue>>> {
        let mut state = lock(&self.state);
        let gathered = self.gather(&mut state);
        let mut describer = self.include_entry.then(Describer::new);
        let (mut events, mut bytes) = (Vec::new(), 0);
        while bytes < MAX_REPLY_BYTES
            && let Some(change) = state.changes.pop()
        {
            let describer =
                describer.as_mut().filter(|_| !matches!(change.kind, Kind::Remove | Kind::Rename));
            let entry =
                describer.and_then(|describer| describer.describe(&self.path.join(&change.name)).ok());
            let event = Event { name: change.name.to_string_lossy().into(), kind: change.kind, entry };
            let event = to_raw_value(&event).expect("an event is JSON");
            bytes += event.get().len();
            events.push(event);
        }
        if events.is_empty() { gathered.map(|_| events) } else { Ok(events) }
    }
}

pub async fn stream(user: Arc<User>, order: Order, replies: Replies) -> Result<()> {
    #[derive(Serialize)]
    struct Message {
        filesystem: Box<RawValue>,
    }

    let running = Running::start(user, order).await?;
    replies.send(&json!({"start": {}})).await;
    let mut keepalives = replies.keepalives();
    loop {
        let events = running.watcher.fetch().await?;
        if events.is_empty() {
            tokio::select! {
                () = running.watcher.news.notified() => {}
                _ = keepalives.tick() => replies.send(&json!({"keepalive": {}})).await,
            }
        }
        for filesystem in events {
            replies.send(&Message { filesystem }).await;
        }
    }
}

/// The watchers that callers fetch from, by ID.
#[derive(Default)]
pub struct Watchers(Mutex<HashMap<String, Running>>);

impl Watchers {
    pub async fn create(&self, user: Arc<User>, order: Order) -> Result<String> {
        let running = Running::start(user, order).await?;
        let mut watchers = lock(&self.0);
        // An ID from before the container restarted must not name a new watcher.
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let id = format!("w{time:x}-{}", running.task.id());
        watchers.insert(id.clone(), running);
        Ok(id)
    }

    pub async fn fetch(&self, id: &str) -> Result<Vec<Box<RawValue>>> {
        let watcher = lock(&self.0).get(id).map(|running| running.watcher.clone());
        watcher.ok_or_else(unknown)?.fetch().await
    }

    pub fn remove(&self, id: &str) -> Result<()> {
        lock(&self.0).remove(id).map(drop).ok_or_else(unknown)
    }
}

fn unknown() -> Error {
    Code::NotFound.because("there is no watcher with that ID")
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
