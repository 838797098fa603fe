//! The check that ends every scenario finds each breach that it looks for.

use sqlx::{AssertSqlSafe, Connection};

use crate::prelude::*;

/// Each with words of the breach that it is. The leases are one of `single`, two of `shared` by one holder,
/// and two in turn of `recycled`.
const TAMPERINGS: [(&str, &str); 19] = [
    ("served two leases", "UPDATE leases SET shared = false"),
    ("served two leases", "UPDATE pods SET doc = doc - 'recycling'"),
    ("maxUses", "UPDATE pods SET doc = jsonb_set(doc, '{recycling,max_uses}', '1')"),
    ("no reset", "DELETE FROM events WHERE kind = 'Recycled'"),
    ("other than once", "UPDATE events SET lease = 'another' WHERE kind = 'Recycled'"),
    ("other than once", "UPDATE events SET kind = 'Expired' WHERE kind = 'Released'"),
    ("other than once", "UPDATE events SET kind = 'Recycled' WHERE kind = 'Released'"),
    ("no slot", "UPDATE leases SET slot = NULL"),
    ("no live pod", "UPDATE pods SET state = 'Retired'"),
    ("single-use pod was granted", "DELETE FROM events WHERE pool = 'single' AND kind = 'Ready'"),
    ("single-use pod was granted", "DELETE FROM events WHERE pool = 'single' AND kind <> 'Leased'"),
    ("shared pod was granted", "DELETE FROM events WHERE pool = 'shared' AND kind = 'Ready'"),
    (
        "shared pod was granted",
        "UPDATE events SET kind = 'Suspected', at = at - interval '6 s' WHERE pool = 'shared' AND kind = 'Ready'",
    ),
    ("under its holder", "UPDATE leases SET state = 'LOST', reason = 'NotAnswering'"),
    ("came back", "UPDATE events SET kind = 'Retired' WHERE kind = 'Requested'"),
    ("both a key", "UPDATE leases SET batch_key = id"),
    (
        "two live batches",
        "UPDATE leases SET key = NULL, batch_key = 'k', created_at = now() + slot * interval '1 s' WHERE shared",
    ),
    (
        "part of a batch",
        "UPDATE leases SET key = NULL, batch_key = 'k', state = (ARRAY['ACTIVE', 'RESERVED'])[slot + 1] WHERE shared",
    ),
    ("maxPerCaller", r#"UPDATE pools SET spec = spec || '{"max_per_caller": 1}'"#),
];

#[test]
fn each_invariant_notices_rows_that_break_it() {
    Scenario::PLAIN.run(async |stack| {
        // Its events come first, so that the other pod's history is known to be whole.
        stack.fill("shared", json!({"max": 1, "sharing": {"slots": 2}})).await;
        let recycled = recycling_pool(cluster::BUSYBOX, json!({}));
        tokio::join!(stack.fill("single", json!({"max": 1})), stack.fill("recycled", recycled));
        stack.client.release(&stack.lease_of("recycled").await.id).await.unwrap();
        stack.lease_of("recycled").await;
        join_all(["single", "shared", "shared"].map(|pool| stack.acquire(pool))).await;
        join_all(stack.services.iter().map(Process::stop)).await;

        let mut db = stack.database().await;
        for (words, statement) in TAMPERINGS {
            let mut transaction = db.begin().await.unwrap();
            sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut *transaction).await.unwrap();
            let found = invariants::breaches(&mut transaction).await;
            assert!(found.iter().any(|(breach, _)| breach.contains(words)), "{statement}: {found:?}");
            transaction.rollback().await.unwrap();
        }
    });
}

#[test]
fn a_secret_is_found_however_its_bytes_are_written() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    for bytes in [&b"secret"[..], b"a secret", b"the secret!"] {
        let hex = String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
        for text in [hex, format!("{bytes:?}"), json!(bytes).to_string(), BASE64_STANDARD.encode(bytes)] {
            assert!(invariants::secret_in(&text).is_some(), "{text}");
        }
    }
}
