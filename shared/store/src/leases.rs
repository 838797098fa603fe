//! Reads leases.

use std::collections::HashMap;
use std::time::Duration;

use sqlx::types::Json;
use warmpod_model::queue::Usage;
use warmpod_model::request::Request;
use warmpod_model::{Lease, Metadata, Pod, Pool, PoolNotices, Time};

use crate::lease_rows::{LeaseRow, select_leases};
use crate::{Result, Store, pods};

/// What a renewal changes of a lease, and whether anything else has changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// It changes with the lease's state, its pod and its pool's spec.
    pub version: String,
    pub ttl: Duration,
    pub expires_at: Time,
}

impl Store {
    /// By ID, of any namespace. No caller is to see a reservation, so those are left out.
    pub async fn leases(&self, ids: &[&str]) -> Result<HashMap<String, Lease>> {
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let query = select_leases!("FROM leases l WHERE id = ANY($1) AND state <> 'RESERVED'", ids as _);
        let rows = call!(self, |db| query.fetch_all(db).await)?;
        Ok(rows.into_iter().map(|row| (row.id.clone(), row.into_lease())).collect())
    }

    /// The live leases that a call's key names, reserved ones included, oldest first.
    pub async fn leases_by_key(&self, pool_uid: &str, request: &Request) -> Result<Vec<Lease>> {
        let (holder, Some(key)) = (&request.holder, &request.key) else { return Ok(Vec::new()) };
        let rows = call!(self, |db| if request.batch {
            select_leases!(
                "FROM leases l WHERE pool_uid = $1 AND holder = $2 AND batch_key = $3 AND ended_at IS NULL",
                pool_uid,
                holder,
                key
            )
            .fetch_all(db)
            .await
        } else {
            select_leases!(
                "FROM leases l WHERE pool_uid = $1 AND holder = $2 AND key = $3 AND ended_at IS NULL",
                pool_uid,
                holder,
                key
            )
            .fetch_all(db)
            .await
        })?;
        let mut leases = Vec::from_iter(rows.into_iter().map(LeaseRow::into_lease));
        leases.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(leases)
    }

    /// How many live leases an identity has in a pool.
    pub async fn usage(&self, pool: &Pool, holder: &str) -> Result<Usage> {
        let query = sqlx::query_scalar!(
            r#"SELECT count(*) AS "held!" FROM leases
               WHERE namespace = $1 AND pool COLLATE "C" = $2 AND holder = $3 AND pool_uid = $4 AND ended_at IS NULL"#,
            pool.namespace,
            pool.name,
            holder,
            pool.uid,
        );
        Ok(Usage { held: call!(self, |db| query.fetch_one(db).await)? as usize, served_at: None })
    }

    /// What an active lease puts on its pod. Each single-use lease is asked this, so it reads nothing more.
    pub async fn lease_metadata(&self, id: &str) -> Result<Option<Metadata>> {
        let query = sqlx::query_scalar!(
            r#"SELECT metadata AS "metadata: Json<Metadata>" FROM leases WHERE id = $1 AND state = 'ACTIVE'"#,
            id
        );
        Ok(call!(self, |db| query.fetch_optional(db).await)?.map(|metadata| metadata.unwrap_or_default().0))
    }

    /// The leases' pods, by name.
    pub async fn pods_of_leases(&self, leases: &[&Lease]) -> Result<HashMap<String, Pod>> {
        let keys = Vec::from_iter(leases.iter().map(|lease| lease.pod_key()));
        let rows = call!(self, |db| pods::read(db, &Vec::from_iter(&keys)).await)?;
        Ok(rows.into_iter().map(|(pod, _)| (pod.name.clone(), pod)).collect())
    }

    /// By ID. A stamp is far cheaper to read than its lease.
    pub async fn lease_stamps(&self, ids: &[&str]) -> Result<HashMap<String, Stamp>> {
        let query = sqlx::query!(
            r#"SELECT id, ttl_ms, unix_ms(expires_at) AS "expires_at!",
                      concat_ws(' ', state, (SELECT version FROM pods WHERE namespace = l.namespace AND name = l.pod),
                                (SELECT generation FROM pools WHERE uid = l.pool_uid)) AS "version!"
               FROM leases l WHERE id = ANY($1)"#,
            ids as _
        );
        let stamps = call!(self, |db| query.fetch_all(db).await)?.into_iter().map(|row| {
            let (ttl, expires_at) = (Duration::from_millis(row.ttl_ms as u64), Time(row.expires_at));
            (row.id, Stamp { version: row.version, ttl, expires_at })
        });
        Ok(stamps.collect())
    }

    /// By pool UID.
    pub async fn pool_notices(&self, uids: &[String]) -> Result<HashMap<String, PoolNotices>> {
        let query = sqlx::query!(
            r#"SELECT pool_uid AS "uid!", notices AS "notices!: Json<PoolNotices>" FROM pool_notices WHERE pool_uid = ANY($1)"#,
            uids
        );
        Ok(call!(self, |db| query.fetch_all(db).await)?
            .into_iter()
            .map(|row| (row.uid, row.notices.0))
            .collect())
    }
}
