use std::collections::HashMap;

use sqlx::PgConnection;
use sqlx::types::Json;
use warmpod_model::labels::{self, Labels, PodLabels};
use warmpod_model::selector::Selector;
use warmpod_model::{Pod, PodState, PodStatus};

use super::search::Search;
use super::{Listing, Page, Position, begin};
use crate::{Result, Store};

#[derive(Debug, Default)]
pub struct PodFilter<'a> {
    pub name: Option<&'a str>,
    pub node: Option<&'a str>,
    pub status: Option<PodStatus>,
    pub labels: Selector,
}

/// As much of a pod as a filter needs.
struct Examined {
    namespace: String,
    pool: String,
    name: String,
    pool_uid: String,
    node: Option<String>,
    state: Json<PodState>,
    /// Read only for a status.
    is_held: bool,
    /// Read only for a selector.
    labels: Option<Json<PodLabels>>,
}

/// The labels of each template that a page has needed, by its pool's UID and its revision.
type Templates = HashMap<(String, String), Labels>;

impl Store {
    /// Pool by pool, and by name within a pool. With a filter, a page that is not the last may be short.
    pub async fn list_pods(
        &self,
        listing: &Listing<'_>,
        filter: &PodFilter<'_>,
        after: &Position,
    ) -> Result<Page<Pod>> {
        call!(self, |db| {
            let mut tx = begin(db).await?;
            let Page { items, next } = find(&mut tx, listing, filter, after).await?;
            let (namespaces, names): (Vec<_>, Vec<_>) =
                items.into_iter().map(|it| (it.namespace, it.name)).unzip();
            let query = sqlx::query!(
                r#"SELECT doc AS "doc!: Json<Pod>",
                          ARRAY(SELECT id FROM leases WHERE namespace = d.namespace AND pod = d.name AND slot IS NOT NULL) AS "holders!"
                   FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS found (namespace, name, place),
                        LATERAL (SELECT * FROM pods WHERE namespace = found.namespace AND name = found.name OFFSET 0) AS d
                   ORDER BY found.place"#,
                &namespaces,
                &names,
            );
            let items = query.map(|row| row.doc.0.held_by(row.holders, None)).fetch_all(&mut *tx).await?;
            tx.commit().await.map(|()| Page { items, next })
        })
    }
}

async fn find(
    db: &mut PgConnection,
    listing: &Listing<'_>,
    filter: &PodFilter<'_>,
    after: &Position,
) -> sqlx::Result<Page<Position>> {
    let is_filtered = filter.node.is_some() || filter.status.is_some() || !filter.labels.is_empty();
    let (mut search, mut templates) = (Search::new(listing, after, is_filtered), Templates::new());
    loop {
        let mut rows = Vec::new();
        for pod in examine(db, listing, filter, &search).await? {
            let mut is_wanted = listing.has_pool(&pod.pool)
                && filter.node.is_none_or(|node| pod.node.as_deref() == Some(node))
                && filter.status.is_none_or(|status| status == PodStatus::of(pod.state.0, pod.is_held));
            if let Some(Json(own)) = pod.labels.filter(|_| is_wanted) {
                let key = (pod.pool_uid, own.revision.clone());
                if !templates.contains_key(&key) {
                    templates.insert(key.clone(), template_labels(db, &key.0, &key.1).await?);
                }
                is_wanted = filter.labels.matches(&own.with(&templates[&key]));
            }
            rows.push((Position { namespace: pod.namespace, pool: pod.pool, name: pod.name }, is_wanted));
        }
        if let Some(page) = search.take(rows) {
            return Ok(page);
        }
    }
}

/// A revision is forgotten once its last pod is gone, and the pool's latest template then stands in for it.
async fn template_labels(db: &mut PgConnection, pool_uid: &str, revision: &str) -> sqlx::Result<Labels> {
    let query = sqlx::query_scalar!(
        "SELECT coalesce((SELECT template FROM revisions WHERE pool_uid = $1 AND revision = $2), (SELECT template FROM pools WHERE uid = $1))",
        pool_uid,
        revision
    );
    Ok(labels::of_template(&query.fetch_one(db).await?.unwrap_or_default()))
}

/// The next pods in the narrowest index that the filter can use.
async fn examine(
    db: &mut PgConnection,
    listing: &Listing<'_>,
    filter: &PodFilter<'_>,
    search: &Search,
) -> sqlx::Result<Vec<Examined>> {
    let Position { namespace, pool, name } = &search.after;
    macro_rules! among {
        ($pods:literal $(, $argument:expr)*) => {
            sqlx::query_as!(
                Examined,
                r#"SELECT namespace AS "namespace!", pool AS "pool!", name AS "name!", pool_uid AS "pool_uid!", node,
                          to_json(state) AS "state!: _",
                          $6 AND (EXISTS (SELECT FROM leases WHERE namespace = d.namespace COLLATE "C" AND pod = d.name AND slot IS NOT NULL)
                                  OR coalesce((doc->>'maybe_held_until')::bigint > unix_ms(now()), false)) AS "is_held!",
                          (SELECT json_build_object('name', d.name, 'pool', d.pool, 'revision', doc->'revision',
                                      'has_service', doc->>'front' IS NOT NULL, 'has_agent', doc ? 'agent',
                                      'lease_label', doc->'seen'->'lease_label',
                                      'only_lease', CASE WHEN NOT doc ? 'recycling' THEN l.id END,
                                      'of_lease', CASE WHEN doc->>'metadata_refusal' IS NULL THEN l.metadata->'labels' END)
                           FROM (SELECT) AS one LEFT JOIN LATERAL (
                               SELECT id, metadata FROM leases WHERE doc->>'slots' IS NULL
                               AND namespace = d.namespace COLLATE "C" AND pod = d.name AND slot IS NOT NULL LIMIT 1) AS l ON true
                           WHERE $7) AS "labels: _"
                   FROM ("# + $pods + ") AS d (namespace, pool, name, pool_uid, node, state, doc)",
                namespace, pool, name, search.step, listing.all, filter.status.is_some(), !filter.labels.is_empty() $(, $argument)*
            ).fetch_all(db).await
        };
    }
    let mut pods = match (filter.name, listing.namespace) {
        (Some(wanted), _) => among!(
            r#"SELECT pod.* FROM (SELECT DISTINCT namespace FROM pools WHERE namespace BETWEEN $1 AND $8) AS n, LATERAL (
                   SELECT namespace, pool COLLATE "C", name, pool_uid, node, state, doc FROM pods
                   WHERE namespace = n.namespace AND name = $9 OFFSET 0) AS pod
               WHERE ($5 OR state <> 'Gone') AND (pod.namespace, pool, name) > ($1, $2, $3) ORDER BY 1 LIMIT $4"#,
            listing.last_namespace(),
            wanted
        ),
        (None, Some(_)) => among!(
            r#"(SELECT namespace, pool COLLATE "C", name, pool_uid, node, state, doc FROM pods
                WHERE gone_at IS NULL AND namespace COLLATE "POSIX" = $1
                  AND (pool COLLATE "C", name) > ($2, $3) AND pool COLLATE "C" <= $8 ORDER BY 2, 3 LIMIT $4)
               UNION ALL
               (SELECT namespace, pool COLLATE "C", name, pool_uid, node, state, doc FROM pods
                WHERE $5 AND gone_at IS NOT NULL AND namespace COLLATE "POSIX" = $1
                  AND (pool COLLATE "C", name) > ($2, $3) AND pool COLLATE "C" <= $8 ORDER BY 2, 3 LIMIT $4)
               ORDER BY 2, 3 LIMIT $4"#,
            listing.last_pool()
        ),
        (None, None) => among!(
            r#"(SELECT namespace COLLATE "POSIX", pool COLLATE "C", name, pool_uid, node, state, doc FROM pods
                WHERE gone_at IS NULL AND namespace IS NOT NULL
                  AND (namespace COLLATE "POSIX", pool COLLATE "C", name) > ($1, $2, $3) ORDER BY 1, 2, 3 LIMIT $4)
               UNION ALL
               (SELECT namespace COLLATE "POSIX", pool COLLATE "C", name, pool_uid, node, state, doc FROM pods
                WHERE $5 AND gone_at IS NOT NULL
                  AND (namespace COLLATE "POSIX", pool COLLATE "C", name) > ($1, $2, $3) ORDER BY 1, 2, 3 LIMIT $4)
               ORDER BY 1, 2, 3 LIMIT $4"#
        ),
    }?;
    // SQL promises no order for the rows of a subquery, and asking for one would have Postgres plan a sort.
    pods.sort_by(|a, b| (&a.namespace, &a.pool, &a.name).cmp(&(&b.namespace, &b.pool, &b.name)));
    Ok(pods)
}
