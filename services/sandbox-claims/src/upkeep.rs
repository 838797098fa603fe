//! The loops for all but claims and Sandboxes: a template's policy, a pool's WarmPool and status, and what is left over.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tracing::Instrument;
use warmpod_model::Cause;
use warmpod_runtime::span;
use warmpod_runtime::workers::Job;

use crate::api::Fault;
use crate::metrics;
use crate::object::{Kind, Object};
use crate::rules::{budget, conditions, isolation, keys, managed, pool, spare};
use crate::world::{Source, World, now, pause_after};

/// No event says that an inherited spare has been unready for too long.
const TIDY_EVERY: Duration = Duration::from_secs(60);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

#[derive(Default)]
pub struct Memory {
    failures: u32,
    /// The refusal that the user was last told of.
    reported: Option<Cause>,
}

pub struct Upkeep(pub Arc<World>);

impl Job for Upkeep {
    type Key = Key;
    type Memory = Memory;

    async fn step(&self, key: &Key, memory: &mut Memory, _: bool) -> Option<Duration> {
        let object = self.0.mirror.get(key.kind, &key.namespace, &key.name)?;
        let outcome = match key.kind {
            // It stays for as long as its claims do, and they need their policy.
            Kind::WarmPool if object.is_deleting() => self.keep_policy(&object).await,
            _ if object.is_deleting() => return None,
            Kind::Template => self.isolate(&object).await,
            Kind::Pool => {
                let filled = self.fill(&object).await;
                filled.and(self.tidy(&object).await).and(self.report(&object).await)
            }
            _ => {
                let kept = self.keep_policy(&object).await.and(self.heed_budgets(&object).await);
                kept.and(self.retire(&object).await)
            }
        };
        let (kind, namespace, name) = (key.kind.name(), &key.namespace, &key.name);
        let Err(fault) = outcome else {
            *memory = Memory::default();
            let has_inherited = !self.0.mirror.tagged(Kind::Sandbox, namespace, object.uid()).is_empty();
            return has_inherited.then_some(TIDY_EVERY);
        };
        match fault {
            Fault::Overtaken => {}
            Fault::Refused(cause) if memory.reported.as_ref() == Some(&cause) => {}
            Fault::Refused(cause) => {
                tracing::warn!(kind, namespace, name, %cause, "cannot serve it");
                let event = conditions::warning(key.kind, &object, &cause, now());
                memory.reported = self.0.api.create(Kind::Event, &event).await.ok().map(|_| cause);
            }
            Fault::Failed(error) => {
                metrics::FAILURES.inc("upkeep");
                tracing::warn!(kind, namespace, name, error, "cannot reconcile it; will try again");
            }
        }
        memory.failures += 1;
        Some(pause_after(memory.failures))
    }
}

impl Upkeep {
    /// Keeps a template's NetworkPolicy.
    async fn isolate(&self, template: &Object) -> Result<(), Fault> {
        let (world, namespace) = (&self.0, template.namespace());
        let actual = world.mirror.get(Kind::Policy, namespace, &isolation::policy_name(template));
        let wanted = isolation::policy(template, &world.settings);
        if wanted.map_or(actual.is_none(), |wanted| world.has(Kind::Policy, &wanted)) {
            return Ok(());
        }
        let live = world.read(Source::Live, Kind::Template, namespace, template.name()).await?;
        match (live.map(|template| isolation::policy(&template, &world.settings)), actual) {
            (Some(Some(wanted)), _) => world.ensure(Kind::Policy, &wanted).await,
            (Some(None), Some(actual)) => world.api.delete(Kind::Policy, &actual).await,
            _ => Ok(()),
        }
    }

    /// Keeps a SandboxWarmPool's WarmPool.
    async fn fill(&self, pool: &Object) -> Result<(), Fault> {
        let (world, namespace, name) = (&self.0, pool.namespace(), pool.name());
        let plan = |stock: pool::Stock| stock.supply(&world.settings);
        let seen = world.read_pool(Source::Mirror, namespace, name).await?;
        if seen.map(plan).is_none_or(|supply| supply.is_ok_and(|supply| world.has_supply(&supply))) {
            return Ok(());
        }
        let Some(live) = world.read_pool(Source::Live, namespace, name).await? else { return Ok(()) };
        let outcome = match plan(live) {
            Ok(supply) => {
                world
                    .ensure_supply(&supply)
                    .instrument(span!("", "apply sandbox pool", namespace, pool = name))
                    .await
            }
            Err(cause) => Err(Fault::Refused(cause)),
        };
        // No claim gets its pods now, and they may have no policy.
        if matches!(outcome, Err(Fault::Refused(_)))
            && let Some(actual) = self.warm_pool_of(pool)
        {
            self.empty(&actual).await?;
        }
        outcome
    }

    async fn empty(&self, warm_pool: &Object) -> Result<(), Fault> {
        if warm_pool["spec"]["warm"] == 0 {
            return Ok(());
        }
        self.0.api.replace(Kind::WarmPool, &managed::with_spec(warm_pool, &json!({"warm": 0})).into()).await
    }

    /// Keeps the spares that a pool has inherited within its size, and to its template.
    async fn tidy(&self, pool: &Object) -> Result<(), Fault> {
        let (world, mut tidying) = (&self.0, spare::Tidying::default());
        for source in [Source::Mirror, Source::Live] {
            let Some(stock) = world.read_pool(source, pool.namespace(), pool.name()).await? else {
                return Ok(());
            };
            tidying = spare::tidy(&stock, &world.settings, now());
            if tidying.surplus.is_empty() && tidying.patches.is_empty() {
                break;
            }
        }
        for (spare, patch) in tidying.patches {
            world.api.patch(Kind::Sandbox, &spare, patch).await?;
        }
        for spare in &tidying.surplus {
            world.api.delete(Kind::Sandbox, spare).await?;
        }
        Ok(())
    }

    async fn report(&self, pool: &Object) -> Result<(), Fault> {
        let Some(stock) = self.0.read_pool(Source::Mirror, pool.namespace(), pool.name()).await? else {
            return Ok(());
        };
        self.0
            .api
            .set_status(Kind::Pool, &stock.pool, stock.status(self.warm_pool_of(pool).as_ref()))
            .await
            .map(drop)
    }

    fn warm_pool_of(&self, pool: &Object) -> Option<Object> {
        self.0.mirror.get(Kind::WarmPool, pool.namespace(), &pool::name_for(pool))
    }

    async fn keep_policy(&self, warm_pool: &Object) -> Result<(), Fault> {
        let Some(template) = isolation::template_label_of(warm_pool) else { return Ok(()) };
        let policies = self.0.mirror.tagged(Kind::Policy, warm_pool.namespace(), template);
        match policies.iter().find_map(|policy| isolation::kept_for(policy, warm_pool)) {
            Some(policy) => self.0.api.replace(Kind::Policy, &policy).await,
            None => Ok(()),
        }
    }

    async fn heed_budgets(&self, warm_pool: &Object) -> Result<(), Fault> {
        let (world, namespace) = (&self.0, warm_pool.namespace());
        if budget::adjusted(warm_pool, &world.mirror.within(Kind::Budget, namespace)).is_none() {
            return Ok(());
        }
        let budgets =
            world.api.list(Kind::Budget, namespace, &format!("!{}", warmpod_crd::POOL_LABEL)).await?;
        match budget::adjusted(warm_pool, &budgets) {
            Some(adjusted) => world.api.replace(Kind::WarmPool, &adjusted).await,
            None => Ok(()),
        }
    }

    /// Deletes a WarmPool that serves nobody any more. While claims have Sandboxes of it, it stays empty instead, because it keeps
    /// their NetworkPolicy.
    async fn retire(&self, warm_pool: &Object) -> Result<(), Fault> {
        let Some((kind, name)) = pool::source_of(warm_pool) else { return Ok(()) };
        for source in [Source::Mirror, Source::Live] {
            let served = self.0.read(source, kind, warm_pool.namespace(), name).await?;
            if served.is_some_and(|served| pool::is_needed(warm_pool, kind, &served)) {
                return Ok(());
            }
        }
        if !self.0.mirror.tagged(Kind::Sandbox, warm_pool.namespace(), warm_pool.name()).is_empty() {
            return self.empty(warm_pool).await;
        }
        let claimed = self.0.api.list(Kind::Sandbox, warm_pool.namespace(), keys::CLAIM_UID).await?;
        let is_its = |sandbox: &Object| {
            sandbox.owner(Kind::Claim).is_some() && sandbox.annotation(keys::WARM_POOL) == warm_pool.name()
        };
        if claimed.iter().any(is_its) {
            return Err(Fault::Overtaken);
        }
        tracing::info!(namespace = warm_pool.namespace(), pool = warm_pool.name(), "deleting a WarmPool");
        self.0.api.delete(Kind::WarmPool, warm_pool).await
    }
}
