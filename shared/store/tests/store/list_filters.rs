//! Lists of all namespaces, and the filters of pools and pods.

use warmpod_model::request::{Priority, Request};
use warmpod_model::selector::Selector;
use warmpod_model::*;
use warmpod_store::{EventsFrom, LeaseFilter, Listing, PodFilter, Position, Store};

use crate::bed::*;
use crate::calls::{batch, request};
use crate::lists::{ALL, EVERY_POOL, assert_flat, of, pages};
use crate::past::{ENDED, LIVE, Leases, id};
use crate::plans::plan;
use crate::pools::report;

const EVERYWHERE: Listing = Listing { namespace: None, ..EVERY_POOL };
const ALL_EVERYWHERE: Listing = Listing { all: true, ..EVERYWHERE };

fn labelled(namespace: &str, name: &str, version: u64, team: &str) -> PoolReport {
    let metadata =
        Some(PoolMetadata { labels: [("team".into(), team.into())].into(), created_at: Time(7000) });
    let (uid, namespace, name) = (format!("{namespace}-{name}"), namespace.into(), name.into());
    PoolReport { uid, namespace, name, version, metadata, ..report(1, "a") }
}

async fn pools(store: &Store, listing: Listing<'_>, labels: &str) -> String {
    let (mut uids, mut next) = (Vec::new(), Some(Position::default()));
    while let Some(after) = next {
        let page = store.list_pools(&listing, &Selector::parse(labels).unwrap(), &after).await.unwrap();
        uids.extend(page.items.into_iter().map(|entry| entry.pool.uid));
        next = page.next;
    }
    uids.join(" ")
}

async fn pods(store: &Store, listing: Listing<'_>, filter: &PodFilter<'_>) -> Vec<String> {
    let (mut names, mut next) = (Vec::new(), Some(Position::default()));
    while let Some(after) = next {
        let page = store.list_pods(&listing, filter, &after).await.unwrap();
        names.extend(page.items.into_iter().map(|pod| pod.name));
        next = page.next;
    }
    names
}

#[tokio::test]
async fn pools_come_by_namespace_and_by_their_latest_labels() {
    let bed = Bed::new().await;
    let store = bed.store();
    for (namespace, name, team) in
        [("ns", "b", "x"), ("a", "z", "x"), ("ns", "a", "y"), ("ns-2", "a", "x"), ("ns", "c", "x")]
    {
        store.put_pool(&labelled(namespace, name, 10, team)).await.unwrap();
    }
    assert_eq!(pools(&store, EVERYWHERE, "").await, "a-z ns-a ns-b ns-c ns-2-a");
    assert_eq!(pools(&store, EVERYWHERE, "team=x").await, "a-z ns-b ns-c ns-2-a");
    assert_eq!(pools(&store, EVERY_POOL, "").await, "ns-a ns-b ns-c");

    store.put_pool(&labelled("ns", "b", 12, "y")).await.unwrap();
    // Neither a late report nor one of an earlier release takes a label back.
    store.put_pool(&labelled("ns", "b", 11, "x")).await.unwrap();
    store.put_pool(&PoolReport { metadata: None, ..labelled("ns", "b", 13, "x") }).await.unwrap();
    assert_eq!(pools(&store, EVERY_POOL, "team=y").await, "ns-a ns-b");
    // As after a restore of etcd.
    bed.sql("UPDATE pool_metadata SET written_at = 'epoch'").await;
    store.put_pool(&labelled("ns", "b", 2, "x")).await.unwrap();
    assert_eq!(
        store.pool_entry("ns", "b").await.unwrap().unwrap().metadata,
        labelled("ns", "b", 2, "x").metadata
    );

    assert!(store.knows_pool(&of("z", EVERYWHERE)).await.unwrap());
    assert!(!store.knows_pool(&of("z", EVERY_POOL)).await.unwrap());
}

#[tokio::test]
async fn pods_are_found_by_status_node_name_and_the_labels_that_kubernetes_has() {
    let bed = Bed::new().await;
    let (store, pool) = (bed.store(), bed.apply("p", spec(4, 5)).await);
    bed.sql(r#"UPDATE revisions SET template = '{"metadata": {"labels": {"app": "web"}}}'"#).await;
    let filled = bed.fill(&pool, &["a", "b"]).await;
    let metadata = Metadata { labels: [("job".into(), "7".into())].into(), ..Metadata::default() };
    let held = bed.acquire(Request { metadata, ..request("me") }, None).await.unwrap().remove(0);
    let used = bed.acquire(request("me"), None).await.unwrap().remove(0);
    let ended = Fact::LeaseEnded { lease: used.id, state: LeaseState::Released, discard: false };
    store.apply(&[about(&used.pod, ended)]).await.unwrap();
    let starting = plan(&store, &pool).await.requested;
    bed.add_gone_pods(&pool, "gone", 1, "1 hour").await;

    let sorted = |names: Vec<&String>| {
        Vec::from_iter(std::collections::BTreeSet::from_iter(names).into_iter().cloned())
    };
    let free = sorted(filled.iter().filter(|name| ![&held.pod, &used.pod].contains(name)).collect());
    let every = sorted(filled.iter().chain(&starting).collect());
    let status = |status| PodFilter { status: Some(status), ..PodFilter::default() };
    let labels = |text: &str| PodFilter { labels: Selector::parse(text).unwrap(), ..PodFilter::default() };
    let named = |name| PodFilter { name: Some(name), ..PodFilter::default() };
    for (filter, expected) in [
        (status(PodStatus::Starting), starting.clone()),
        (status(PodStatus::Ready), free.clone()),
        (status(PodStatus::Leased), vec![held.pod.clone()]),
        (status(PodStatus::Terminating), vec![used.pod.clone()]),
        (PodFilter { node: Some("b"), ..PodFilter::default() }, sorted(vec![&filled[1], &filled[3]])),
        (named(&free[0]), vec![free[0].clone()]),
        (named("gone1"), vec![]),
        (
            labels(
                "app=web,warmpod.dev/pool=p,warmpod.dev/revision=first,!warmpod.dev/agent,!warmpod.dev/pod",
            ),
            every.clone(),
        ),
        (labels(&format!("job=7,warmpod.dev/lease={}", held.id)), vec![held.pod.clone()]),
        (PodFilter { status: Some(PodStatus::Leased), ..labels("!job") }, vec![]),
    ] {
        for listing in [EVERY_POOL, of("p", EVERY_POOL), EVERYWHERE, of("p", EVERYWHERE)] {
            assert_eq!(pods(&store, listing, &filter).await, expected, "{listing:?} {filter:?}");
        }
        for listing in
            [of("q", EVERY_POOL), of("q", EVERYWHERE), Listing { namespace: Some("other"), ..EVERY_POOL }]
        {
            assert_eq!(pods(&store, listing, &filter).await, [""; 0], "{listing:?} {filter:?}");
        }
    }
    assert_eq!(pods(&store, ALL_EVERYWHERE, &named("gone1")).await, ["gone1"]);

    // A description counts each pod by the status that a list gives it.
    let mut expected = std::collections::BTreeMap::<String, std::collections::BTreeMap<_, u32>>::new();
    let page = store
        .list_pods(&Listing { size: 10, ..EVERY_POOL }, &PodFilter::default(), &Position::default())
        .await;
    for pod in page.unwrap().items {
        *expected
            .entry(pod.node().unwrap_or_default().into())
            .or_default()
            .entry(pod.status(Time(0)))
            .or_default() += 1;
    }
    assert_eq!((expected.len(), store.pool_details(&pool.uid).await.unwrap().nodes), (3, expected));
}

#[tokio::test]
async fn a_description_has_the_queue_in_the_order_of_its_turns() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec(0, 9)).await;
    for call in [
        Request { priority: Priority::Low, ..request("low") },
        batch("ann", 3, 2),
        request("ann"),
        request("bob"),
    ] {
        bed.join(&call).await;
    }
    let details = bed.store().pool_details(&pool.uid).await.unwrap();
    let order = details.queue.in_order(&spec(0, 9));
    assert_eq!(
        Vec::from_iter(order.iter().map(|(holder, waiter)| (*holder, waiter.size.count))),
        [("ann", 3), ("bob", 1), ("ann", 1), ("low", 1)]
    );
    assert!(order.iter().all(|(_, waiter)| details.waiting_since[&waiter.ticket] > Time(0)));
}

#[tokio::test]
async fn leases_come_by_namespace_and_are_found_by_the_start_of_their_id() {
    let bed = Bed::new().await;
    for (namespace, pool, leases) in [
        ("a", "q", Leases { id: "ab", count: 2, ..LIVE }),
        ("ns", "p", Leases { id: "aa", count: 3, holder: "ann", ..ENDED }),
        ("ns", "p", Leases { id: "b", ..LIVE }),
        ("ns", "q", Leases { id: "ac", ..LIVE }),
        ("z", "p", Leases { id: "a", holder: "ann", ..LIVE }),
    ] {
        bed.store().put_pool(&labelled(namespace, pool, 1, "x")).await.unwrap();
        bed.add_leases(Leases { pool, ..leases }).await;
        bed.sql(&format!("UPDATE leases SET namespace = '{namespace}' WHERE id LIKE '{}-%'", leases.id))
            .await;
    }
    let filter = |holder, id_prefix| LeaseFilter { holder, id_prefix, ..LeaseFilter::default() };
    let (ann, a) = (Some("ann"), Some("a"));
    for (listing, filter, expected) in [
        (EVERYWHERE, filter(None, None), "ab1 ab2 b1 ac1 a1"),
        (ALL_EVERYWHERE, filter(None, None), "ab1 ab2 aa1 aa2 aa3 b1 ac1 a1"),
        (of("p", ALL_EVERYWHERE), filter(None, None), "aa1 aa2 aa3 b1 a1"),
        (ALL_EVERYWHERE, filter(ann, None), "aa1 aa2 aa3 a1"),
        (ALL_EVERYWHERE, filter(None, a), "ab1 ab2 aa1 aa2 aa3 ac1 a1"),
        (of("q", ALL_EVERYWHERE), filter(None, a), "ab1 ab2 ac1"),
        (EVERYWHERE, filter(ann, a), "a1"),
        (ALL, filter(None, a), "aa1 aa2 aa3 ac1"),
        (of("p", ALL), filter(None, a), "aa1 aa2 aa3"),
        (EVERY_POOL, filter(None, a), "ac1"),
        (ALL, filter(ann, a), "aa1 aa2 aa3"),
        (ALL, filter(ann, Some("b")), ""),
        (ALL, filter(None, Some("%")), ""),
    ] {
        let ids = expected.split_whitespace().map(|it| it.split_at(it.len() - 1));
        let expected = Vec::from_iter(ids.map(|(prefix, n)| id(prefix, n.parse().unwrap())));
        assert_eq!(pages(&bed.store(), listing, &filter).await.concat(), expected, "{listing:?} {filter:?}");
    }
}

#[tokio::test]
async fn a_page_of_all_namespaces_or_for_an_id_costs_the_same_whatever_else_is_stored() {
    for bed in [Bed::new().await, Bed::analysed_when_idle().await] {
        let pool = bed.apply("p", spec(200, 200)).await;
        bed.apply("small", spec(0, 1)).await;
        bed.fill(&pool, &["a"]).await;
        bed.add_gone_pods(&pool, "gone", 10_000, "1 hour").await;
        bed.add_leases(Leases { count: 10_000, ..ENDED }).await;
        bed.add_leases(Leases { count: 5000, ..LIVE }).await;
        bed.outlast_open_transactions().await;
        let (start, one) = (Position::default(), id("ended", 7000));
        let middle = Position { namespace: NAMESPACE.into(), pool: "p".into(), name: one.clone() };
        for statistics in ["SELECT", "ANALYZE"] {
            bed.sql(statistics).await;
            for (listing, id_prefix, after, count) in [
                (EVERYWHERE, None, &start, 2),
                (ALL_EVERYWHERE, None, &middle, 2),
                (ALL, Some(&*one), &start, 1),
                (ALL_EVERYWHERE, Some("e"), &middle, 2),
                (of("small", ALL), Some("e"), &start, 0),
            ] {
                println!("{statistics} {listing:?} {id_prefix:?} {after:?}");
                let filter = LeaseFilter { id_prefix, ..LeaseFilter::default() };
                let list = async |store: &Store| {
                    store.list_leases(&listing, &filter, after).await.unwrap().items.len()
                };
                assert_flat(&bed, "leases", count, list).await;
            }
            for (listing, name, count) in
                [(EVERYWHERE, None, 2), (ALL_EVERYWHERE, None, 2), (ALL_EVERYWHERE, Some("gone9"), 1)]
            {
                println!("{statistics} {listing:?} {name:?}");
                let filter = PodFilter { name, ..PodFilter::default() };
                let list = async |store: &Store| {
                    store.list_pods(&listing, &filter, &start).await.unwrap().items.len()
                };
                assert_flat(&bed, "pods", count, list).await;
            }
        }
    }
}

#[tokio::test]
async fn a_filter_of_pods_examines_a_window_for_each_page() {
    let bed = Bed::new().await;
    bed.add_gone_pods(&bed.apply("p", spec(0, 1)).await, "gone", 15_000, "1 hour").await;
    bed.sql("UPDATE pods SET node = 'b' WHERE name IN ('gone1', 'gone9999')").await;
    let filter = PodFilter { node: Some("b"), ..PodFilter::default() };
    let first = async |store: &Store| store.list_pods(&ALL, &filter, &Position::default()).await.unwrap();
    let (page, read) = bed.rows_read("pods", first).await;
    assert!(page.items.len() == 1 && page.next.is_some() && read < 10_100, "{read}");
    assert_eq!(pods(&bed.store(), ALL, &filter).await, ["gone1", "gone9999"]);
}

#[tokio::test]
async fn events_come_newest_first_and_from_all_namespaces_at_the_same_cost() {
    let bed = Bed::new().await;
    for (namespace, published) in [("ns", true), ("few", true), ("ns", false), ("few", false)] {
        bed.store().put_pool(&labelled(namespace, "p", 1, "x")).await.unwrap();
        bed.add_events(namespace, "p", 1, "1 hour", published).await;
    }
    bed.add_events("ns", "z", 30_000, "1 minute", true).await;
    let (latest, few) = (EventsFrom::Before(i64::MAX), Listing { namespace: Some("few"), ..ALL });
    for statistics in ["SELECT", "ANALYZE"] {
        bed.sql(statistics).await;
        for (listing, pod, from, expected, more) in [
            (ALL, None, latest, vec![30_004, 30_003], true),
            (ALL, None, EventsFrom::Before(6), vec![5, 3], true),
            (few, None, latest, vec![4, 2], false),
            (of("p", ALL), None, latest, vec![3, 1], false),
            (ALL, Some("p-1"), latest, vec![3, 1], false),
            (ALL, Some("z-7"), EventsFrom::Before(211), vec![111, 11], false),
            (ALL_EVERYWHERE, None, EventsFrom::After(1), vec![2, 3], true),
            (ALL_EVERYWHERE, None, latest, vec![30_004, 30_003], true),
            (of("p", ALL_EVERYWHERE), None, latest, vec![4, 3], true),
            (of("p", ALL_EVERYWHERE), None, EventsFrom::After(0), vec![1, 2], true),
            (of("p", ALL_EVERYWHERE), None, EventsFrom::After(2), vec![3, 4], false),
        ] {
            println!("{statistics} {listing:?} {pod:?} {from:?}");
            assert_flat(&bed, "events", expected.len(), async |store| {
                let page = store.list_events(&listing, pod, from).await.unwrap();
                assert_eq!(Vec::from_iter(page.items.iter().map(|event| event.id)), expected);
                assert_eq!(page.next, expected.last().copied().filter(|_| more));
                page.items.len()
            })
            .await;
        }
    }
}
