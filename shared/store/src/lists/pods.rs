use sqlx::types::Json;
use warmpod_model::Pod;

use super::{Listing, Page, Position, begin};
use crate::{Result, Store};

impl Store {
    /// Pool by pool, and by name within a pool.
    pub async fn list_pods(&self, listing: &Listing<'_>, after: &Position) -> Result<Page<Pod>> {
        let after = listing.start(after);
        let query = sqlx::query!(
            r#"SELECT doc AS "doc!: Json<Pod>",
                      ARRAY(SELECT id FROM leases WHERE namespace = $6 AND pod = d.name AND slot IS NOT NULL) AS "holders!"
               FROM ((SELECT pool COLLATE "C", name, doc FROM pods WHERE gone_at IS NULL AND namespace COLLATE "POSIX" = $6
                          AND (pool COLLATE "C", name) > ($1, $2) AND pool COLLATE "C" <= $3 ORDER BY 1, 2 LIMIT $4)
                     UNION ALL
                     (SELECT pool COLLATE "C", name, doc FROM pods WHERE $5 AND gone_at IS NOT NULL AND namespace COLLATE "POSIX" = $6
                          AND (pool COLLATE "C", name) > ($1, $2) AND pool COLLATE "C" <= $3 ORDER BY 1, 2 LIMIT $4)
                     ORDER BY 1, 2 LIMIT $4) AS d
               ORDER BY pool, name"#,
            after.pool,
            after.name,
            listing.last_pool(),
            listing.limit(),
            listing.all,
            listing.namespace,
        );
        let pods = call!(self, |db| {
            let mut tx = begin(db).await?;
            let pods = query.map(|row| row.doc.0.held_by(row.holders, None)).fetch_all(&mut *tx).await?;
            tx.commit().await.map(|()| pods)
        })?;
        Ok(Page::cut(pods, listing.size, |pod| Position { pool: pod.pool.clone(), name: pod.name.clone() }))
    }
}
