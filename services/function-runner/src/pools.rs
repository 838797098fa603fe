//! Sees to it that an image has a pool. The replicas share nothing but the pools themselves.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::Api;
use kube::api::{DeleteParams, DynamicObject, ListParams, PostParams, Preconditions};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;
use tonic::Status;
use tracing::Instrument;
use warmpod_client::{Acquire, Client, Reason};
use warmpod_runtime::kubernetes::{Error, call};

use crate::args::{Args, PodArgs};
use crate::image::Image;
use crate::manifest::{OWNER, Recipe};
use crate::registry::Registries;
use crate::settings::Settings;
use crate::sources::Sources;

const MOST_PREPARATIONS: usize = 256;
/// For the lease API to learn of a new pool, or for an old one of that name to go.
const PREPARE_LIMIT: Duration = Duration::from_secs(90);
const START_LIMIT: Duration = Duration::from_secs(120);

type Outcome = watch::Sender<Option<Result<(), Status>>>;

pub struct Pools {
    pub api: Api<DynamicObject>,
    pub registries: Registries,
    pub sources: Sources,
    leases: Client,
    args: PodArgs,
    most: usize,
    creating: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

/// By the pools' names.
#[derive(Default)]
struct State {
    preparing: HashMap<String, Outcome>,
    /// Those that the lease API knew when last asked, and whether a call has come since the last scan.
    known: HashMap<String, bool>,
}

fn unavailable(error: Error) -> Status {
    Status::unavailable(format!("cannot make the function's pool: {error}"))
}

/// Whether a refusal says only that the pool must be made, or made again.
pub fn is_absence(reason: Reason) -> bool {
    matches!(reason, Reason::PoolNotFound | Reason::PoolDeleting)
}

/// Whether a refusal says only that no pod was free in time.
pub fn is_shortage(reason: Reason) -> bool {
    matches!(reason, Reason::PoolStarting | Reason::PoolAtMax | Reason::CallerAtMax | Reason::PoolUnhealthy)
}

impl Pools {
    pub fn new(args: &Args, client: &kube::Client, leases: Client) -> Pools {
        Pools {
            api: warmpod_crd::pools(client.clone(), Some(leases.namespace())),
            registries: Registries::new(args.registries.clone(), args.scan_interval),
            sources: Sources::new(args, client, leases.namespace()),
            leases,
            args: args.pods.clone(),
            most: args.max_pools,
            creating: tokio::sync::Mutex::default(),
            state: Mutex::default(),
        }
    }

    pub fn namespace(&self) -> &str {
        self.leases.namespace()
    }

    pub fn recipe<'a>(&'a self, settings: &'a Settings) -> Recipe<'a> {
        Recipe { args: &self.args, settings, pull_secret: self.sources.pull_secret() }
    }

    /// Returns once the lease API knows the image's pool. The work goes on if its callers give up, and
    /// then starts a pod, so that a retry finds it warm.
    pub async fn ready(self: &Arc<Self>, image: &Image, name: &str) -> Result<(), Status> {
        let mut outcome = {
            let mut state = self.state.lock();
            if let Some(used) = state.known.get_mut(name) {
                *used = true;
                return Ok(());
            }
            if let Some(outcome) = state.preparing.get(name) {
                outcome.subscribe()
            } else if state.preparing.len() < MOST_PREPARATIONS {
                let (outcome, receiver) = watch::channel(None);
                state.preparing.insert(name.into(), outcome.clone());
                let span = tracing::info_span!("prepare pool", pool = name);
                tokio::spawn(self.clone().prepare_for(image.clone(), outcome).instrument(span));
                receiver
            } else {
                let why = format!("{MOST_PREPARATIONS} new images are being looked up already");
                return Err(Status::resource_exhausted(why));
            }
        };
        let outcome = outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        outcome.unwrap_or_else(|| Err(Status::unavailable("the runner is stopping")))
    }

    async fn prepare_for(self: Arc<Self>, image: Image, outcome: Outcome) {
        let name = image.pool();
        let result = self.prepare(&image, &name).await;
        {
            let mut state = self.state.lock();
            state.preparing.remove(&name);
            state.known.extend(result.is_ok().then(|| (name.clone(), true)));
        }
        let abandoned = result.is_ok() && outcome.receiver_count() == 0;
        outcome.send_replace(Some(result));
        if abandoned && let Err(error) = self.start_pod(&name).await {
            tracing::warn!(%image, %error, "cannot start a pod for a caller who gave up");
        }
    }

    async fn prepare(&self, image: &Image, name: &str) -> Result<(), Status> {
        let began = Instant::now();
        loop {
            let refusal = match self.touch(name, Duration::ZERO).await {
                Ok(()) => return Ok(()),
                Err(error) if is_shortage(error.reason) || error.reason == Reason::QueueFull => return Ok(()),
                Err(error) => error,
            };
            if is_absence(refusal.reason) {
                if call(self.api.get_opt(name)).await.map_err(unavailable)?.is_none() {
                    self.create(image, name).await?;
                }
            } else if !refusal.reason.is_passing() && refusal.reason != Reason::ViewStale {
                return Err(refusal.into());
            }
            if began.elapsed() > PREPARE_LIMIT {
                let hint = format!("check that warmpod is up and serves namespace {}", self.namespace());
                return Err(Status::unavailable(format!("{refusal}; {hint}")));
            }
            tokio::time::sleep(
                (began.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_secs(1)),
            )
            .await;
        }
    }

    /// Waits as a caller would, since demand is what makes a pod. It then stays for its time to live.
    pub async fn start_pod(&self, name: &str) -> Result<(), warmpod_client::Error> {
        self.touch(name, START_LIMIT).await
    }

    async fn touch(&self, name: &str, wait: Duration) -> Result<(), warmpod_client::Error> {
        let lease = self.leases.acquire(name, Acquire::default().wait(wait)).await?;
        self.leases.release(&lease.id).await.map(drop)
    }

    async fn create(&self, image: &Image, name: &str) -> Result<(), Status> {
        self.check_room(image, name).await?;
        let function = self.registries.function(image).await?;
        let settings = self.sources.load().await.unwrap_or_else(|_| self.sources.latest());
        self.sources.write_pull_secret().await.map_err(Status::unavailable)?;
        let empty = json!({"apiVersion": warmpod_crd::API_VERSION, "kind": warmpod_crd::KIND, "metadata": {"name": name}});
        let mut pool: DynamicObject = serde_json::from_value(empty).expect("that is an object");
        self.recipe(&settings).apply(&mut pool, image, &function);

        let _turn = self.creating.lock().await;
        self.check_room(image, name).await?;
        let made = match call(self.api.create(&PostParams::default(), &pool)).await {
            Err(error) if error.code() == Some(409) => return Ok(()),
            made => made.map_err(unavailable)?,
        };
        // Another replica may have taken the last place at the same moment.
        if let Err(full) = self.check_room(image, name).await
            && full.code() == tonic::Code::ResourceExhausted
        {
            let only_if = Preconditions { uid: made.metadata.uid, resource_version: None };
            return self.delete(name, only_if).await.map_err(unavailable).and(Err(full));
        }
        tracing::info!(pool = name, %image, "made a pool");
        Ok(())
    }

    async fn check_room(&self, image: &Image, name: &str) -> Result<(), Status> {
        let pools = call(self.api.list_metadata(&owned())).await.map_err(unavailable)?;
        let staying =
            pools.iter().map(|pool| &pool.metadata).filter(|meta| meta.deletion_timestamp.is_none());
        if staying.filter(|meta| meta.name.as_deref() != Some(name)).count() < self.most {
            return Ok(());
        }
        let why = format!("the limit of {} (--max-pools) is reached, until an unused one goes", self.most);
        Err(Status::resource_exhausted(format!("{image} cannot have a pool: {why}")))
    }

    pub async fn delete(&self, name: &str, only_if: Preconditions) -> Result<(), Error> {
        call(self.api.delete(name, &DeleteParams::default().preconditions(only_if))).await?;
        self.forget(name);
        Ok(())
    }

    pub fn forget(&self, name: &str) {
        self.state.lock().known.remove(name);
    }

    /// The pools that had a call since this was last asked. It forgets those that are no more.
    pub fn take_used(&self, exists: impl Fn(&str) -> bool) -> Vec<String> {
        let known = &mut self.state.lock().known;
        known.retain(|name, _| exists(name));
        known.iter_mut().filter_map(|(name, used)| std::mem::take(used).then(|| name.clone())).collect()
    }
}

pub fn owned() -> ListParams {
    ListParams::default().labels(&format!("{}={}", OWNER.0, OWNER.1))
}
