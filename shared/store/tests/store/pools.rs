//! Pools' rows: what the watchers report, and what the provisioner confirms.

use warmpod_model::*;
use warmpod_store::{Correction, Reported};

use crate::bed::*;
use crate::lists::{EVERY_POOL, of};

pub fn report(generation: i64, revision: &str) -> PoolReport {
    PoolReport {
        uid: "uid-p".into(),
        namespace: NAMESPACE.into(),
        name: "p".into(),
        version: 10,
        generation,
        spec: Ok((PoolSpec { revision: revision.into(), ..spec(1, 1) }, format!("\"{revision}\""))),
        deleting: false,
        gone: false,
        unprotected: false,
        metadata: None,
    }
}

async fn row(bed: &Bed) -> Pool {
    bed.store().pool("uid-p").await.unwrap().unwrap()
}

async fn correct(bed: &Bed, live: &PoolReport, refusal: Option<&Cause>) -> Correction {
    bed.store().correct_pool(&row(bed).await, live, refusal).await.unwrap()
}

#[tokio::test]
async fn a_late_report_undoes_neither_an_edit_nor_a_deletion() {
    let bed = Bed::new().await;
    let put = async |report| bed.store().put_pool(&report).await.unwrap();
    assert_eq!(put(report(2, "new")).await, Reported::News);
    assert_eq!(put(report(1, "old")).await, Reported::Known);
    assert_eq!(put(PoolReport { deleting: true, ..report(1, "old") }).await, Reported::News);
    assert_eq!(put(report(2, "new")).await, Reported::Known);
    let pool = row(&bed).await;
    assert_eq!((pool.generation, pool.deleting, &*pool.spec.unwrap().revision), (2, true, "new"));
}

#[tokio::test]
async fn an_invalid_edit_leaves_the_last_valid_spec_in_force() {
    let bed = Bed::new().await;
    bed.apply("p", spec(1, 1)).await;
    let invalid = PoolReport { spec: Err("no probe".into()), ..report(2, "") };
    bed.store().put_pool(&invalid).await.unwrap();
    assert_eq!(correct(&bed, &invalid, None).await, Correction::Made);
    assert_eq!(correct(&bed, &invalid, None).await, Correction::Needless);
    let pool = row(&bed).await;
    assert_eq!((pool.spec, pool.invalid), (Some(spec(1, 1)), Some("no probe".into())));
}

#[tokio::test]
async fn a_spec_that_an_older_release_called_invalid_comes_into_force_once_a_newer_reads_it() {
    let bed = Bed::new().await;
    let put = async |report| bed.store().put_pool(&report).await.unwrap();
    let unknown = PoolReport { spec: Err("no such probe".into()), ..report(2, "") };
    put(unknown.clone()).await;
    correct(&bed, &unknown, None).await;
    assert_eq!(put(report(1, "old")).await, Reported::Known);
    assert_eq!(put(report(2, "new")).await, Reported::News);
    assert_eq!(put(unknown).await, Reported::Known);
    let pool = row(&bed).await;
    assert_eq!((&*pool.spec.unwrap().revision, pool.invalid), ("new", None));
    assert_eq!(bed.number("SELECT confirmed_generation FROM pools").await, 0);
}

#[tokio::test]
async fn a_census_ends_only_the_pools_that_it_could_have_seen() {
    let bed = Bed::new().await;
    let store = bed.store();
    store.put_pool(&report(1, "a")).await.unwrap();
    assert!(store.keep_pools("", 9, &[]).await.unwrap().is_empty());
    assert!(store.keep_pools("other", 10, &[]).await.unwrap().is_empty());
    assert!(store.keep_pools("", 10, &["uid-p".into()]).await.unwrap().is_empty());
    assert_eq!(store.keep_pools(NAMESPACE, 10, &[]).await.unwrap(), ["uid-p"]);
    assert!(
        store
            .list_pools(&EVERY_POOL, &Default::default(), &Default::default())
            .await
            .unwrap()
            .items
            .is_empty()
    );
    assert!(store.knows_pool(&of("p", EVERY_POOL)).await.unwrap());
}

#[tokio::test]
async fn only_a_template_that_the_provisioner_has_read_can_start_a_pod() {
    let bed = Bed::new().await;
    let store = bed.store();
    store.put_pool(&report(7, "forged")).await.unwrap();
    assert_eq!(store.template("uid-p", "forged").await.unwrap(), None);
    assert_eq!(correct(&bed, &report(1, "real"), None).await, Correction::Made);
    let pool = row(&bed).await;
    assert_eq!((pool.generation, &*pool.spec.unwrap().revision), (1, "real"));
    assert_eq!(store.template("uid-p", "real").await.unwrap().unwrap(), "\"real\"");
}

#[tokio::test]
async fn a_correction_yields_to_a_report_that_came_meanwhile() {
    let bed = Bed::new().await;
    let read = bed.apply("p", spec(1, 1)).await;
    bed.store().put_pool(&report(2, "new")).await.unwrap();
    assert_eq!(
        bed.store().correct_pool(&read, &report(1, "first"), None).await.unwrap(),
        Correction::Overtaken
    );
    assert_eq!(row(&bed).await.generation, 2);
}

#[tokio::test]
async fn confirming_a_pool_again_writes_nothing_unless_something_differs() {
    let bed = Bed::new().await;
    let live = report(1, "a");
    bed.store().put_pool(&live).await.unwrap();
    assert_eq!(correct(&bed, &live, None).await, Correction::Made);
    let writers = "SELECT sum(xmin::text::bigint + xmax::text::bigint)::bigint
                   FROM (SELECT xmin, xmax FROM pools UNION ALL SELECT xmin, xmax FROM revisions) AS rows";
    let before = bed.number(writers).await;
    assert_eq!(correct(&bed, &live, None).await, Correction::Needless);
    assert_eq!(bed.number(writers).await, before);

    assert_eq!(correct(&bed, &live, Some(&Cause::new("Invalid", "a typo"))).await, Correction::Made);
    assert_eq!(correct(&bed, &live, None).await, Correction::Made);
    bed.sql("UPDATE pools SET template = 'forged'").await;
    assert_eq!(correct(&bed, &live, None).await, Correction::Made);
}
