//! Has the store build the indexes that a migration leaves out, while grants go on.

use std::time::Duration;

use warmpod_runtime::workers::every;
use warmpod_store::{Result, Store};

/// A restore may bring a database without them at any time.
const PERIOD: Duration = Duration::from_secs(30);
const WHILE_IN_DOUBT: Duration = Duration::from_millis(200);

pub async fn keep_built(store: &Store) -> ! {
    every(PERIOD, "build the indexes", || build(store)).await
}

async fn build(store: &Store) -> Result<()> {
    // A restore that is still running would fail on an index that it did not make.
    while !store.is_trusted().await? {
        tokio::time::sleep(WHILE_IN_DOUBT).await;
    }
    store.build_indexes().await.map(drop)
}
