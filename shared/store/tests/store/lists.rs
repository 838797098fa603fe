//! The lists give each row once and in order, and a page costs the same whatever else is stored.

use warmpod_model::selector::Selector;
use warmpod_store::{EventsFrom, LeaseFilter, Listing, PodFilter, Position, Store};

use crate::bed::{Bed, NAMESPACE, spec};
use crate::past::{ENDED, LIVE, Leases, id};

pub const EVERY_POOL: Listing = Listing { namespace: Some(NAMESPACE), pool: None, all: false, size: 2 };
pub const ALL: Listing = Listing { all: true, ..EVERY_POOL };

pub fn of<'a>(pool: &'a str, listing: Listing<'a>) -> Listing<'a> {
    Listing { pool: Some(pool), ..listing }
}

fn filter<'a>(holder: Option<&'a str>, key: Option<&'a str>, labels: &str) -> LeaseFilter<'a> {
    LeaseFilter { holder, key, id_prefix: None, labels: Selector::parse(labels).unwrap() }
}

/// The IDs on each page.
pub async fn pages(store: &Store, listing: Listing<'_>, filter: &LeaseFilter<'_>) -> Vec<Vec<String>> {
    let (mut pages, mut next) = (Vec::new(), Some(Position::default()));
    while let Some(after) = next {
        let page = store.list_leases(&listing, filter, &after).await.unwrap();
        pages.push(page.items.into_iter().map(|lease| lease.id).collect());
        next = page.next;
    }
    pages
}

/// Checks that `list` finds `count` rows of the table, and reads few more. Index pages are counted too, because
/// Postgres's count of rows leaves out the entries that a scan passes over.
pub async fn assert_flat(bed: &Bed, table: &str, count: usize, list: impl AsyncFnOnce(&Store) -> usize) {
    let pages =
        format!("SELECT idx_blks_hit + idx_blks_read FROM pg_statio_user_tables WHERE relname = '{table}'");
    let ((found, before), rows) = bed
        .rows_read(table, async |store| {
            let before = bed.number(&pages).await;
            (list(store).await, before)
        })
        .await;
    let pages = bed.number(&pages).await - before;
    assert!(
        found == count && rows <= 50 && pages <= 50,
        "found {found} of {count} in {rows} rows and {pages} pages"
    );
}

#[tokio::test]
async fn leases_come_pool_by_pool_and_each_filter_narrows_them() {
    let bed = Bed::new().await;
    bed.apply("p", spec(0, 1)).await;
    bed.apply("p-2", spec(0, 1)).await;
    let labelled = r#"jsonb_build_object('labels', jsonb_build_object('n', n::text))"#;
    bed.add_leases(Leases { count: 2, id: "a", pool: "p-2", holder: "ann", key: "'k' || n", ..LIVE }).await;
    bed.add_leases(Leases { count: 2, id: "b", holder: "ann", key: "'k' || n", metadata: labelled, ..ENDED })
        .await;
    bed.add_leases(Leases { count: 3, id: "c", holder: "bob", metadata: labelled, ..LIVE }).await;
    bed.add_leases(Leases { id: "reserved", holder: "bob", key: "'k1'", ..LIVE }).await;
    bed.add_leases(Leases { id: "foreign", holder: "ann", pool: "q", ..LIVE }).await;
    bed.sql(
        "UPDATE leases SET batch_key = 'k1' WHERE id LIKE 'c-%'; UPDATE leases SET state = 'RESERVED' WHERE id LIKE 'reserved%';
         UPDATE leases SET namespace = 'other' WHERE id LIKE 'foreign%'",
    )
    .await;
    let (ann, bob, k1) = (Some("ann"), Some("bob"), Some("k1"));
    for (listing, filter, expected) in [
        (EVERY_POOL, filter(None, None, ""), "c1 c2 c3 a1 a2"),
        (ALL, filter(None, None, ""), "b1 b2 c1 c2 c3 a1 a2"),
        (of("p", ALL), filter(None, None, ""), "b1 b2 c1 c2 c3"),
        (of("p-2", ALL), filter(None, None, ""), "a1 a2"),
        (EVERY_POOL, filter(ann, None, ""), "a1 a2"),
        (ALL, filter(ann, None, ""), "b1 b2 a1 a2"),
        (of("p", ALL), filter(ann, None, ""), "b1 b2"),
        (EVERY_POOL, filter(None, k1, ""), "c1 c2 c3 a1"),
        (EVERY_POOL, filter(ann, k1, ""), "a1"),
        (of("p", EVERY_POOL), filter(ann, k1, ""), ""),
        (EVERY_POOL, filter(bob, k1, ""), "c1 c2 c3"),
        (ALL, filter(ann, k1, ""), "b1 a1"),
        (ALL, filter(None, None, "n in (2,3)"), "b2 c2 c3"),
        (EVERY_POOL, filter(None, None, "n!=2"), "c1 c3 a1 a2"),
        (EVERY_POOL, filter(bob, k1, "n=3"), "c3"),
        (ALL, filter(Some("' OR true --"), None, ""), ""),
    ] {
        let expected =
            Vec::from_iter(expected.split_whitespace().map(|it| id(&it[..1], it[1..].parse().unwrap())));
        let pages = pages(&bed.store(), listing, &filter).await;
        assert_eq!(
            (pages.concat(), pages.len()),
            (expected.clone(), expected.len().div_ceil(2).max(1)),
            "{listing:?} {filter:?}"
        );
    }
}

#[tokio::test]
async fn a_page_of_leases_costs_the_same_whatever_else_is_stored() {
    assert_pages_of_leases_are_flat(Bed::new().await).await;
}

#[tokio::test]
async fn a_page_of_leases_costs_no_more_with_the_statistics_of_an_idle_time() {
    assert_pages_of_leases_are_flat(Bed::analysed_when_idle().await).await;
}

async fn assert_pages_of_leases_are_flat(bed: Bed) {
    bed.apply("p", spec(0, 1)).await;
    bed.add_leases(Leases { count: 15_000, pool: "a", id: "a", ..ENDED }).await;
    bed.add_leases(Leases { count: 15_000, pool: "z", id: "z", ..ENDED }).await;
    bed.add_leases(Leases { count: 5000, key: "'k' || n", ..LIVE }).await;
    // Plans must be right with the statistics from before, and with some that know of one holder and not of the small pool.
    for (round, statistics) in ["", "ANALYZE"].into_iter().enumerate() {
        bed.sql(&format!("DELETE FROM leases WHERE holder = 'rare' OR pool = 'small'; {statistics}")).await;
        bed.add_leases(Leases { pool: "small", id: &format!("small{round}"), ..ENDED }).await;
        bed.add_leases(Leases { holder: "rare", id: &format!("rare{round}"), ..LIVE }).await;
        bed.add_leases(Leases { holder: "rare", pool: "z", id: &format!("zz{round}"), ..ENDED }).await;
        let (start, middle) = (
            Position::default(),
            Position { namespace: NAMESPACE.into(), pool: "z".into(), name: id("z", 14_000) },
        );
        let (usual, rare) = (Some(LIVE.holder), Some("rare"));
        for (listing, filter, after, count) in [
            (EVERY_POOL, filter(None, None, ""), &start, 2),
            (ALL, filter(None, None, ""), &start, 2),
            (ALL, filter(None, None, ""), &middle, 2),
            (of("a", EVERY_POOL), filter(None, None, ""), &start, 0),
            (of("small", ALL), filter(None, None, ""), &start, 1),
            (of("small", ALL), filter(usual, None, ""), &start, 1),
            (ALL, filter(usual, None, ""), &middle, 2),
            (EVERY_POOL, filter(rare, None, ""), &start, 1),
            (ALL, filter(rare, None, ""), &start, 2),
            (EVERY_POOL, filter(usual, Some("k4000"), ""), &start, 1),
        ] {
            println!("{statistics} {listing:?} {filter:?} {after:?}");
            let list =
                async |store: &Store| store.list_leases(&listing, &filter, after).await.unwrap().items.len();
            assert_flat(&bed, "leases", count, list).await;
        }
    }
}

#[tokio::test]
async fn a_filter_without_an_index_examines_a_window_for_each_page() {
    let bed = Bed::new().await;
    let metadata = r#"CASE WHEN n IN (10000, 10001, 24000) THEN '{"labels": {"a": "b"}}'::jsonb END"#;
    bed.add_leases(Leases { count: 35_000, metadata, ..ENDED }).await;
    let filter = filter(None, None, "a=b");
    let (pages, read) = bed.rows_read("leases", async |store| pages(store, ALL, &filter).await).await;
    assert_eq!(
        pages,
        [vec![id("ended", 10_000)], vec![id("ended", 10_001)], vec![id("ended", 24_000)], vec![]]
    );
    assert!(read < 35_100, "{read}");
}

#[tokio::test]
async fn a_page_of_pods_costs_no_more_with_the_statistics_of_an_idle_time() {
    let bed = Bed::analysed_when_idle().await;
    bed.fill(&bed.apply("p", spec(500, 500)).await, &["node"]).await;
    bed.outlast_open_transactions().await;
    for listing in [EVERY_POOL, of("p", EVERY_POOL), of("p", ALL)] {
        let list = async |store: &Store| {
            store.list_pods(&listing, &PodFilter::default(), &Position::default()).await.unwrap().items.len()
        };
        assert_flat(&bed, "pods", 2, list).await;
    }
}

#[tokio::test]
async fn pods_come_pool_by_pool_at_the_same_cost_whatever_else_is_stored() {
    let bed = Bed::new().await;
    let (small, large) = (bed.apply("p", spec(3, 3)).await, bed.apply("q", spec(1, 1)).await);
    let mut present = bed.fill(&small, &["node"]).await;
    present.sort();
    present.extend(bed.fill(&large, &["node"]).await);
    bed.add_gone_pods(&small, "z", 1, "1 hour").await;
    bed.add_gone_pods(&large, "a", 15_000, "1 hour").await;
    let names = async |listing: Listing<'_>| {
        let (mut names, mut next) = (Vec::new(), Some(Position::default()));
        while let Some(after) = next.filter(|_| names.len() < 6) {
            let page = bed.store().list_pods(&listing, &PodFilter::default(), &after).await.unwrap();
            names.extend(page.items.into_iter().map(|pod| pod.name));
            next = page.next;
        }
        names
    };
    assert_eq!(names(EVERY_POOL).await, present);
    assert_eq!(names(of("q", EVERY_POOL)).await, present[3..]);
    assert_eq!(names(ALL).await, [&present[..3], &["z1", "a1", "a10"].map(String::from)].concat());
    for statistics in ["SELECT", "ANALYZE"] {
        bed.sql(statistics).await;
        for (listing, count) in [(EVERY_POOL, 4), (of("q", EVERY_POOL), 1), (of("p", ALL), 4), (ALL, 5)] {
            let listing = Listing { size: 5, ..listing };
            let list = async |store: &Store| {
                store
                    .list_pods(&listing, &PodFilter::default(), &Position::default())
                    .await
                    .unwrap()
                    .items
                    .len()
            };
            assert_flat(&bed, "pods", count, list).await;
        }
    }
}

#[tokio::test]
async fn events_come_in_order_published_or_not_at_the_same_cost_whatever_else_is_stored() {
    let bed = Bed::new().await;
    bed.add_events("ns", "z", 30_000, "1 hour", true).await;
    for statistics in ["SELECT", "ANALYZE"] {
        bed.sql(&format!("DELETE FROM events WHERE pool = 'p'; {statistics}")).await;
        let last = bed.number("SELECT pg_sequence_last_value('events_id_seq')").await;
        for (namespace, published) in
            [("ns", true), ("ns", false), ("few", false), ("few", true), ("ns", true)]
        {
            bed.add_events(namespace, "p", 1, "1 minute", published).await;
        }
        let listing = Listing { size: 3, ..ALL };
        for (listing, pod, after, expected, more) in [
            (listing, None, 0, vec![1, 2, 3], true),
            (listing, None, 29_999, vec![30_000, last + 1, last + 2], true),
            (Listing { namespace: Some("few"), ..listing }, None, 0, vec![last + 3, last + 4], false),
            (of("p", listing), None, 0, vec![last + 1, last + 2, last + 5], false),
            (of("p", listing), None, last + 1, vec![last + 2, last + 5], false),
            (listing, Some("p-1"), 0, vec![last + 1, last + 2, last + 5], false),
            (of("z", listing), Some("p-1"), 0, vec![], false),
            (listing, Some("z-7"), 20_000, vec![20_007, 20_107, 20_207], true),
        ] {
            println!("{statistics} {listing:?} {pod:?} {after}");
            assert_flat(&bed, "events", expected.len(), async |store| {
                let page = store.list_events(&listing, pod, EventsFrom::After(after)).await.unwrap();
                assert_eq!(Vec::from_iter(page.items.iter().map(|event| event.id)), expected);
                assert_eq!(page.next, expected.last().copied().filter(|_| more));
                page.items.len()
            })
            .await;
        }
    }
}
