//! What must hold at the end of every scenario.

use std::path::PathBuf;

use futures::future::join_all;

use crate::Stack;

/// Each query finds the pods that break a promise.
const BREACHES: [(&str, &str); 5] = [
    (
        "a single-use pod served two leases",
        "SELECT pod FROM leases WHERE NOT shared GROUP BY pod HAVING count(*) > 1",
    ),
    (
        "a live lease has no slot, or no live pod",
        "SELECT l.pod FROM leases l LEFT JOIN pods p ON p.name = l.pod
         WHERE l.ended_at IS NULL AND (l.slot < p.slots AND p.state IN ('Ready', 'Suspect')) IS NOT TRUE",
    ),
    (
        "a pod was granted while it was not ready",
        "SELECT pod FROM events e WHERE kind = 'Leased' AND (
             SELECT kind FROM events WHERE pod = e.pod AND id < e.id AND kind <> 'Addressed'
             ORDER BY id DESC LIMIT 1) NOT IN ('Ready', 'Cleared')",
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
    let files = std::fs::read_dir(&stack.folder).expect("the folder can be read").flatten();
    let is_an_adapters = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("warmpod-") && name.ends_with(".log")
    };
    let adapters = files.map(|file| file.path()).filter(is_an_adapters);
    for path in stack.services.iter().map(|process| process.log.clone()).chain(adapters) {
        let (log, name) = (std::fs::read_to_string(&path).unwrap_or_default(), path.display());
        // Every JWT starts so, and the scenarios' passwords and payloads have that word.
        assert!(!log.contains("eyJ") && !log.contains("secret"), "{name} has a token or a secret");
        for line in log.lines() {
            assert!(
                serde_json::from_str::<serde_json::Value>(line).is_ok(),
                "{name} has other than JSON: {line}"
            );
        }
    }
}
