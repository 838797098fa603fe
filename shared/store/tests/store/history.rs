//! History goes by age and by size, and nothing else does.

use warmpod_model::Time;
use warmpod_model::history::{Kind, Limits};
use warmpod_store::Witness;

use crate::bed::{Bed, seconds, spec};
use crate::past::{ENDED, LIVE, Leases, id};

const DAY: Limits = Limits { age: seconds(86_400), bytes: u64::MAX };
const TINY: Limits = Limits { bytes: 1, ..DAY };

#[tokio::test]
async fn what_is_older_than_the_retention_goes() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec(0, 1)).await;
    bed.add_leases(Leases { count: 4500, id: "old", ended_at: "now() - interval '2 days'", ..ENDED }).await;
    bed.add_leases(ENDED).await;
    bed.add_leases(LIVE).await;
    for (ago, published) in [("2 days", true), ("2 days", false), ("1 hour", true)] {
        bed.add_events("ns", "p", 1500, ago, published).await;
    }
    bed.add_gone_pods(&pool, "old-", 3, "2 days").await;
    bed.add_gone_pods(&pool, "new-", 2, "1 minute").await;
    bed.sql("INSERT INTO turns VALUES ('uid-p', 'a', now() - interval '61 minutes'), ('uid-p', 'b', now() - interval '50 minutes')").await;
    let counts = async || {
        [
            bed.count("leases").await,
            bed.count("events").await,
            bed.count("pods").await,
            bed.count("turns").await,
        ]
    };

    bed.store().purge(DAY).await.unwrap();
    assert_eq!(counts().await, [2, 1500, 2, 1]);
    // A message about a pod may still be on its way.
    bed.store().purge(Limits { age: seconds(1), ..DAY }).await.unwrap();
    assert_eq!(counts().await, [1, 0, 2, 1]);
    assert_eq!(bed.count("history_slices WHERE kind <> 'pods'").await, 0);
}

#[tokio::test]
async fn the_oldest_leases_go_until_the_rest_fit_and_are_not_missed() {
    let bed = Bed::new().await;
    bed.add_leases(Leases { count: 20_000, ..ENDED }).await;
    bed.add_events("ns", "p", 100, "2 hours", true).await;
    let witness = |n| Witness { lease: id("ended", n), granted_at: Time(1), active: true };
    let first_ended = bed.number("SELECT unix_ms(min(ended_at)) FROM leases").await;
    let store = bed.store();
    let limits = Limits { bytes: 16_000_000, ..DAY };
    futures::future::try_join_all([(); 3].map(|()| store.purge(limits))).await.unwrap();
    // Whichever of them measured the last slice has purged by it.
    let (kept, bytes) = (bed.count("leases").await, store.history_bytes(Kind::Leases).await.unwrap());
    assert!((6_000_000..=8_000_000).contains(&bytes), "{bytes}");
    assert!((5000..12_000).contains(&kept), "{kept}");
    assert_eq!(
        bed.count(&format!("leases WHERE id > '{}'", id("ended", 20_000 - kept as usize))).await,
        kept
    );
    assert_eq!(bed.count("events").await, 100, "each kind has its own share");

    let purged = Witness { granted_at: Time(first_ended), ..witness(1) };
    let last_purged =
        Witness { granted_at: Time(first_ended + 19_999 - kept), ..witness(20_000 - kept as usize) };
    assert!(!store.attest("cache", &[purged, last_purged]).await.unwrap().unwrap().must_recover);
    let lost = Witness { granted_at: Time(first_ended + 20_000), ..witness(20_001) };
    assert!(store.attest("cache", &[lost]).await.unwrap().unwrap().must_recover);
}

#[tokio::test]
async fn live_data_stays_however_small_the_size() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec(3, 3)).await;
    bed.fill(&pool, &["node"]).await;
    bed.sql("DELETE FROM events").await;
    bed.add_leases(Leases { count: 7, ..LIVE }).await;
    bed.add_leases(Leases { count: 50, ..ENDED }).await;
    bed.add_events("ns", "p", 2500, "2 hours", false).await;
    bed.add_events("ns", "p", 50, "1 hour", true).await;
    bed.add_gone_pods(&pool, "old-", 2000, "1 hour").await;
    bed.add_gone_pods(&pool, "new-", 5, "1 minute").await;
    bed.store().purge(TINY).await.unwrap();
    assert_eq!([bed.count("leases").await, bed.count("leases WHERE ended_at IS NULL").await], [7, 7]);
    assert_eq!([bed.count("events").await, bed.count("events WHERE NOT published").await], [2500, 2500]);
    assert_eq!([bed.count("pods").await, bed.count("pods WHERE name LIKE 'old-%'").await], [3 + 5, 0]);
}

#[tokio::test]
async fn a_gone_pod_stays_while_the_tally_of_a_pool_that_exists_counts_it() {
    let bed = Bed::new().await;
    bed.add_gone_pods(&bed.apply("p", spec(0, 1)).await, "p-", 2, "2 days").await;
    bed.sql("UPDATE pods SET counted = '{}' WHERE name = 'p-1'").await;
    bed.store().purge(DAY).await.unwrap();
    assert_eq!([bed.count("pods").await, bed.count("pods WHERE name = 'p-1'").await], [1, 1]);
    bed.sql("UPDATE pools SET gone_at = now()").await;
    bed.store().purge(DAY).await.unwrap();
    assert_eq!(bed.count("pods").await, 0);
}

#[tokio::test]
async fn nothing_goes_from_a_database_that_is_in_doubt() {
    let bed = Bed::new().await;
    bed.add_leases(ENDED).await;
    bed.sql("UPDATE continuity SET run = 'another'").await;
    bed.store().purge(Limits { age: seconds(1), ..TINY }).await.unwrap();
    assert_eq!(bed.count("leases").await, 1);
}

#[tokio::test]
async fn the_measured_size_is_close_to_that_of_the_files() {
    let annotation = "jsonb_build_object('annotations', jsonb_build_object('a',
                          (SELECT string_agg(md5(n || '/' || part), '') FROM generate_series(1, 1000) AS part)))";
    for leases in [Leases { count: 10_000, ..ENDED }, Leases { count: 200, metadata: annotation, ..ENDED }] {
        let bed = Bed::new().await;
        bed.add_leases(leases).await;
        bed.add_events("ns", "p", 10_000, "1 hour", true).await;
        bed.add_gone_pods(&bed.apply("p", spec(0, 1)).await, "p-bcdfg", 3000, "1 hour").await;
        bed.store().purge(DAY).await.unwrap();
        for kind in Kind::ALL {
            let files = bed.number(&format!("SELECT pg_total_relation_size('{}')", kind.as_str())).await;
            let ratio = bed.store().history_bytes(kind).await.unwrap() as f64 / files as f64;
            // Rows that the services have written were also updated, which leaves their pages emptier than these.
            assert!((1.0..1.7).contains(&ratio), "{kind:?}: {ratio} of {files}");
        }
    }
}

#[tokio::test]
async fn a_round_reads_only_what_has_ended_since_the_last() {
    let bed = Bed::new().await;
    bed.add_leases(Leases { count: 20_000, ..ENDED }).await;
    bed.store().purge(DAY).await.unwrap();
    let before = bed.store().history_bytes(Kind::Leases).await.unwrap();
    bed.add_leases(Leases { count: 100, id: "later", ended_at: "now() - interval '1 minute'", ..ENDED })
        .await;
    let ((), read) = bed.rows_read("leases", async |store| store.purge(DAY).await.unwrap()).await;
    assert!((100..200).contains(&read), "{read}");
    assert_eq!(bed.store().history_bytes(Kind::Leases).await.unwrap(), before + before / 200);
}

#[tokio::test]
async fn a_slice_from_a_clock_that_was_ahead_hides_nothing() {
    let bed = Bed::new().await;
    bed.sql("INSERT INTO history_slices VALUES ('leases', 0, 0, now() + interval '1 year')").await;
    bed.add_leases(ENDED).await;
    bed.store().purge(TINY).await.unwrap();
    assert_eq!(bed.count("leases").await, 0);
}

#[tokio::test]
async fn a_shared_pods_last_lease_goes_by_age_alone_since_it_says_how_long_the_pod_has_been_idle() {
    let bed = Bed::new().await;
    let pod = bed.fill(&bed.apply("p", spec(1, 1)).await, &["node"]).await.remove(0);
    bed.add_leases(Leases { count: 50, ..ENDED }).await;
    bed.sql(&format!("UPDATE leases SET shared = true, pod = '{pod}'")).await;
    bed.store().purge(TINY).await.unwrap();
    assert_eq!(
        [bed.count("leases").await, bed.count(&format!("leases WHERE id = '{}'", id("ended", 50))).await],
        [1, 1]
    );
    bed.store().purge(Limits { age: seconds(60), ..TINY }).await.unwrap();
    assert_eq!(bed.count("leases").await, 0);
}
