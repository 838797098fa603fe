//! Lists and watches one kind of object. kube's own watcher hides bookmarks and takes minutes to notice
//! a dead watch, and the view's age depends on both. Its reflector needs that watcher's events, and keeps whole
//! objects, where a digest of each pod is a small part of the memory.

use std::fmt::Debug;
use std::pin::pin;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use futures::channel::mpsc;
use futures::{SinkExt, Stream, TryStreamExt};
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use warmpod_runtime::kubernetes::{Error, call, call_within, list_all};
use warmpod_runtime::metrics::Counters;

/// The server ends each watch after this, which shows that a quiet one was alive. A grant trusts a view
/// of a few seconds only.
const WATCH_SECONDS: u32 = 3;
const SILENCE_LIMIT: Duration = Duration::from_secs(15);
const LIST_DEADLINE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// After any other failure the API server may have restarted, on an etcd that was restored.
const RESUME_CODES: [u16; 3] = [401, 403, 429];
/// A watch from a version that etcd has not reached is silent, as a quiet one is. They are told apart this often.
const CHECK_SILENCE_EVERY: Duration = Duration::from_secs(9);

static FAILURES: LazyLock<Counters> = LazyLock::new(|| {
    Counters::new("watch_failures", "Failed lists and watches", "kind", &["pools", "pods", "nodes"])
});

/// What became of the objects, which are now known up to `version`.
#[derive(Debug)]
pub struct Update<T> {
    pub version: u64,
    pub change: Change<T>,
}

#[derive(Debug)]
pub enum Change<T> {
    Listed(Vec<T>),
    Put(T),
    Removed(T),
    Nothing,
}

struct Mirror<K, T> {
    api: Api<K>,
    selector: Option<&'static str>,
    digest: fn(K) -> T,
    updates: mpsc::Sender<Update<T>>,
    /// Where to resume. `None` until a list has succeeded.
    version: Option<String>,
    /// When the API server last showed that it has reached that version.
    heard_at: Instant,
}

/// Never ends. `digest` keeps what is needed of each object, so that no whole list stays in memory.
pub fn mirror<K, T>(
    kind: &'static str,
    api: Api<K>,
    selector: Option<&'static str>,
    digest: fn(K) -> T,
) -> impl Stream<Item = Update<T>>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    T: Send + 'static,
{
    LazyLock::force(&FAILURES);
    let (updates, receiver) = mpsc::channel(256);
    let mut mirror = Mirror { api, selector, digest, updates, version: None, heard_at: Instant::now() };
    tokio::spawn(async move {
        let mut pause = FIRST_PAUSE;
        loop {
            let outcome = match mirror.version.clone() {
                None => mirror.list().await,
                Some(version) => mirror.watch(&version).await.inspect(|()| pause = FIRST_PAUSE),
            };
            let Err(error) = outcome else { continue };
            if !error.code().is_some_and(|code| RESUME_CODES.contains(&code)) {
                mirror.version = None;
            }
            FAILURES.inc(kind);
            let hint = if error.code() == Some(404) {
                "; is the CRD installed? (warmpod crd | kubectl apply -f -)"
            } else {
                ""
            };
            tracing::warn!(%error, "cannot watch {kind}{hint}");
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    });
    receiver
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static, T> Mirror<K, T> {
    async fn list(&mut self) -> Result<(), Error> {
        let params = ListParams { label_selector: self.selector.map(String::from), ..ListParams::default() };
        let api = &self.api;
        let fetch = |params| async move { api.list(&params).await };
        let listed = list_all(params, LIST_DEADLINE, fetch, self.digest).await?;
        self.heard_at = Instant::now();
        self.send(listed.version, Change::Listed(listed.items)).await;
        Ok(())
    }

    async fn watch(&mut self, from: &str) -> Result<(), Error> {
        let params =
            WatchParams { label_selector: self.selector.map(String::from), ..WatchParams::default() };
        let began = Instant::now();
        let mut events = pin!(call(self.api.watch(&params.timeout(WATCH_SECONDS), from)).await?);
        while let Some(event) = call_within(SILENCE_LIMIT, events.try_next()).await? {
            let version_of = |object: &K| object.meta().resource_version.clone();
            let (version, change) = match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    (version_of(&object), Change::Put((self.digest)(object)))
                }
                WatchEvent::Deleted(object) => (version_of(&object), Change::Removed((self.digest)(object))),
                WatchEvent::Bookmark(bookmark) => (Some(bookmark.metadata.resource_version), Change::Nothing),
                WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
            };
            if version != self.version {
                self.heard_at = Instant::now();
            }
            self.send(version, change).await;
        }
        if began.elapsed().as_secs() < u64::from(WATCH_SECONDS) - 1 {
            return Err(Error::NoAnswer("the watch ended early".into()));
        }
        if self.heard_at.elapsed() >= CHECK_SILENCE_EVERY {
            self.check_version().await?;
        }
        self.send(self.version.clone(), Change::Nothing).await;
        Ok(())
    }

    async fn check_version(&mut self) -> Result<(), Error> {
        let latest =
            call(self.api.list_metadata(&ListParams::default().limit(1))).await?.metadata.resource_version;
        if warmpod_crd::version(latest.as_deref()) < warmpod_crd::version(self.version.as_deref()) {
            return Err(Error::NoAnswer("it has gone back in time, as after a restore of etcd".into()));
        }
        self.heard_at = Instant::now();
        Ok(())
    }

    async fn send(&mut self, version: Option<String>, change: Change<T>) {
        self.version = version;
        // The receiver goes only when the process does.
        let _ = self
            .updates
            .send(Update { version: warmpod_crd::version(self.version.as_deref()), change })
            .await;
    }
}
