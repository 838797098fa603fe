//! A lease's row, with what its notices are drawn from.

use std::time::Duration;

use sqlx::types::Json;
use warmpod_model::{Cause, Lease, LeaseState, Metadata, Place, Pod, PoolNotices, Time};

/// A query for [`LeaseRow`]s. `$tail` begins at its FROM, where the leases are `l`.
macro_rules! select_leases {
    ($tail:literal $($arguments:tt)*) => {
        sqlx::query_as!(
            $crate::lease_rows::LeaseRow,
            r#"SELECT l.id AS "id!", l.namespace AS "namespace!", l.pool AS "pool!", l.pool_uid AS "pool_uid!",
                   l.pod AS "pod!", l.shared AS "shared!", l.slot, l.holder AS "holder!", l.key, l.batch_key,
                   l.place AS "place!: _", l.metadata AS "metadata: _", l.state AS "state!", l.reason AS "reason!",
                   l.message AS "message!", l.ttl_ms AS "ttl_ms!", unix_ms(l.created_at) AS "created_at!",
                   unix_ms(l.expires_at) AS "expires_at!", unix_ms(l.max_expires_at) AS "max_expires_at!",
                   unix_ms(l.ended_at) AS ended_at,
                   (SELECT doc FROM pods WHERE l.ended_at IS NULL AND namespace = l.namespace AND name = l.pod) AS "doc: _",
                   (SELECT notices FROM pool_notices WHERE l.ended_at IS NULL AND pool_uid = l.pool_uid) AS "pool_notices: _"
            "# + $tail $($arguments)*
        )
    };
}
pub(crate) use select_leases;

pub(crate) struct LeaseRow {
    pub id: String,
    pub namespace: String,
    pub pool: String,
    pub pool_uid: String,
    pub pod: String,
    pub shared: bool,
    pub slot: Option<i32>,
    pub holder: String,
    pub key: Option<String>,
    pub batch_key: Option<String>,
    pub place: Json<Place>,
    pub metadata: Option<Json<Metadata>>,
    pub state: String,
    pub reason: String,
    pub message: String,
    pub ttl_ms: i64,
    pub created_at: i64,
    pub expires_at: i64,
    pub max_expires_at: i64,
    pub ended_at: Option<i64>,
    pub doc: Option<Json<Pod>>,
    pub pool_notices: Option<Json<PoolNotices>>,
}

impl LeaseRow {
    pub fn into_lease(self) -> Lease {
        let lease = Lease {
            id: self.id,
            namespace: self.namespace,
            pool: self.pool,
            pool_uid: self.pool_uid,
            pod: self.pod,
            shared: self.shared,
            slot: self.slot.map(|slot| slot as usize),
            holder: self.holder,
            key: self.key.or(self.batch_key),
            place: self.place.0,
            metadata: self.metadata.unwrap_or_default().0,
            state: LeaseState::parse(&self.state),
            cause: Cause { reason: self.reason, message: self.message },
            ttl: Duration::from_millis(self.ttl_ms as u64),
            created_at: Time(self.created_at),
            expires_at: Time(self.expires_at),
            max_expires_at: Time(self.max_expires_at),
            ended_at: self.ended_at.map(Time),
            notices: Default::default(),
            agent_key: None,
        };
        match self.doc {
            Some(pod) => lease.with_notices(&pod, &self.pool_notices.unwrap_or_default()),
            None => lease,
        }
    }
}
