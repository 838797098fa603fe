//! An upgrade neither reads the history nor keeps grants waiting.

use sqlx::Executor;
use warmpod_store::{Error, Indexes};

use crate::bed::Bed;
use crate::past::{ENDED, LIVE, Leases};

/// The last migration of the first release.
const RELEASED: i64 = 2;
const WAITING: &str = "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";

async fn released() -> Bed {
    let bed = Bed::empty().await;
    sqlx::migrate!("../../migrations")
        .run_direct(Some(RELEASED), &mut bed.connect().await, false)
        .await
        .unwrap();
    assert_eq!(bed.count("_sqlx_migrations").await, RELEASED);
    bed
}

async fn until_blocked(bed: &Bed) {
    while bed.count(WAITING).await == 0 {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
}

#[tokio::test]
async fn a_migration_reads_none_of_the_history() {
    for table in ["leases", "events", "pods"] {
        let bed = released().await;
        match table {
            "leases" => bed.add_leases(Leases { count: 100_000, ..ENDED }).await,
            "events" => bed.add_events("ns", "p", 1000, "1 hour", true).await,
            _ => {
                bed.sql(
                    "INSERT INTO pods (namespace, name, pool_uid, pool, revision, slots, doc, state, grantable, disputed, gone_at)
                     SELECT 'ns', n, 'uid', 'p', '', 1, '{}', 'Gone', false, false, now() FROM generate_series(1, 1000) AS n",
                )
                .await
            }
        }
        let ((), read) = bed.rows_read(table, async |store| store.migrate().await.unwrap()).await;
        assert_eq!(read, 0, "{table}");
        bed.store().check_schema().await.unwrap();
        let (built, read) = bed.rows_read(table, async |store| store.build_indexes().await.unwrap()).await;
        assert!(built == Indexes::Complete && read >= 1000, "{table}: {read}");
    }
}

#[tokio::test]
async fn a_migration_gives_way_to_a_dump_and_succeeds_after_it() {
    let bed = released().await;
    let mut dump = bed.connect().await;
    dump.execute("BEGIN; LOCK leases IN ACCESS SHARE MODE").await.unwrap();
    // Were the migration to wait for the dump, this test would never end, and nor would the writes behind it.
    let store = bed.store();
    let (refused, ()) = tokio::join!(store.migrate(), async {
        for round in 0..10 {
            bed.add_leases(Leases { id: &format!("live{round}"), ..LIVE }).await;
        }
    });
    assert!(matches!(refused, Err(Error::TableInUse { migration: 3 })), "{refused:?}");
    assert!(store.check_schema().await.is_err());
    dump.execute("COMMIT").await.unwrap();
    store.migrate().await.unwrap();
    store.check_schema().await.unwrap();
    assert_eq!(bed.count("leases").await, 10);
}

#[tokio::test]
async fn writes_go_on_beside_a_build_and_a_second_builder_leaves_it_alone() {
    let bed = Bed::new().await;
    bed.sql("DROP INDEX leases_past").await;
    let mut writer = bed.connect().await;
    writer.execute("BEGIN; LOCK leases IN ROW EXCLUSIVE MODE").await.unwrap();
    let store = bed.store();
    let (first, ()) = tokio::join!(store.build_indexes(), async {
        until_blocked(&bed).await;
        assert_eq!(store.build_indexes().await.unwrap(), Indexes::UnderWay);
        bed.add_leases(ENDED).await;
        writer.execute("COMMIT").await.unwrap();
    });
    assert_eq!(first.unwrap(), Indexes::Complete);
    assert_eq!(bed.count("pg_index WHERE indexrelid = 'leases_past'::regclass AND indisvalid").await, 1);
}

#[tokio::test]
async fn a_replaced_index_is_dropped_even_if_its_successors_builder_died_first() {
    let bed = Bed::new().await;
    bed.sql("CREATE INDEX leases_due ON leases (expires_at) WHERE ended_at IS NULL").await;
    assert_eq!(bed.store().build_indexes().await.unwrap(), Indexes::Complete);
    assert_eq!(bed.count("pg_class WHERE relname = 'leases_due'").await, 0);
}

#[tokio::test]
async fn an_index_whose_build_was_cut_short_is_built_again() {
    let bed = Bed::new().await;
    bed.sql("DROP INDEX leases_past").await;
    let mut writer = bed.connect().await;
    writer.execute("BEGIN; LOCK leases IN ROW EXCLUSIVE MODE").await.unwrap();
    let store = bed.store();
    let (cut_short, ()) = tokio::join!(store.build_indexes(), async {
        until_blocked(&bed).await;
        bed.sql(&format!("SELECT pg_terminate_backend(pid, 60000) FROM {WAITING}")).await;
    });
    writer.execute("COMMIT").await.unwrap();
    assert!(cut_short.is_err());
    assert_eq!(bed.count("pg_index WHERE NOT indisvalid").await, 1);
    assert_eq!(store.build_indexes().await.unwrap(), Indexes::Complete);
    assert_eq!(bed.count("pg_index WHERE indexrelid = 'leases_past'::regclass AND indisvalid").await, 1);
}
