use std::collections::BTreeMap;

use sqlx::PgConnection;
use sqlx::types::Json;
use warmpod_model::Lease;
use warmpod_model::selector::Selector;

use super::search::Search;
use super::{Listing, Page, Position, begin};
use crate::lease_rows::{LeaseRow, select_leases};
use crate::{Result, Store};

#[derive(Debug, Default)]
pub struct LeaseFilter<'a> {
    /// Of a single acquire, or of a batch.
    pub key: Option<&'a str>,
    pub holder: Option<&'a str>,
    pub id_prefix: Option<&'a str>,
    pub labels: Selector,
}

/// As much of a lease as a filter needs.
struct Examined {
    namespace: String,
    pool: String,
    id: String,
    holder: String,
    key: Option<String>,
    /// Read only for a selector.
    labels: Option<Json<BTreeMap<String, String>>>,
}

impl LeaseFilter<'_> {
    fn admits(&self, lease: &Examined) -> bool {
        self.key.is_none_or(|key| lease.key.as_deref() == Some(key))
            && self.holder.is_none_or(|holder| lease.holder == holder)
            && self.id_prefix.is_none_or(|prefix| lease.id.starts_with(prefix))
            && self.labels.matches(lease.labels.as_deref().unwrap_or(&BTreeMap::new()))
    }
}

impl Store {
    /// Pool by pool, and oldest first within a pool. With a filter, a page that is not the last may be short.
    pub async fn list_leases(
        &self,
        listing: &Listing<'_>,
        filter: &LeaseFilter<'_>,
        after: &Position,
    ) -> Result<Page<Lease>> {
        call!(self, |db| {
            let mut tx = begin(db).await?;
            let Page { items, next } = find(&mut tx, listing, filter, after).await?;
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
    after: &Position,
) -> sqlx::Result<Page<Position>> {
    // No index has both a holder and the start of an ID, or a holder's leases of all namespaces.
    let holder_is_not_enough =
        filter.holder.is_some() && (filter.id_prefix.is_some() || listing.namespace.is_none());
    let mut search = Search::new(
        listing,
        after,
        filter.key.is_some() || !filter.labels.is_empty() || holder_is_not_enough,
    );
    loop {
        let leases = examine(db, listing, filter, &search).await?.into_iter().map(|lease| {
            let is_wanted = listing.has_pool(&lease.pool) && filter.admits(&lease);
            (Position { namespace: lease.namespace, pool: lease.pool, name: lease.id }, is_wanted)
        });
        if let Some(page) = search.take(leases.collect()) {
            return Ok(page);
        }
    }
}

/// The next leases in the narrowest index that the filter can use. In one namespace, a filter with a holder examines
/// nobody else's, because a page's token names the last one.
async fn examine(
    db: &mut PgConnection,
    listing: &Listing<'_>,
    filter: &LeaseFilter<'_>,
    search: &Search,
) -> sqlx::Result<Vec<Examined>> {
    let Position { namespace, pool, name } = &search.after;
    macro_rules! among {
        ($leases:literal, $order:literal, $($argument:expr),*) => {
            sqlx::query_as!(
                Examined,
                r#"SELECT namespace AS "namespace!", pool AS "pool!", id AS "id!", holder AS "holder!", coalesce(key, batch_key) AS key,
                          CASE WHEN $6 THEN metadata->'labels' END AS "labels: _"
                   FROM ("# + $leases + ") AS l (namespace, pool, id, holder, key, batch_key, metadata) ORDER BY " + $order + " LIMIT $5",
                namespace, pool, name, listing.last_pool(), search.step, !filter.labels.is_empty(), $($argument),*
            ).fetch_all(db).await
        };
    }
    match (listing.namespace.and(filter.holder), filter.key, filter.id_prefix) {
        (Some(holder), Some(key), _) if !listing.all => among!(
            r#"SELECT p.namespace, p.name, id, holder, key, batch_key, metadata FROM pools p, LATERAL (
                   SELECT * FROM leases WHERE ended_at IS NULL AND pool_uid = p.uid AND holder = $7 AND key = $8 UNION ALL
                   SELECT * FROM leases WHERE ended_at IS NULL AND pool_uid = p.uid AND holder = $7 AND batch_key = $8 OFFSET 0
               ) AS keyed
               WHERE p.namespace = $1 AND p.name BETWEEN $2 AND $4 AND (p.name, id) > ($2, $3) AND state <> 'RESERVED'"#,
            "2, 3",
            holder,
            key
        ),
        (Some(holder), ..) => among!(
            r#"(SELECT namespace, pool COLLATE "C", id COLLATE "POSIX", holder, key, batch_key, metadata FROM leases
                WHERE ended_at IS NULL AND state <> 'RESERVED' AND namespace = $1 AND holder = $8
                  AND (pool COLLATE "C", id COLLATE "POSIX") > ($2, $3) AND pool COLLATE "C" <= $4 ORDER BY 2, 3 LIMIT $5)
               UNION ALL
               (SELECT namespace, pool COLLATE "C", id COLLATE "POSIX", holder, key, batch_key, metadata FROM leases
                WHERE $7 AND ended_at IS NOT NULL AND namespace COLLATE "POSIX" = $1 AND holder = $8
                  AND (pool COLLATE "C", id COLLATE "POSIX") > ($2, $3) AND pool COLLATE "C" <= $4 ORDER BY 2, 3 LIMIT $5)"#,
            "2, 3",
            listing.all,
            holder
        ),
        // An upper bound on the ID would let the primary key serve, for each pool anew. So a pool's first lease from the
        // prefix on says whether to read more. No ID has a space, which therefore makes the least one after `$3`.
        (None, _, Some(prefix)) => among!(
            r#"SELECT found.* FROM (
                   SELECT DISTINCT namespace, name, greatest($9 COLLATE "C", CASE WHEN (namespace, name) = ($1, $2) THEN $3 || ' ' END) AS from_id
                   FROM pools WHERE (namespace, name) >= ($1, $2) AND namespace <= $8 AND ($4 = '~' OR name = $4)
               ) AS p, LATERAL (
                   (SELECT namespace, pool COLLATE "C", id, holder, key, batch_key, metadata FROM leases
                    WHERE ended_at IS NULL AND state <> 'RESERVED' AND namespace = p.namespace
                      AND (pool COLLATE "C", id) >= (p.name, p.from_id) AND pool COLLATE "C" <= p.name AND starts_with((
                          SELECT id FROM leases WHERE ended_at IS NULL AND state <> 'RESERVED' AND namespace = p.namespace
                          AND (pool COLLATE "C", id) >= (p.name, p.from_id) AND pool COLLATE "C" <= p.name
                          ORDER BY pool COLLATE "C", id LIMIT 1), $9)
                    ORDER BY 2, 3 LIMIT $5)
                   UNION ALL
                   (SELECT namespace, pool COLLATE "C", id, holder, key, batch_key, metadata FROM leases
                    WHERE $7 AND ended_at IS NOT NULL AND namespace COLLATE "POSIX" = p.namespace
                      AND (pool COLLATE "C", id) >= (p.name, p.from_id) AND pool COLLATE "C" <= p.name AND starts_with((
                          SELECT id FROM leases WHERE ended_at IS NOT NULL AND namespace COLLATE "POSIX" = p.namespace
                          AND (pool COLLATE "C", id) >= (p.name, p.from_id) AND pool COLLATE "C" <= p.name
                          ORDER BY pool COLLATE "C", id LIMIT 1), $9)
                    ORDER BY 2, 3 LIMIT $5)
               ) AS found WHERE starts_with(id, $9)"#,
            "1, 2, 3",
            listing.all,
            listing.last_namespace(),
            prefix
        ),
        (None, ..) if listing.namespace.is_none() => among!(
            r#"(SELECT namespace, pool COLLATE "C", id, holder, key, batch_key, metadata FROM leases
                WHERE ended_at IS NULL AND state <> 'RESERVED' AND $4::text IS NOT NULL
                  AND (namespace, pool COLLATE "C", id) > ($1, $2, $3) ORDER BY 1, 2, 3 LIMIT $5)
               UNION ALL
               (SELECT * FROM (SELECT namespace, pool COLLATE "C", id, holder, key, batch_key, metadata FROM leases
                   WHERE $7 AND ended_at IS NOT NULL AND (namespace COLLATE "POSIX", pool COLLATE "C", id) > ($1, $2, $3)
                   ORDER BY namespace COLLATE "POSIX", 2, 3 LIMIT $5) AS past)"#,
            "1, 2, 3",
            listing.all
        ),
        (None, ..) => among!(
            r#"(SELECT namespace, pool COLLATE "C", id, holder, key, batch_key, metadata FROM leases
                WHERE ended_at IS NULL AND state <> 'RESERVED' AND namespace = $1
                  AND (pool COLLATE "C", id) > ($2, $3) AND pool COLLATE "C" <= $4 ORDER BY 2, 3 LIMIT $5)
               UNION ALL
               (SELECT namespace, pool COLLATE "C", id, holder, key, batch_key, metadata FROM leases
                WHERE $7 AND ended_at IS NOT NULL AND namespace COLLATE "POSIX" = $1
                  AND (pool COLLATE "C", id) > ($2, $3) AND pool COLLATE "C" <= $4 ORDER BY 2, 3 LIMIT $5)"#,
            "2, 3",
            listing.all
        ),
    }
}
