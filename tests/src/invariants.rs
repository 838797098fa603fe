//! What must hold at the end of every scenario.

use futures::future::join_all;

use crate::Stack;

/// Each query finds the pods that break a promise.
const BREACHES: [(&str, &str); 5] = [
    ("a pod served two leases", "SELECT pod FROM leases GROUP BY pod HAVING count(*) > 1"),
    (
        "a live lease and its pod's row disagree",
        "SELECT coalesce(p.name, l.pod) FROM (SELECT * FROM pods WHERE doc->>'holder' IS NOT NULL) p
         FULL JOIN (SELECT * FROM leases WHERE state = 'ACTIVE') l ON l.id = p.doc->>'holder' AND l.pod = p.name
         WHERE p.name IS NULL OR l.id IS NULL OR p.state IN ('Retired', 'Gone')",
    ),
    (
        "a pod was granted while it was not ready",
        "SELECT pod FROM events e WHERE kind = 'Leased' AND (
             SELECT kind FROM events WHERE pod = e.pod AND id < e.id ORDER BY id DESC LIMIT 1) NOT IN ('Ready', 'Cleared')",
    ),
    (
        "a silent pod was retired under its holder",
        "SELECT pod FROM leases WHERE state = 'LOST' AND reason IN ('NotAnswering', 'NotReady', 'NodeNotReady', 'Reported')",
    ),
    (
        "a retired pod came back",
        "SELECT pod FROM events e WHERE kind NOT IN ('Retired', 'Gone')
         AND EXISTS (SELECT FROM events WHERE pod = e.pod AND id < e.id AND kind = 'Retired')",
    ),
];

pub async fn check(stack: &Stack) {
    let mut db = stack.database().await;
    for (breach, query) in BREACHES {
        let pods: Vec<String> =
            sqlx::query_scalar(query).fetch_all(&mut db).await.expect("the query is valid");
        assert!(pods.is_empty(), "{breach}: {pods:?}");
    }
    join_all(stack.services.iter().filter(|process| process.is_running()).map(|process| process.stop()))
        .await;
    for process in &stack.services {
        let log = process.read_log();
        // Every JWT starts so.
        assert!(
            !log.contains("eyJ") && !log.contains("secret"),
            "{} logged a token or a password",
            process.name
        );
        for line in log.lines() {
            assert!(
                serde_json::from_str::<serde_json::Value>(line).is_ok(),
                "{} logged other than JSON: {line}",
                process.name
            );
        }
    }
}
