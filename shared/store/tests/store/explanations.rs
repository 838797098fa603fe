//! What a pool's explanations read of its history.

use warmpod_model::{ConditionKind, Fact, Hook, Past, Pod, PoolSpec, PoolState, status};

use crate::bed::{Bed, about, seconds, spec};
use crate::calls::{filled, request};

async fn state(bed: &Bed) -> PoolState {
    bed.store().pool_state("uid-p").await.unwrap().unwrap()
}

/// Reserves a pod, whose hook then passes or fails.
async fn call_hook(bed: &Bed, passes: bool) {
    let lease = bed.acquire(request("caller"), None).await.unwrap().remove(0);
    if passes {
        assert!(bed.store().activate(&[(lease, seconds(60))], 1).await.unwrap().is_ok());
    } else {
        let failed = Fact::HookFailed { lease: lease.id, message: "status 404".into() };
        let vanished = Fact::Vanished { uid: format!("uid-{}", lease.pod) };
        bed.store().apply(&[about(&lease.pod, failed), about(&lease.pod, vanished)]).await.unwrap();
    }
}

fn hooked(pods: u32) -> PoolSpec {
    PoolSpec {
        hook: Some(Hook { port: 80, path: "/lease".into(), timeout: seconds(30) }),
        ..spec(pods, pods)
    }
}

#[tokio::test]
async fn a_hook_that_fails_shows_after_its_pods_are_gone_and_until_a_lease_is_granted() {
    let (bed, _) = filled(hooked(9)).await;
    let early = (false, "Healthy");
    for (passes, reason) in [(true, "Healthy"), early, early, early, (false, "HookFailed"), (true, "Healthy")]
    {
        call_hook(&bed, passes).await;
        let status = status::status(&state(&bed).await);
        assert_eq!(status.condition(ConditionKind::Degraded).unwrap().cause.reason, reason);
    }
}

#[tokio::test]
async fn the_hooks_record_is_read_from_a_few_leases_however_many_there_were() {
    let (bed, _) = filled(hooked(100)).await;
    for _ in 0..100 {
        call_hook(&bed, false).await;
    }
    bed.outlast_open_transactions().await;
    state(&bed).await;
    for statement in ["SELECT", "ANALYZE"] {
        bed.sql(statement).await;
        let (state, read) = bed.rows_read("leases", async |store| store.pool_state("uid-p").await).await;
        assert_eq!(state.unwrap().unwrap().past.hook_failures.len(), Past::HOOK_FAILURES);
        assert!(read <= 20, "{read} rows after {statement}");
    }
}

#[tokio::test]
async fn the_latest_starts_are_read_only_while_a_pod_could_be_late() {
    let (bed, _) = filled(spec(30, 30)).await;
    assert_eq!(state(&bed).await.past.started.len(), 0);
    let pool = bed.apply("p", spec(31, 31)).await;
    let old_pod = |pool: &_, spec: &_, _| Pod::requested(pool, spec, "late".into(), Default::default());
    bed.store().plan(&pool.uid, old_pod, String::new).await.unwrap();
    assert_eq!(state(&bed).await.past.started.len(), Past::STARTS);
}
