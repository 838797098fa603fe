use warmpod_model::Change;

use super::{Listing, Page, begin};
use crate::events::select_events;
use crate::{Result, Store};

/// Where a page of events starts, and which way it goes.
#[derive(Clone, Copy, Debug)]
pub enum EventsFrom {
    /// Oldest first.
    After(i64),
    /// Newest first.
    Before(i64),
}

impl Store {
    /// In the order of their IDs, or against it. A `pod` is one of the listing's namespace, which it must have.
    ///
    /// A name is bounded from both sides and not tested for equality, because the primary key would then give the
    /// order too. The few events that are not yet published are in no index by pool or namespace.
    pub async fn list_events(
        &self,
        listing: &Listing<'_>,
        pod: Option<&str>,
        from: EventsFrom,
    ) -> Result<Page<Change, i64>> {
        let limit = listing.limit();
        // `$past` compares with the ID that the page starts from, and `$within` with the name that it must not leave.
        macro_rules! read {
            ($db:expr, $id:expr, $past:literal, $within:literal, $order:literal) => {
                match (listing.namespace, pod, listing.pool) {
                    (Some(namespace), Some(pod), pool) => select_events!(
                        "FROM events WHERE namespace = $1 AND (pod, id) " + $past + " ($4, $2) AND pod " + $within + " $4
                         AND pool = coalesce($5, pool) ORDER BY pod " + $order + ", id " + $order + " LIMIT $3",
                        namespace, $id, limit, pod, pool
                    )
                    .fetch_all($db).await,
                    (Some(namespace), None, Some(pool)) => select_events!(
                        r#"FROM ((SELECT * FROM events WHERE published AND namespace = $1 AND (pool COLLATE "C", id) "# + $past + r#" ($4, $2)
                                      AND pool COLLATE "C" "# + $within + r#" $4 ORDER BY pool COLLATE "C" "# + $order + ", id " + $order + " LIMIT $3)
                                 UNION ALL
                                 (SELECT * FROM events WHERE NOT published AND namespace = $1 AND pool = $4 AND id " + $past + " $2
                                  ORDER BY id " + $order + " LIMIT $3)
                           ) AS e ORDER BY id " + $order + " LIMIT $3",
                        namespace, $id, limit, pool
                    )
                    .fetch_all($db).await,
                    (Some(namespace), None, None) => select_events!(
                        "FROM ((SELECT * FROM events WHERE published AND (namespace, id) " + $past + " ($1, $2) AND namespace " + $within + " $1
                                    ORDER BY namespace " + $order + ", id " + $order + " LIMIT $3)
                               UNION ALL
                               (SELECT * FROM events WHERE NOT published AND namespace = $1 AND id " + $past + " $2
                                ORDER BY id " + $order + " LIMIT $3)
                         ) AS e ORDER BY id " + $order + " LIMIT $3",
                        namespace, $id, limit
                    )
                    .fetch_all($db).await,
                    (None, _, Some(pool)) => select_events!(
                        r#"FROM ((SELECT e.* FROM (SELECT DISTINCT namespace FROM pools WHERE name = $3) AS n, LATERAL (
                                      SELECT * FROM events WHERE published AND namespace = n.namespace AND (pool COLLATE "C", id) "# + $past + r#" ($3, $1)
                                      AND pool COLLATE "C" "# + $within + r#" $3 ORDER BY pool COLLATE "C" "# + $order + ", id " + $order + " LIMIT $2) AS e)
                                 UNION ALL
                                 (SELECT * FROM events WHERE NOT published AND pool = $3 AND id " + $past + " $1 ORDER BY id " + $order + " LIMIT $2)
                           ) AS e ORDER BY id " + $order + " LIMIT $2",
                        $id, limit, pool
                    )
                    .fetch_all($db).await,
                    (None, _, None) => select_events!(
                        "FROM events WHERE id " + $past + " $1 ORDER BY id " + $order + " LIMIT $2",
                        $id, limit
                    )
                    .fetch_all($db).await,
                }
            };
        }
        let events = call!(self, |db| {
            let mut tx = begin(db).await?;
            let events = match from {
                EventsFrom::After(id) => read!(&mut *tx, id, ">", "<=", "ASC"),
                EventsFrom::Before(id) => read!(&mut *tx, id, "<", ">=", "DESC"),
            }?;
            tx.commit().await.map(|()| events)
        })?;
        Ok(Page::cut(events, listing.size, |event| event.id))
    }
}
