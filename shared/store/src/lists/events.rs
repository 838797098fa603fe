use warmpod_model::Change;

use super::{Listing, Page, begin};
use crate::events::select_events;
use crate::{Result, Store};

impl Store {
    /// In the order of their IDs.
    ///
    /// A name is bounded from both sides and not tested for equality, because the primary key would then give the
    /// order too. The few events that are not yet published are in no index by pool or namespace.
    pub async fn list_events(
        &self,
        listing: &Listing<'_>,
        pod: Option<&str>,
        after: i64,
    ) -> Result<Page<Change, i64>> {
        let (namespace, limit) = (listing.namespace, listing.limit());
        let events = call!(self, |db| {
            let mut tx = begin(db).await?;
            let events = match (pod, listing.pool) {
                (Some(pod), pool) => select_events!(
                    "FROM events WHERE namespace = $1 AND (pod, id) > ($4, $2) AND pod <= $4 AND pool = coalesce($5, pool)
                     ORDER BY pod, id LIMIT $3",
                    namespace, after, limit, pod, pool
                )
                .fetch_all(&mut *tx).await,
                (None, Some(pool)) => select_events!(
                    r#"FROM ((SELECT * FROM events WHERE published AND namespace = $1 AND (pool COLLATE "C", id) > ($4, $2)
                                  AND pool COLLATE "C" <= $4 ORDER BY pool COLLATE "C", id LIMIT $3)
                             UNION ALL
                             (SELECT * FROM events WHERE NOT published AND namespace = $1 AND pool = $4 AND id > $2 ORDER BY id LIMIT $3)
                       ) AS e ORDER BY id LIMIT $3"#,
                    namespace, after, limit, pool
                )
                .fetch_all(&mut *tx).await,
                (None, None) => select_events!(
                    "FROM ((SELECT * FROM events WHERE published AND (namespace, id) > ($1, $2) AND namespace <= $1
                                ORDER BY namespace, id LIMIT $3)
                           UNION ALL
                           (SELECT * FROM events WHERE NOT published AND namespace = $1 AND id > $2 ORDER BY id LIMIT $3)
                     ) AS e ORDER BY id LIMIT $3",
                    namespace, after, limit
                )
                .fetch_all(&mut *tx).await,
            }?;
            tx.commit().await.map(|()| events)
        })?;
        Ok(Page::cut(events, listing.size, |event| event.id))
    }
}
