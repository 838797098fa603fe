//! A lease by its key or the start of its ID.

use super::{outcome, succeed};
use crate::prelude::*;

pub async fn a_key_that_names_a_batch_acts_on_none_of_it(stack: &Stack, key: &str, batch: &[String]) {
    let (code, output, errors) = outcome(&mut stack.command(&["release", key])).await;
    assert_eq!((code, output.as_str()), (1, ""));
    for id in batch {
        assert_says(&errors, id);
        assert_eq!(stack.client.get(id).await.unwrap().state(), State::Active);
    }
}

/// The pool has two free slots.
pub async fn a_lease_is_named_by_its_key_or_the_start_of_its_id(stack: &Stack, pool: &str) {
    let token = stack.kubernetes.caller("manager", &["create", "list", "manage"], &[]).await;
    let manager = async |args: &[&str]| {
        outcome(stack.command(args).args(["-o", "name"]).env("WARMPOD_TOKEN", &token)).await
    };
    let printed = |lease: &Lease| (0, format!("{}\n", lease.id), String::new());
    // A key may well look like an ID.
    let key = "7b1e5f0c-52f4-4c0e-9d53-0a6f4c1b2e77";
    let theirs = stack.client.acquire(pool, patiently().key(key)).await.unwrap();
    assert_eq!(manager(&["get", key]).await, printed(&theirs));
    for typed in [key, "", "0", &theirs.id[..7]] {
        let (code, output, errors) = manager(&["release", typed]).await;
        assert_eq!((code, output.as_str()), (1, ""), "{typed:?}: {errors}");
    }
    assert_says(&succeed(stack, &["renew", key, "--ttl", "1h", "-o", "yaml"]).await, "ttl: 3600s");
    assert_eq!(manager(&["release", &theirs.id[..30]]).await, printed(&theirs));

    let theirs = stack.client.acquire(pool, patiently().key("k")).await.unwrap();
    assert_says(&manager(&["release", "k"]).await.2, "somebody else's");
    let own = stack.client_of(0, &token).acquire(pool, patiently().key("k")).await.unwrap();
    for command in ["get", "describe", "renew", "report", "release", "release"] {
        assert_eq!(manager(&[command, "k"]).await, printed(&own), "{command}");
    }
    assert_eq!(stack.lease(&own).await.state(), State::Released);
    assert_eq!(stack.lease(&theirs).await.state(), State::Active);
}
