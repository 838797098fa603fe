//! What must hold at the end of every scenario.

use std::path::{Path, PathBuf};

use futures::future::join_all;
use sqlx::PgConnection;

use crate::Stack;

/// Each query finds the pods that break a promise.
const BREACHES: [(&str, &str); 13] = [
    (
        "a single-use pod served two leases",
        "SELECT pod FROM leases WHERE NOT shared AND pod NOT IN (SELECT name FROM pods WHERE doc ? 'recycling')
         GROUP BY pod HAVING count(*) > 1",
    ),
    (
        "a recycled pod served more leases than maxUses",
        "SELECT p.name FROM pods p JOIN leases l ON l.pod = p.name WHERE p.doc ? 'recycling'
         GROUP BY p.name HAVING count(*) > min((p.doc->'recycling'->>'max_uses')::bigint)",
    ),
    (
        "a pod was granted again with no reset since its last lease",
        "SELECT pod FROM (
             SELECT pod, kind, lag(kind) OVER (PARTITION BY pod ORDER BY id) AS last FROM events
             WHERE kind IN ('Leased', 'Released', 'Expired', 'Lost', 'Recycled')
         ) e WHERE kind = 'Leased' AND last <> 'Recycled'",
    ),
    (
        "a pod was recycled other than once after the release of the lease that the reset names",
        "SELECT pod FROM (
             SELECT pod, kind, lease, lag(kind) OVER life AS last, lag(lease) OVER life AS last_lease FROM events
             WHERE kind IN ('Leased', 'Released', 'Expired', 'Lost', 'Recycled') WINDOW life AS (PARTITION BY pod ORDER BY id)
         ) e WHERE kind = 'Recycled' AND last IS NOT NULL AND (last, last_lease) IS DISTINCT FROM ('Released', lease)",
    ),
    (
        "a live lease has no slot, or no live pod",
        "SELECT l.pod FROM leases l LEFT JOIN pods p ON p.name = l.pod
         WHERE l.ended_at IS NULL AND (l.slot < p.slots AND p.state IN ('Ready', 'Suspect')) IS NOT TRUE",
    ),
    // A grant with no event before it is a breach, unless the pod is older than the history that is kept.
    (
        "a recycled or single-use pod was granted while it was not ready",
        "SELECT pod FROM events e WHERE kind = 'Leased' AND coalesce(
             (SELECT kind NOT IN ('Ready', 'Cleared', 'Recycled') FROM events
              WHERE namespace = e.namespace AND pod = e.pod AND id < e.id AND kind <> 'Addressed' ORDER BY id DESC LIMIT 1),
             (SELECT (doc->>'created_at')::bigint >= (SELECT unix_ms(min(at)) FROM events) FROM pods
              WHERE namespace = e.namespace AND name = e.pod))",
    ),
    // Its grants are no events, so this goes by time. An event has the time at which its transaction began, and a
    // ready pod is rightly granted until that has its lock.
    (
        "a shared pod was granted while it was not ready",
        "SELECT DISTINCT l.pod FROM leases l JOIN (
             SELECT pod, kind, at, lead(at, 1, 'infinity') OVER (PARTITION BY pod ORDER BY id) AS until FROM events
             WHERE kind IN ('Requested', 'Starting', 'Ready', 'Suspected', 'Cleared', 'Draining', 'Retired')
         ) e USING (pod)
         WHERE l.shared AND e.kind NOT IN ('Ready', 'Cleared') AND l.created_at < e.until
           AND l.created_at > e.at + CASE WHEN e.kind IN ('Requested', 'Starting') THEN interval '0' ELSE '5 s' END",
    ),
    (
        "a silent pod was retired under its holder",
        "SELECT pod FROM leases WHERE state = 'LOST'
         AND reason IN ('NotAnswering', 'ProbeFailed', 'GrantProbeFailed', 'NotReady', 'NodeNotReady', 'Reported')",
    ),
    (
        "a retired pod came back",
        "SELECT pod FROM events e WHERE kind NOT IN ('Retired', 'Gone')
         AND EXISTS (SELECT FROM events WHERE pod = e.pod AND id < e.id AND kind = 'Retired')",
    ),
    (
        "a lease has both a key of its own and a batch's",
        "SELECT pod FROM leases WHERE key IS NOT NULL AND batch_key IS NOT NULL",
    ),
    // One statement makes all of a batch's leases active, so they have one time.
    (
        "a key names two live batches",
        "SELECT min(pod) FROM leases WHERE state = 'ACTIVE' AND batch_key IS NOT NULL
         GROUP BY pool_uid, holder, batch_key HAVING count(DISTINCT created_at) > 1",
    ),
    (
        "only a part of a batch is active",
        "SELECT min(pod) FROM leases WHERE ended_at IS NULL AND batch_key IS NOT NULL
         GROUP BY pool_uid, holder, batch_key HAVING count(DISTINCT state) > 1",
    ),
    // An edit that lowers the limit ends no lease.
    (
        "an identity holds more than maxPerCaller",
        "SELECT min(l.pod) FROM leases l JOIN pools p ON p.uid = l.pool_uid WHERE l.ended_at IS NULL AND p.generation = 1
         GROUP BY p.uid, l.holder HAVING count(*) > (p.spec->>'max_per_caller')::bigint",
    ),
];

/// Every token of Kubernetes starts with the first, and every agent token with the second. The scenarios' passwords and
/// payloads have the word "secret", and the others are that word as bytes are written: in hex, in a list, and in base64 at
/// three offsets. None is so short that a random key would have it by chance.
const SECRETS: [&str; 9] = [
    "eyJhbGciOi",
    "wpa_",
    "secret",
    "736563726574",
    "115, 101, 99, 114, 101, 116",
    "115,101,99,114,101,116",
    "c2VjcmV0",
    "NlY3Jld",
    "zZWNyZX",
];

/// The first sign of a token, a password or a payload in a text.
pub fn secret_in(text: &str) -> Option<&'static str> {
    SECRETS.into_iter().find(|secret| text.contains(secret))
}

/// The promises that the database shows to be broken, each with its pods.
pub async fn breaches(db: &mut PgConnection) -> Vec<(&'static str, Vec<String>)> {
    let mut found = Vec::new();
    for (breach, query) in BREACHES {
        found
            .push((breach, sqlx::query_scalar(query).fetch_all(&mut *db).await.expect("the query is valid")));
    }
    found.retain(|(_, pods)| !pods.is_empty());
    found
}

pub(crate) async fn check(stack: &Stack) {
    let found = breaches(&mut stack.database().await).await;
    assert!(found.is_empty(), "{found:?}");
    join_all(stack.services.iter().filter(|process| process.is_running()).map(|process| process.stop()))
        .await;
    for process in &stack.services {
        assert!(check_log(&process.log) > 0, "{} has no log to check", process.name);
    }
    let files = std::fs::read_dir(&stack.folder).expect("the folder can be read").flatten();
    let is_an_adapters = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("warmpod-") && name.ends_with(".log")
    };
    for path in files.map(|file| file.path()).filter(is_an_adapters) {
        check_log(&path);
    }
}

/// Returns how many lines it has.
fn check_log(path: &Path) -> usize {
    let name = path.display();
    let log = std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{name} cannot be read: {error}"));
    assert_eq!(secret_in(&log), None, "{name} has a token or a secret");
    for line in log.lines() {
        assert!(
            serde_json::from_str::<serde_json::Value>(line).is_ok(),
            "{name} has other than JSON: {line}"
        );
    }
    log.lines().count()
}
