//! The statement that commits a batch of one shared pool's releases. It changes no pod.

use std::time::Duration;

use warmpod_model::{Lease, LeaseState, Time};

use crate::{Result, Store};

pub struct Released {
    /// For each lease, what it now is; `None` if it had ended or was locked.
    pub leases: Vec<Option<Lease>>,
    /// Callers wait for the slots, or one of the pods waits to retire.
    pub awaited: bool,
}

impl Store {
    pub async fn release_shared(&self, leases: &[&Lease]) -> Result<Released> {
        let Some(pool) = leases.first() else { return Ok(Released { leases: Vec::new(), awaited: false }) };
        let (state, cause) = (LeaseState::Released, LeaseState::Released.cause());
        let mut pods = Vec::from_iter(leases.iter().map(|lease| lease.pod.as_str()));
        pods.sort_unstable();
        pods.dedup();
        let query = sqlx::query_as(
            "UPDATE leases SET state = $2, reason = $3, message = $4, ended_at = now(), slot = NULL
             WHERE id = ANY(ARRAY(SELECT id FROM leases WHERE id = ANY($1) AND state = 'ACTIVE' FOR UPDATE SKIP LOCKED))
             RETURNING id, ttl_ms, unix_ms(expires_at), unix_ms(ended_at),
                       EXISTS (SELECT FROM waiters WHERE pool_uid = $5 AND alive_until > now())
                       OR EXISTS (SELECT FROM pods WHERE namespace = $6 AND name = ANY($7) AND NOT grantable)",
        )
        .bind(Vec::from_iter(leases.iter().map(|lease| lease.id.as_str())))
        .bind(state.as_str())
        .bind(&cause.reason)
        .bind(&cause.message)
        .bind(&pool.pool_uid)
        .bind(&pool.namespace)
        .bind(pods);
        let mut rows: Vec<(String, i64, i64, i64, bool)> = call!(self, |db| query.fetch_all(db).await)?;
        let awaited = rows.iter().any(|row| row.4);
        let ended = |lease: &&Lease| {
            let (_, ttl, expires_at, ended_at, _) =
                rows.swap_remove(rows.iter().position(|row| row.0 == lease.id)?);
            Some(Lease {
                state,
                cause: cause.clone(),
                slot: None,
                ttl: Duration::from_millis(ttl as u64),
                expires_at: Time(expires_at),
                ended_at: Some(Time(ended_at)),
                notices: Default::default(),
                ..Lease::clone(lease)
            })
        };
        Ok(Released { leases: leases.iter().map(ended).collect(), awaited })
    }
}
