//! Whether the pools have converged, once the callers and the faults have ended.

use warmpod_tests::pools::condition;

use crate::bed::{Bed, name_of, text};
use crate::pools::Pool;

/// Each finds rows that should not be there.
const QUERIES: [&str; 3] = [
    "SELECT 'the live lease ' || id FROM leases WHERE ended_at IS NULL",
    "SELECT 'a waiter for pool ' || pool_uid FROM waiters WHERE alive_until > now()",
    "SELECT 'an event of ' || pod || ' in the outbox' FROM events WHERE NOT published",
];

/// Waits for nothing to be left over, and notes whatever still is.
pub async fn await_none(bed: &Bed<'_>, pools: &[Pool]) {
    bed.comes_true(async || {
        let leftovers = find(bed, pools).await;
        bed.record().leftovers = leftovers;
        bed.record().leftovers.is_empty()
    })
    .await;
}

async fn find(bed: &Bed<'_>, pools: &[Pool]) -> Vec<String> {
    let (kubernetes, mut db, mut found) = (&bed.stack.kubernetes, bed.stack.database().await, Vec::new());
    for query in QUERIES {
        found.extend(sqlx::query_scalar::<_, String>(query).fetch_all(&mut db).await.expect("it is valid"));
    }
    let query = sqlx::query_as("SELECT name, pool, grantable FROM pods WHERE gone_at IS NULL");
    let rows: Vec<(String, String, bool)> = query.fetch_all(&mut db).await.expect("it is valid");
    let (pods, services) = (kubernetes.list("pods").await, kubernetes.list("services").await);

    for pod in &pods {
        let sound = condition(&pod["status"], "Ready")["status"] == "True"
            && pod["metadata"]["deletionTimestamp"].is_null();
        if !sound || !rows.iter().any(|(name, _, grantable)| name == name_of(pod) && *grantable) {
            found.push(format!("the pod {}, which is {}", name_of(pod), text(&pod["status"]["phase"])));
        }
    }
    for (name, ..) in rows.iter().filter(|(name, ..)| pods.iter().all(|pod| name_of(pod) != name)) {
        found.push(format!("a row for {name}, which does not exist"));
    }
    for object in kubernetes.list("warmpools").await {
        if pools.iter().all(|pool| pool.name != name_of(&object)) {
            found.push(format!("the pool {}", name_of(&object)));
        }
    }
    for kind in ["sandboxclaims", "sandboxes"].into_iter().filter(|_| !bed.record().claims.is_empty()) {
        let objects = kubernetes.list(&bed.stack.agents(kind)).await;
        found.extend(objects.iter().map(|object| format!("{} of the {kind}", name_of(object))));
    }
    let mut wanted_services = 0;
    for pool in pools {
        let (spec, count) = (pool.spec(), rows.iter().filter(|(_, name, _)| name == pool.name).count());
        if spec["warm"] != count {
            found.push(format!("{count} pods in pool {}, whose warm is {}", pool.name, spec["warm"]));
        }
        wanted_services += if spec["service"].is_null() { 0 } else { count };
    }
    if services.len() != wanted_services {
        let names = Vec::from_iter(services.iter().map(name_of));
        found.push(format!("the Services {names:?}, where {wanted_services} pods want one"));
    }
    found
}
