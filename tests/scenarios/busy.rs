//! No lease ends because warmpod was slow or busy.

use sqlx::Executor;

use crate::prelude::*;

/// Renews as a client does that gives up on a slow call.
async fn keep_renewing(stack: &Stack, leases: &[Lease], span: std::time::Duration) {
    let renew = async |lease: &Lease| {
        throughout(span, async || {
            drop(tokio::time::timeout(seconds(2), stack.client.renew(&lease.id, None)).await)
        })
        .await;
    };
    join_all(leases.iter().map(renew)).await;
}

async fn short_leases(stack: &Stack, count: usize) -> Vec<Lease> {
    stack.fill("p", json!({"max": 1, "sharing": {"slots": 16}})).await;
    join_all((0..count).map(async |_| stack.client.acquire("p", patiently().ttl(seconds(6))).await.unwrap()))
        .await
}

async fn assert_active(stack: &Stack, leases: &[Lease]) {
    for lease in leases {
        assert_eq!(stack.lease(lease).await.state(), State::Active);
    }
}

#[test]
fn time_in_which_the_leases_were_locked_is_not_counted_against_them() {
    Scenario::REPLICATED.run(async |stack| {
        let (leases, mut db) = (short_leases(stack, 15).await, stack.database().await);
        // As CREATE INDEX does.
        db.execute("BEGIN; LOCK leases IN SHARE MODE").await.unwrap();
        // An abandoned renewal must not wait on in Postgres, or they would use up its connections.
        let waiting = "SELECT extract(epoch FROM now() - query_start)::float8 FROM pg_stat_activity
                       WHERE datname = current_database() AND state = 'active' AND query LIKE 'UPDATE leases l SET ttl_ms%'";
        let (mut waits, mut observer) = (Vec::<f64>::new(), stack.database().await);
        let observe = throughout(seconds(12), async || {
            waits.extend(sqlx::query_scalar::<_, f64>(waiting).fetch_all(&mut observer).await.unwrap());
        });
        tokio::join!(keep_renewing(stack, &leases, seconds(12)), observe);
        assert!(!waits.is_empty() && waits.iter().all(|wait| *wait < 6.0), "{waits:?}");
        db.execute("COMMIT").await.unwrap();
        keep_renewing(stack, &leases[1..], seconds(4)).await;
        assert_active(stack, &leases[1..]).await;
        assert_eq!(stack.ended(&leases[0]).await.state(), State::Expired);
    });
}

#[test]
fn renewals_wait_behind_no_list() {
    Scenario::PLAIN.run(async |stack| {
        let (leases, mut db) = (short_leases(stack, 1).await, stack.database().await);
        // Every list of the history is as slow as can be.
        db.execute("BEGIN; LOCK events").await.unwrap();
        let lists = join_all((0..24).map(async |_| {
            loop {
                drop(stack.client.events(Some("p"), 0).await)
            }
        }));
        // It ends before the lists time out, which on a busy machine can pass for an outage.
        let renewals =
            throughout(seconds(5), async || drop(stack.client.renew(&leases[0].id, None).await.unwrap()));
        tokio::select! {
            _ = lists => {}
            () = renewals => {}
        }
        db.execute("COMMIT").await.unwrap();
    });
}

#[test]
fn a_token_that_cannot_be_checked_puts_off_only_its_own_leases_expiry() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"max": 1, "sharing": {"slots": 2}})).await;
        let (kept, abandoned) = (stack.acquire("p").await, stack.acquire("p").await);
        stack.kubernetes.delete(&format!("clusterrolebindings/{}-cache", stack.namespace())).await;
        let renew_with_a_new_token = async || {
            let rotated = stack.client_of(0, &stack.kubernetes.token("admin", &["warmpod"]).await);
            rotated.renew(&kept.id, None).await.is_err_and(|error| error.reason == Reason::AuthUnavailable)
        };
        eventually("tokens cannot be reviewed", renew_with_a_new_token).await;

        join_all(
            [&kept, &abandoned]
                .map(async |lease| stack.client.renew(&lease.id, Some(seconds(6))).await.unwrap()),
        )
        .await;
        eventually("the other expires", async || {
            assert!(renew_with_a_new_token().await);
            stack.lease(&abandoned).await.state() == State::Expired
        })
        .await;
        throughout(seconds(3), async || assert!(renew_with_a_new_token().await)).await;
        assert_eq!(stack.lease(&kept).await.state(), State::Active);
        assert_eq!(stack.ended(&kept).await.state(), State::Expired);
    });
}
