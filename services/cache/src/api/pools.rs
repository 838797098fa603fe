//! The calls that describe one pool, and the installation.

use std::time::Duration;

use warmpod_api::{Error, v1};
use warmpod_auth::Verb;
use warmpod_store::PoolEntry;

use super::service::{Api, Call};
use super::{check, render_pool};
use crate::errors::{pool_not_found, store_error};

/// A pool comes with its usage of this long, and that is also what GetUsage gives unless it is told otherwise.
const USUAL_WINDOW: Duration = Duration::from_secs(3600);

impl Api {
    pub(super) async fn get_pool(
        &self,
        call: Call,
        request: v1::GetPoolRequest,
    ) -> Result<v1::PoolDetail, Error> {
        let entry = self.open_pool(&call, &request.namespace, &request.pool).await?;
        let details = self.state.lists.pool_details(&entry.pool.uid).await.map_err(store_error)?;
        let detail = render_pool::detail(entry.pool.spec.as_ref(), details);
        Ok(v1::PoolDetail { pool: self.with_usage(vec![entry]).await?.pop(), ..detail })
    }

    pub(super) async fn get_usage(
        &self,
        call: Call,
        request: v1::GetUsageRequest,
    ) -> Result<v1::PoolUsage, Error> {
        let entry = self.open_pool(&call, &request.namespace, &request.pool).await?;
        let window = check::window(request.window)?.unwrap_or(USUAL_WINDOW);
        Ok(render_pool::pool_usage(self.state.lists.pool_usage(&entry, window).await.map_err(store_error)?))
    }

    /// It names no namespace and no pool, so it takes no right.
    pub(super) async fn get_status(&self, call: Call) -> Result<v1::ServerStatus, Error> {
        let caller = self.identify(&call).await?;
        let vitals = self.state.lists.vitals().await.map_err(store_error)?;
        Ok(v1::ServerStatus {
            version: env!("CARGO_PKG_VERSION").into(),
            user: caller.name().into(),
            view_age: vitals.view_age.map(Into::into),
            outbox_lag: Some(vitals.outbox_lag.into()),
        })
    }

    pub(super) async fn with_usage(&self, pools: Vec<PoolEntry>) -> Result<Vec<v1::Pool>, Error> {
        let totals = self.state.lists.usage_totals(&pools, USUAL_WINDOW).await.map_err(store_error)?;
        Ok(pools.into_iter().zip(totals).map(|(pool, total)| render_pool::pool(pool, Some(total))).collect())
    }

    /// The pool, if the caller may list it.
    async fn open_pool(&self, call: &Call, namespace: &str, pool: &str) -> Result<PoolEntry, Error> {
        let caller = self.enter(call, namespace).await?;
        check::pool(namespace, pool)?.ok_or_else(|| check::invalid("pool is required"))?;
        self.auth.require(&caller, Verb::List, namespace, Some(pool)).await?;
        let entry = self.state.lists.pool_entry(namespace, pool).await.map_err(store_error)?;
        entry.ok_or_else(|| pool_not_found(namespace, pool))
    }
}
