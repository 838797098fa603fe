//! What goes on while one part is down.

use sqlx::Executor;

use crate::prelude::*;

#[test]
fn grants_go_on_without_the_other_services_until_the_view_is_stale() {
    Scenario { cache_flags: &["--max-staleness", "30s"], ..Scenario::PLAIN }.run(async |stack| {
        stack.fill("p", json!({"warm": 3})).await;
        let others = SERVICES[1..].iter().map(|name| stack.service(name));
        others.clone().for_each(Process::kill);
        stack.nats.kill();
        let lease = stack.client.acquire("p", at_once().key("k")).await.unwrap();
        let released = stack.acquire("p").await;
        stack.client.release(&released.id).await.unwrap();

        let age = async || stack.service("cache").metric("warmpod_view_age_seconds").await;
        // The gauge is infinite until it has been updated with the first view.
        eventually("the view is stale", async || (30.1..f64::INFINITY).contains(&age().await)).await;
        assert_eq!(stack.refusal("p").await.reason, Reason::ViewStale);
        assert_eq!(stack.client.acquire("p", at_once().key("k")).await.unwrap().id, lease.id);
        stack.client.renew(&lease.id, None).await.unwrap();
        assert!(stack.kubernetes.keeps(pod_of(&released)).await);

        stack.nats.start().await;
        join_all(others.map(Process::start)).await;
        stack.event(pod_of(&released), "Gone").await;
        stack.free_pods("p", 3).await;
    });
}

#[test]
fn a_nats_server_that_lost_its_storage_only_delays_things() {
    Scenario::REPLICATED.run(async |stack| {
        stack.fill("p", json!({})).await;
        let lease = stack.acquire("p").await;
        stack.nats.kill();
        stack.kubernetes.delete(&format!("pods/{}", pod_of(&lease))).await;
        stack.kubernetes.create("warmpools", manifest("new", json!({}))).await;
        std::fs::remove_dir_all(stack.folder.join("nats")).unwrap();
        stack.nats.start().await;

        assert_eq!(stack.ended(&lease).await.state(), State::Lost);
        stack.status("new", "is warm", |status| status["ready"] == 1).await;
    });
}

#[test]
fn consumers_that_a_crash_of_nats_left_ahead_of_their_streams_start_anew() {
    const STREAMS: [&str; 2] = ["WARMPOD_FACTS", "WARMPOD_CHANGES"];
    const LONG_AGO: u64 = 1_000_000;
    Scenario::PLAIN.run(async |stack| {
        let consumers = [(STREAMS[0], "cache"), (STREAMS[1], "evictor"), (STREAMS[1], "provisioner")];
        let positions = async || {
            let (jetstream, mut all) = (stack.jetstream().await, Vec::new());
            for (stream, name) in consumers {
                let info = jetstream.get_stream(stream).await.ok()?.consumer_info(name).await.ok()?;
                all.push(info.delivered.stream_sequence);
            }
            Some(all)
        };
        // As if they had run for months.
        for name in STREAMS {
            stack.jetstream().await.get_stream(name).await.unwrap().purge().sequence(LONG_AGO).await.unwrap();
        }
        stack.fill("p", json!({})).await;
        eventually("all have caught up", async || {
            positions().await.unwrap().iter().all(|at| *at >= LONG_AGO)
        })
        .await;

        // A crash can lose the files that hold a stream's sequence.
        stack.nats.signal(Signal::SIGINT);
        eventually("NATS has stopped", async || stack.nats.read_log().contains("Server Exiting")).await;
        stack.nats.kill();
        for name in STREAMS {
            std::fs::remove_dir_all(stack.folder.join(format!("nats/jetstream/$G/streams/{name}/msgs")))
                .unwrap();
        }
        stack.nats.start().await;
        stack.fill("new", json!({})).await;
        eventually("all start anew", async || {
            positions().await.is_some_and(|all| all.iter().all(|at| *at < LONG_AGO))
        })
        .await;
        assert_says(&stack.service("cache").read_log(), "its stream has gone back");
    });
}

#[test]
fn without_postgres_calls_fail_and_afterwards_holders_get_a_whole_ttl() {
    Scenario { own_postgres: true, ..Scenario::PLAIN }.run(async |stack| {
        stack.fill("p", json!({"warm": 2, "max": 2})).await;
        let lease = async || stack.client.acquire("p", patiently().ttl(seconds(12))).await.unwrap();
        let (kept, abandoned, link) = (lease().await, lease().await, &stack.postgres().link);
        link.set_up(false);
        eventually("the link is cut", async || stack.client.pools().await.is_err()).await;
        throughout(seconds(13), async || {
            assert_eq!(
                stack.client.acquire("p", patiently()).await.unwrap_err().reason,
                Reason::StoreUnavailable
            );
            assert_eq!(
                stack.client.renew(&kept.id, None).await.unwrap_err().reason,
                Reason::StoreUnavailable
            );
        })
        .await;

        link.set_up(true);
        eventually("calls work again", async || stack.client.pools().await.is_ok()).await;
        throughout(seconds(2), async || assert_eq!(stack.lease(&abandoned).await.state(), State::Active))
            .await;
        stack.client.renew(&kept.id, Some(seconds(600))).await.unwrap();
        assert_eq!(stack.ended(&abandoned).await.state(), State::Expired);
        stack.acquire("p").await;
        assert_answers(&kept).await;
    });
}

#[test]
fn a_paused_or_killed_replica_of_each_service_holds_up_nothing() {
    Scenario::REPLICATED.run(async |stack| {
        stack.fill("p", json!({"warm": 0, "max": 2})).await;
        let second_replicas = || stack.services.iter().filter(|process| process.name.ends_with("-1"));
        let cycle = async || {
            for lease in join_all((0..2).map(|_| stack.acquire("p"))).await {
                stack.client.release(&lease.id).await.unwrap();
                stack.event(pod_of(&lease), "Gone").await;
            }
        };
        second_replicas().for_each(|process| process.signal(Signal::SIGSTOP));
        cycle().await;
        second_replicas().for_each(|process| process.signal(Signal::SIGCONT));
        cycle().await;
        second_replicas().for_each(Process::kill);
        cycle().await;
    });
}

#[test]
fn the_place_of_a_caller_whose_replica_died_lapses_and_one_that_stops_says_so() {
    Scenario::REPLICATED.run(async |stack| {
        stack.fill("p", json!({"max": 1})).await;
        let held = stack.acquire("p").await;
        let second = stack.service("cache-1");
        let refusal_when = async |end_replica: &dyn Fn()| {
            let client = stack.client_of(1, &stack.token);
            let end = async {
                stack.status("p", "has a waiter", |status| status["waiting"] == 1).await;
                end_replica();
            };
            tokio::join!(client.acquire("p", patiently()), end).0.unwrap_err().reason
        };
        assert_eq!(refusal_when(&|| second.signal(Signal::SIGTERM)).await, Reason::ShuttingDown);
        second.stop().await;
        stack.status("p", "has no waiter", |status| status["waiting"] == 0).await;

        second.start().await;
        assert_eq!(refusal_when(&|| second.kill()).await, Reason::Unreachable);
        stack.client.release(&held.id).await.unwrap();
        stack.acquire("p").await;
    });
}

#[test]
fn pods_that_postgres_has_forgotten_are_never_granted_and_left_to_their_holders() {
    Scenario::PLAIN.run(async |stack| {
        let before = stack.fill("p", json!({"warm": 2, "max": 2})).await;
        let lease = stack.acquire("p").await;
        labelled(stack, &lease).await;
        stack.services.iter().for_each(Process::kill);
        stack.database().await.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public").await.unwrap();
        stack
            .services
            .iter()
            .filter(|process| !process.name.starts_with("provisioner"))
            .for_each(Process::spawn);
        let adopted = async || stack.client.pods(None, false).await.is_ok_and(|pods| pods.len() == 2);
        eventually("they have rows again", adopted).await;
        stack.service("provisioner").start().await;

        assert!(stack.pods("p").await.iter().all(|pod| pod.reason == "Orphaned"));
        // No place is needed for a warm pod, or the old free one would be given up after 30 s.
        stack.edit("p", json!({"warm": 0, "max": 3})).await;
        let fresh = stack.acquire("p").await;
        assert!(before.iter().all(|pod| pod.name != pod_of(&fresh)));
        assert_eq!(stack.refusal("p").await.reason, Reason::PoolAtMax);
        assert_answers(&lease).await;
    });
}

#[test]
fn a_release_runs_on_the_schema_of_a_later_one() {
    Scenario::PLAIN.run(async |stack| {
        let pod = stack.fill("p", json!({"max": 1})).await.remove(0);
        let later = "INSERT INTO _sqlx_migrations VALUES (9999, 'later', now(), true, '', 0);
                     ALTER TABLE pods ADD later int NOT NULL DEFAULT 0; ALTER TABLE leases ADD later text;
                     ALTER TABLE usage ADD later int NOT NULL DEFAULT 0;
                     UPDATE pods SET doc = doc || '{\"later\": 1}'";
        let mut db = stack.database().await;
        db.execute(later).await.unwrap();
        assert!(
            stack
                .command(&["migrate"])
                .env("DATABASE_URL", stack.database_url())
                .output()
                .await
                .unwrap()
                .status
                .success()
        );
        join_all(stack.services.iter().map(async |process| {
            process.stop().await;
            process.start().await;
        }))
        .await;

        eventually("the cache answers", async || stack.client.pools().await.is_ok()).await;
        stack.client.release(&stack.acquire("p").await.id).await.unwrap();
        let kept =
            sqlx::query_scalar::<_, bool>("SELECT doc ? 'later' FROM pods WHERE name = $1").bind(&pod.name);
        assert!(kept.fetch_one(&mut db).await.unwrap());
        eventually("the call is counted", async || {
            let total = stack.client.usage("p", seconds(3600)).await.unwrap().total.unwrap();
            total.hits + total.misses > 0.0
        })
        .await;
    });
}
