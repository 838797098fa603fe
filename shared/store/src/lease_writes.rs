//! The changes of a lease that leave its pod as it is. The model makes each, and the row guards it.

use std::collections::HashMap;
use std::time::Duration;

use warmpod_model::{Lease, LeaseChange, LeaseState, Time};

use crate::{Result, Store, millis};

/// Why a lease was not changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NotChanged {
    Ended(Box<Lease>),
    /// Something else is changing it.
    Locked,
    /// The database has lost it.
    NotFound,
}

pub type Changed = std::result::Result<Lease, NotChanged>;

pub struct Released {
    pub leases: Vec<Changed>,
    /// Callers wait for the slots, or one of the pods waits to retire.
    pub awaited: bool,
}

/// Too few were still reserved, and none was activated. These are their IDs.
#[derive(Debug, PartialEq, Eq)]
pub struct StillReserved(pub Vec<String>);

impl Store {
    /// Renews active leases of one namespace, each for `ttl` or else for its own.
    pub async fn renew(&self, leases: &[&Lease], ttl: Option<Duration>) -> Result<Vec<Changed>> {
        let active = leases.iter().filter(|lease| lease.state == LeaseState::Active);
        // Rows are locked in the order of their IDs.
        let mut active = Vec::from_iter(active.map(|lease| (lease.id.as_str(), millis(lease.life()))));
        active.sort_unstable();
        let (ids, lives): (Vec<_>, Vec<_>) = active.into_iter().unzip();
        // The time is Postgres's when it writes, which under a lock on the table is long after the leases were read.
        // A lease's own ttl is its row's, which another renewal may have set meanwhile.
        let query = sqlx::query!(
            r#"UPDATE leases l SET ttl_ms = least(coalesce($3, l.ttl_ms), r.life_ms),
                      expires_at = least(clock.now + coalesce($3, l.ttl_ms) * interval '1 millisecond', max_expires_at)
               FROM unnest($1::text[], $2::bigint[]) AS r (id, life_ms), clock_timestamp() AS clock (now)
               WHERE l.id = r.id AND l.state = 'ACTIVE' RETURNING l.id, l.ttl_ms, unix_ms(clock.now) AS "at!""#,
            ids as _,
            &lives,
            ttl.map(millis),
        );
        let rows = call!(self, |db| query.fetch_all(db).await)?;
        let rows: HashMap<_, _> = rows.iter().map(|row| (&row.id, row)).collect();
        let renewed = |lease: &Lease| {
            let row = rows.get(&lease.id)?;
            let ttl = Some(Duration::from_millis(row.ttl_ms as u64));
            lease.after(&LeaseChange::Renewed { ttl }, Time(row.at)).ok()
        };
        self.outcomes(leases, renewed).await
    }

    /// Releases leases of one shared pool.
    pub async fn release_shared(&self, leases: &[&Lease]) -> Result<Released> {
        let Some(pool) = leases.first() else { return Ok(Released { leases: Vec::new(), awaited: false }) };
        let (state, cause) = (LeaseState::Released, LeaseState::Released.cause());
        let mut pods = Vec::from_iter(leases.iter().map(|lease| lease.pod.as_str()));
        pods.sort_unstable();
        pods.dedup();
        let query = sqlx::query!(
            r#"UPDATE leases SET state = $2, reason = $3, message = $4, ended_at = now(), slot = NULL
               WHERE id = ANY(ARRAY(SELECT id FROM leases WHERE id = ANY($1) AND state = 'ACTIVE' FOR UPDATE SKIP LOCKED))
               RETURNING id, ttl_ms, unix_ms(expires_at) AS "expires_at!", unix_ms(ended_at) AS "at!",
                         EXISTS (SELECT FROM waiters WHERE pool_uid = $5 AND alive_until > now())
                         OR EXISTS (SELECT FROM pods WHERE namespace = $6 AND name = ANY($7) AND NOT grantable) AS "awaited!""#,
            Vec::from_iter(leases.iter().map(|lease| lease.id.as_str())) as _,
            state.as_str(),
            cause.reason,
            cause.message,
            pool.pool_uid,
            pool.namespace,
            pods as _,
        );
        let rows = call!(self, |db| query.fetch_all(db).await)?;
        let awaited = rows.iter().any(|row| row.awaited);
        let mut rows: HashMap<_, _> = rows.iter().map(|row| (&row.id, row)).collect();
        let change = LeaseChange::Ended { state, cause: cause.clone() };
        let released = |lease: &Lease| {
            let row = rows.remove(&lease.id)?;
            // It may have been renewed since it was read.
            let (ttl, expires_at) = (Duration::from_millis(row.ttl_ms as u64), Time(row.expires_at));
            Some(Lease { ttl, expires_at, ..lease.after(&change, Time(row.at)).ok()? })
        };
        Ok(Released { leases: self.outcomes(leases, released).await?, awaited })
    }

    /// Makes reservations active, each to last for the time beside it at most, if `min` of them are still reserved.
    pub async fn activate(
        &self,
        reserved: &[(Lease, Duration)],
        min: usize,
    ) -> Result<std::result::Result<Vec<Lease>, StillReserved>> {
        let activated = |(lease, life): &(Lease, Duration), at| {
            lease.after(&LeaseChange::Activated { life: *life }, at).ok()
        };
        let active = Vec::from_iter(reserved.iter().filter_map(|it| activated(it, Time(0))));
        let query = sqlx::query!(
            r#"WITH kept AS MATERIALIZED (
                   SELECT id FROM leases WHERE id = ANY($1) AND state = 'RESERVED' ORDER BY id FOR NO KEY UPDATE
               ), activated AS (
                   UPDATE leases l SET state = 'ACTIVE', created_at = now(), expires_at = now() + term_ms * interval '1 millisecond',
                          max_expires_at = now() + life_ms * interval '1 millisecond'
                   FROM unnest($1::text[], $2::bigint[], $3::bigint[]) AS a (id, term_ms, life_ms)
                   WHERE l.id = a.id AND l.state = 'RESERVED' AND (SELECT count(*) FROM kept) >= $4
               )
               SELECT ARRAY(SELECT id FROM kept) AS "ids!", unix_ms(now()) AS "at!""#,
            Vec::from_iter(active.iter().map(|lease| lease.id.as_str())) as _,
            Vec::from_iter(active.iter().map(|lease| millis(lease.term()))) as _,
            Vec::from_iter(active.iter().map(|lease| millis(lease.life()))) as _,
            min as i64,
        );
        let row = call!(self, |db| query.fetch_one(db).await)?;
        if row.ids.len() < min {
            return Ok(Err(StillReserved(row.ids)));
        }
        let kept = reserved.iter().filter(|(lease, _)| row.ids.binary_search(&lease.id).is_ok());
        Ok(Ok(kept.filter_map(|it| activated(it, Time(row.at))).collect()))
    }

    /// Each lease as `changed` has it, or else why the write left it out.
    async fn outcomes(
        &self,
        leases: &[&Lease],
        changed: impl FnMut(&Lease) -> Option<Lease>,
    ) -> Result<Vec<Changed>> {
        let changed = Vec::from_iter(leases.iter().copied().map(changed));
        let left_out = leases.iter().zip(&changed).filter(|(_, changed)| changed.is_none());
        let left_out = Vec::from_iter(left_out.map(|(lease, _)| lease.id.as_str()));
        let current = self.leases(&left_out).await?;
        let why = |lease: &Lease| match current.get(&lease.id) {
            Some(lease) if lease.state.has_ended() => NotChanged::Ended(Box::new(lease.clone())),
            Some(_) => NotChanged::Locked,
            None => NotChanged::NotFound,
        };
        Ok(leases.iter().zip(changed).map(|(lease, changed)| changed.ok_or_else(|| why(lease))).collect())
    }
}
