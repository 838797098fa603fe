//! Facts about pods, and the guard against mass eviction.

use warmpod_model::*;
use warmpod_store::PodFact;

use crate::bed::*;

/// Makes suspects of the pods, and returns the verdicts that condemn them while Kubernetes calls them Ready.
async fn silence(bed: &Bed, pool: &Pool, pods: &[String]) -> Vec<PodFact> {
    let cause = Cause::new("NotAnswering", "timeout");
    let silent = |pod: &String| {
        about(pod, Fact::Silent { incarnation: running(pool, pod, "a").incarnation(), cause: cause.clone() })
    };
    bed.store().apply(&Vec::from_iter(pods.iter().map(silent))).await.unwrap();
    // It stays fresh however slow the machine is.
    let at = Time(bed.number("SELECT unix_ms(now())").await) + seconds(3600);
    let finding = Finding::Condemned { cause, disputed: true };
    pods.iter().map(|pod| about(pod, Fact::Verdict { suspicion: 1, at, finding: finding.clone() })).collect()
}

#[tokio::test]
async fn a_pool_that_is_mostly_silent_loses_one_pod_in_a_grace_and_another_pool_is_not_held_to_that() {
    let bed = Bed::new().await;
    let mut verdicts = Vec::new();
    for (name, silent) in [("cut-off", 8), ("sound", 3)] {
        let pool = bed.apply(name, PoolSpec { suspect_grace: seconds(3600), ..spec(10, 10) }).await;
        let pods = bed.fill(&pool, &["a"]).await;
        verdicts.extend(silence(&bed, &pool, &pods[..silent]).await);
    }
    let retired = async || {
        Vec::from_iter(bed.store().apply(&verdicts).await.unwrap().into_iter().map(|step| step.pod.pool))
    };
    assert_eq!(retired().await, ["cut-off", "sound", "sound", "sound"]);
    assert!(retired().await.is_empty());
    bed.sql("UPDATE pools SET condemned_at = condemned_at - interval '1 hour'").await;
    assert_eq!(retired().await, ["cut-off"]);
}

#[tokio::test]
async fn the_guard_outlasts_the_verdicts_that_were_under_way_when_the_network_came_back() {
    let bed = Bed::new().await;
    // So long a probe keeps them under way however slow the machine is.
    let mut spec = PoolSpec { suspect_grace: seconds(3600), ..spec(10, 10) };
    spec.probe.timeout = seconds(600);
    let pool = bed.apply("p", spec).await;
    let pods = bed.fill(&pool, &["a"]).await;
    let verdicts = silence(&bed, &pool, &pods).await;
    let at = Time(bed.number("SELECT unix_ms(now())").await) + seconds(3600);
    let answers = Vec::from_iter(pods[4..].iter().map(|pod| {
        let finding = Finding::Healthy { incarnation: running(&pool, pod, "a").incarnation() };
        about(pod, Fact::Verdict { suspicion: 1, at, finding })
    }));
    assert_eq!(bed.store().apply(&answers).await.unwrap().len(), 6);

    let retired = async || bed.store().apply(&verdicts[..4]).await.unwrap().len();
    assert_eq!([retired().await, retired().await], [1, 0]);
    // Those that are still silent long after the others came back have a fault of their own.
    bed.sql(
        "UPDATE pods SET doc = doc || jsonb_build_object('recovered_at', unix_ms(now() - interval '11 minutes'))
         WHERE state = 'Ready'",
    )
    .await;
    assert_eq!(retired().await, 3);
}

#[tokio::test]
async fn a_flood_of_disputed_verdicts_costs_one_count_of_its_pool() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec(300, 300)).await;
    let pods = bed.fill(&pool, &["a"]).await;
    let verdicts = silence(&bed, &pool, &pods).await;
    bed.sql("VACUUM ANALYZE pods").await;
    let (applied, read) = bed.rows_read("pods", async |store| store.apply(&verdicts).await.unwrap()).await;
    assert_eq!(applied.len(), 1);
    assert!(read < 10 * 300, "{read}");
}

#[tokio::test]
async fn a_fact_that_is_no_news_changes_no_row() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec(1, 1)).await;
    let pod = bed.fill(&pool, &["a"]).await.remove(0);
    let before = bed.store().pods_in(&[PodState::Ready]).await.unwrap();
    assert!(bed.store().apply(&[about(&pod, observed(running(&pool, &pod, "a")))]).await.unwrap().is_empty());
    assert_eq!((before.len(), bed.store().pods_in(&[PodState::Ready]).await.unwrap()), (1, before));
}

#[tokio::test]
async fn an_unknown_pod_gets_a_row_only_if_one_of_the_pools_owns_it_and_is_never_granted() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec(0, 1)).await;
    let stranger = Observation { owner: Some("somebody".into()), ..running(&pool, "stranger", "a") };
    let facts =
        [about("orphan", observed(running(&pool, "orphan", "a"))), about("stranger", observed(stranger))];
    bed.store().apply(&facts).await.unwrap();
    assert!(bed.store().pod(&facts[1].pod).await.unwrap().is_none());
    let (orphan, now) = bed.store().pod(&facts[0].pod).await.unwrap().unwrap();
    assert!(orphan.is_set_aside(now) && orphan.used);
}
