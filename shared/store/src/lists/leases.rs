use std::collections::BTreeMap;

use sqlx::PgConnection;
use sqlx::types::Json;
use warmpod_model::Lease;
use warmpod_model::selector::Selector;

use super::{Listing, Page, Position, begin};
use crate::lease_rows::{LeaseRow, select_leases};
use crate::{Result, Store};

/// The most leases that one page examines for a filter that no index serves, and how many are read at once.
const WINDOW: i64 = 10_000;
const STEP: i64 = 1000;

#[derive(Debug, Default)]
pub struct LeaseFilter<'a> {
    /// Of a single acquire, or of a batch.
    pub key: Option<&'a str>,
    pub holder: Option<&'a str>,
    pub labels: Selector,
}

/// As much of a lease as a filter needs.
struct Examined {
    pool: String,
    id: String,
    key: Option<String>,
    /// Read only for a selector.
    labels: Option<Json<BTreeMap<String, String>>>,
}

impl LeaseFilter<'_> {
    /// Its holder has been tested by the index.
    fn admits(&self, lease: &Examined) -> bool {
        self.key.is_none_or(|key| lease.key.as_deref() == Some(key))
            && self.labels.matches(lease.labels.as_deref().unwrap_or(&BTreeMap::new()))
    }
}

impl Store {
    /// Pool by pool, and oldest first within a pool. With a key or a selector, a page that is not the last may be short.
    pub async fn list_leases(
        &self,
        listing: &Listing<'_>,
        filter: &LeaseFilter<'_>,
        after: &Position,
    ) -> Result<Page<Lease>> {
        call!(self, |db| {
            let mut tx = begin(db).await?;
            let Page { items, next } = find(&mut tx, listing, filter, listing.start(after)).await?;
            let ids = Vec::from_iter(items.into_iter().map(|found| found.name));
            let query = select_leases!(
                "FROM unnest($1::text[]) WITH ORDINALITY AS found (id, place),
                      LATERAL (SELECT * FROM leases WHERE id = found.id OFFSET 0) AS l ORDER BY found.place",
                &ids
            );
            let items = query.map(LeaseRow::into_lease).fetch_all(&mut *tx).await?;
            tx.commit().await.map(|()| Page { items, next })
        })
    }
}

async fn find(
    db: &mut PgConnection,
    listing: &Listing<'_>,
    filter: &LeaseFilter<'_>,
    mut after: Position,
) -> sqlx::Result<Page<Position>> {
    let step = if filter.key.is_none() && filter.labels.is_empty() { listing.limit() } else { STEP };
    let mut found = Vec::new();
    for _ in 0..(WINDOW / step).max(1) {
        let leases = examine(db, listing, filter, &after, step).await?;
        let at_end = (leases.len() as i64) < step;
        for lease in leases {
            let admitted = filter.admits(&lease);
            after = Position { pool: lease.pool, name: lease.id };
            found.extend(admitted.then(|| after.clone()));
        }
        if at_end || found.len() > listing.size {
            return Ok(Page::cut(found, listing.size, Position::clone));
        }
    }
    Ok(Page { items: found, next: Some(after) })
}

/// The next leases in the narrowest index that the filter can use.
async fn examine(
    db: &mut PgConnection,
    listing: &Listing<'_>,
    filter: &LeaseFilter<'_>,
    after: &Position,
    limit: i64,
) -> sqlx::Result<Vec<Examined>> {
    macro_rules! among {
        ($leases:literal, $($argument:expr),*) => {
            sqlx::query_as!(
                Examined,
                r#"SELECT pool AS "pool!", id AS "id!", coalesce(key, batch_key) AS key,
                          CASE WHEN $6 THEN metadata->'labels' END AS "labels: _"
                   FROM ("# + $leases + ") AS l (pool, id, key, batch_key, metadata) ORDER BY 1, 2 LIMIT $5",
                listing.namespace, after.pool, after.name, listing.last_pool(), limit, !filter.labels.is_empty(), $($argument),*
            ).fetch_all(db).await
        };
    }
    match (filter.holder, filter.key) {
        (Some(holder), Some(key)) if !listing.all => among!(
            r#"SELECT p.name, id, key, batch_key, metadata FROM pools p, LATERAL (
                   SELECT * FROM leases WHERE ended_at IS NULL AND pool_uid = p.uid AND holder = $7 AND key = $8 UNION ALL
                   SELECT * FROM leases WHERE ended_at IS NULL AND pool_uid = p.uid AND holder = $7 AND batch_key = $8 OFFSET 0
               ) AS keyed
               WHERE p.namespace = $1 AND p.name BETWEEN $2 AND $4 AND (p.name, id) > ($2, $3) AND state <> 'RESERVED'"#,
            holder,
            key
        ),
        (Some(holder), _) => among!(
            r#"(SELECT pool COLLATE "C", id COLLATE "POSIX", key, batch_key, metadata FROM leases
                WHERE ended_at IS NULL AND state <> 'RESERVED' AND namespace = $1 AND holder = $8
                  AND (pool COLLATE "C", id COLLATE "POSIX") > ($2, $3) AND pool COLLATE "C" <= $4 ORDER BY 1, 2 LIMIT $5)
               UNION ALL
               (SELECT pool COLLATE "C", id COLLATE "POSIX", key, batch_key, metadata FROM leases
                WHERE $7 AND ended_at IS NOT NULL AND namespace COLLATE "POSIX" = $1 AND holder = $8
                  AND (pool COLLATE "C", id COLLATE "POSIX") > ($2, $3) AND pool COLLATE "C" <= $4 ORDER BY 1, 2 LIMIT $5)"#,
            listing.all,
            holder
        ),
        (None, _) => among!(
            r#"(SELECT pool COLLATE "C", id, key, batch_key, metadata FROM leases
                WHERE ended_at IS NULL AND state <> 'RESERVED' AND namespace = $1
                  AND (pool COLLATE "C", id) > ($2, $3) AND pool COLLATE "C" <= $4 ORDER BY 1, 2 LIMIT $5)
               UNION ALL
               (SELECT pool COLLATE "C", id, key, batch_key, metadata FROM leases
                WHERE $7 AND ended_at IS NOT NULL AND namespace COLLATE "POSIX" = $1
                  AND (pool COLLATE "C", id) > ($2, $3) AND pool COLLATE "C" <= $4 ORDER BY 1, 2 LIMIT $5)"#,
            listing.all
        ),
    }
}
