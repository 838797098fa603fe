//! The periodic pass: it removes unused pools, brings the others up to date, and warms new images.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::ResourceExt;
use kube::api::{DynamicObject, PostParams, Preconditions};
use parking_lot::Mutex;
use tonic::{Code, Status};
use warmpod_runtime::kubernetes::{Error, call};
use warmpod_runtime::metrics::{Gauge, register};

use crate::evaluate::Runner;
use crate::image::Image;
use crate::manifest::origin;
use crate::pools::{Pools, owned};
use crate::registry::Function;
use crate::settings::Settings;

/// Longer than another replica needs to go from making a pool to waiting in its queue.
const EMPTY_FOR: Duration = Duration::from_secs(10);
const ROLLOUT_LIMIT: Duration = Duration::from_secs(120);
const AT_ONCE: usize = 8;

static POOLS: LazyLock<Gauge> =
    LazyLock::new(|| register("function_pools", "Images that have a pool", Gauge::default()));

pub struct Scanner {
    runner: Arc<Runner>,
    warms_up: bool,
    warmed: Arc<Mutex<HashSet<Image>>>,
    /// Since when each version of a pool has been seen without pods.
    empty: Mutex<HashMap<String, Instant>>,
}

/// A pod outlives its last call, through any replica, by its time to live. So a pool without one is unused.
pub fn is_empty(pool: &DynamicObject) -> bool {
    let counts = ["ready", "starting", "suspect", "leased", "terminating", "outdated", "waiting"];
    counts.into_iter().all(|count| pool.data["status"][count].as_u64().unwrap_or(0) == 0)
}

/// An update takes an idle pod away, and only demand replaces it. An old pod would meet that demand.
async fn keep_warm(pools: Arc<Pools>, name: String) {
    let is_rolled_out = |pool: DynamicObject| {
        let status = &pool.data["status"];
        status["observedGeneration"].as_i64() == pool.metadata.generation && status["outdated"] == 0
    };
    let rollout = async {
        while !call(pools.api.get(&name)).await.is_ok_and(is_rolled_out) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    if tokio::time::timeout(ROLLOUT_LIMIT, rollout).await.is_ok()
        && let Err(error) = pools.start_pod(&name).await
    {
        tracing::warn!(pool = name, %error, "cannot start a pod after an update");
    }
}

impl Scanner {
    pub fn new(runner: Arc<Runner>, warms_up: bool) -> Scanner {
        Scanner { runner, warms_up, warmed: Arc::default(), empty: Mutex::default() }
    }

    pub async fn scan(&self) -> Result<(), String> {
        let pools = &self.runner.pools;
        let settings = pools.sources.load().await.map_err(|error| error.to_string())?;
        let mut all = call(pools.api.list(&owned())).await.map_err(|error| error.to_string())?.items;
        all.retain(|pool| pool.metadata.deletion_timestamp.is_none());
        POOLS.set(all.len() as f64);
        let written = pools.sources.write_pull_secret().await;
        if self.warms_up {
            self.warm_up(&settings);
        }

        let used = pools.take_used(|name| all.iter().any(|pool| pool.name_any() == name));
        let unused = self.unused(&all, &used);
        let reconcile = async |pool: DynamicObject| {
            let name = pool.name_any();
            let outcome = if unused.contains(&name) {
                self.remove(&pool).await
            } else {
                self.update(pool, &settings, used.contains(&name)).await
            };
            // After a conflict, the next scan sees what has changed.
            if let Err(error) = outcome
                && !matches!(error.code(), Some(404 | 409))
            {
                tracing::warn!(pool = name, %error, "cannot change a pool");
            }
        };
        futures::stream::iter(all).for_each_concurrent(AT_ONCE, reconcile).await;
        written
    }

    fn unused(&self, all: &[DynamicObject], used: &[String]) -> Vec<String> {
        let mut empty = self.empty.lock();
        let (before, mut unused) = (std::mem::take(&mut *empty), Vec::new());
        for pool in all.iter().filter(|pool| is_empty(pool) && !used.contains(&pool.name_any())) {
            let version = pool.resource_version().unwrap_or_default();
            let since = before.get(&version).copied().unwrap_or_else(Instant::now);
            empty.insert(version, since);
            unused.extend((since.elapsed() >= EMPTY_FOR).then(|| pool.name_any()));
        }
        unused
    }

    /// A call that comes just now is not lost: it finds the pool going, and makes it again.
    async fn remove(&self, pool: &DynamicObject) -> Result<(), Error> {
        let (pools, name) = (&self.runner.pools, pool.name_any());
        let only_if = Preconditions { uid: pool.uid(), resource_version: pool.resource_version() };
        pools.delete(&name, only_if).await?;
        self.runner.proxy.forget(pools.namespace(), &name);
        tracing::info!(pool = name, "removed an unused pool");
        Ok(())
    }

    async fn update(&self, mut pool: DynamicObject, settings: &Settings, used: bool) -> Result<(), Error> {
        let Some((image, known)) = origin(&pool) else { return Ok(()) };
        let moved = if used { self.moved(&image, &known).await } else { None };
        let (pools, name) = (&self.runner.pools, pool.name_any());
        let recipe = pools.recipe(settings);
        if !recipe.apply(&mut pool, &image, moved.as_ref().unwrap_or(&known)) {
            return Ok(());
        }
        // A busy pool's status has changed since the list, and another replica may know a newer digest.
        let mut pool = call(pools.api.get(&name)).await?;
        let function = moved.or(origin(&pool).map(|(_, function)| function)).unwrap_or(known);
        if recipe.apply(&mut pool, &image, &function) {
            call(pools.api.replace(&name, &PostParams::default(), &pool)).await?;
            tracing::info!(pool = name, %image, "updated a pool");
            if !is_empty(&pool) {
                tokio::spawn(keep_warm(pools.clone(), name));
            }
        }
        Ok(())
    }

    /// What the image's tag names now, if that is something else.
    async fn moved(&self, image: &Image, known: &Function) -> Option<Function> {
        image.reference().tag()?;
        let registries = &self.runner.pools.registries;
        let found = match registries.digest(image).await {
            Ok(digest) if digest == known.digest => return None,
            Ok(_) => registries.function(image).await,
            Err(error) => Err(error),
        };
        found
            .inspect_err(|error| tracing::warn!(error = error.message(), "a pool keeps the image it has"))
            .ok()
    }

    /// Once for each image, when it first appears in the settings.
    fn warm_up(&self, settings: &Settings) {
        let wanted: HashSet<Image> = settings.images_to_warm().cloned().collect();
        let before = std::mem::replace(&mut *self.warmed.lock(), wanted.clone());
        let (new, runner) = (Vec::from_iter(wanted.difference(&before).cloned()), self.runner.clone());
        let warmed = self.warmed.clone();
        tokio::spawn(futures::stream::iter(new).for_each_concurrent(AT_ONCE, move |image| {
            let (runner, warmed) = (runner.clone(), warmed.clone());
            async move {
                if let Err(error) = warm(&runner, &image, &warmed).await {
                    tracing::warn!(%image, error = error.message(), "cannot warm up an image");
                }
            }
        }));
    }
}

/// If the registry or Kubernetes is away, it takes the image out of `warmed`, so that the next scan tries again.
async fn warm(runner: &Runner, image: &Image, warmed: &Mutex<HashSet<Image>>) -> Result<(), Status> {
    runner.allowed.check(image).map_err(Status::permission_denied)?;
    let pool = image.pool();
    runner.pools.ready(image, &pool).await.inspect_err(|error| {
        if error.code() == Code::Unavailable {
            warmed.lock().remove(image);
        }
    })?;
    Ok(runner.pools.start_pod(&pool).await?)
}
