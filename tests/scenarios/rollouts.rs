use crate::prelude::*;

fn version(name: &str) -> Value {
    merge(template(json!({}), json!({})), json!({"metadata": {"labels": {"version": name}}}))
}

fn broken() -> Value {
    template(json!({"image": "local.test/missing:1"}), json!({}))
}

async fn version_of(stack: &Stack, pod: &str) -> Value {
    stack.kubernetes.get(&format!("pods/{pod}")).await.unwrap()["metadata"]["labels"]["version"].take()
}

#[test]
fn in_a_rolling_update_old_pods_serve_until_new_ones_are_ready() {
    Scenario::REPLICATED.run(async |stack| {
        stack.fill("p", json!({"warm": 3, "template": version("old")})).await;
        stack.edit("p", json!({"template": broken()})).await;
        stack.explained("p", "Degraded", &["ErrImagePull", "ImagePullBackOff"]).await;
        let message = stack.explained("p", "UpToDate", &["RevisionFailing"]).await;
        assert_says(&message, "local.test/missing:1");
        assert_says(&pool_event(stack, "RevisionFailing").await, "serves meanwhile");
        // More than were free at the edit.
        let leases = join_all((0..5).map(|_| stack.acquire("p"))).await;
        let held = leases[0].clone();
        for lease in &leases {
            assert_eq!(version_of(stack, pod_of(lease)).await, "old");
        }
        stack.free_pods("p", 3).await;
        assert_eq!(stack.events("p", "Retired").await, []);

        stack.edit("p", json!({"template": version("new")})).await;
        let under_load = stack.client.acquire("p", at_once()).await.unwrap();
        stack.status("p", "is up to date", |status| status["outdated"] == 0 && status["ready"] == 3).await;
        assert_eq!(version_of(stack, pod_of(&stack.acquire("p").await)).await, "new");
        join_all([&held, &under_load].map(assert_answers)).await;
    });
}

#[test]
fn a_full_pool_lends_one_place_to_a_broken_template_and_takes_it_back() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"warm": 3, "max": 3})).await;
        stack.edit("p", json!({"template": broken()})).await;
        stack.explained("p", "Degraded", &["ErrImagePull", "ImagePullBackOff"]).await;
        stack.status("p", "is whole again", |status| status["ready"] == 3 && status["starting"] == 0).await;
        assert_eq!(stack.events("p", "Retired").await.len(), 2);
        stack.explained("p", "UpToDate", &["RevisionFailing"]).await;

        stack.edit("p", json!({"template": version("new")})).await;
        stack.status("p", "is up to date", |status| status["outdated"] == 0 && status["ready"] == 3).await;
    });
}

#[test]
fn a_template_that_the_api_server_would_refuse_costs_no_pod() {
    Scenario::PLAIN.run(async |stack| {
        join_all([("rolling", "Rolling", 1), ("strict", "Strict", 1), ("empty", "Strict", 0)].map(
            async |(pool, kind, warm)| {
                stack.fill(pool, json!({"warm": warm, "max": 1, "update": {"type": kind}})).await;
                stack
                    .edit(
                        pool,
                        json!({"template": template(json!({"imagePullPolicy": "Sometimes"}), json!({}))}),
                    )
                    .await;
                assert_says(&stack.explained(pool, "Degraded", &["CreateRefused"]).await, "Sometimes");
                throughout(seconds(2), async || assert_eq!(stack.events(pool, "Retired").await, [])).await;
            },
        ))
        .await;
        stack.acquire("rolling").await;
    });
}

#[test]
fn old_free_pods_make_room_when_they_hold_all_that_the_cluster_has() {
    Scenario::PLAIN.run(async |stack| {
        // Each node has this port once, as it might a GPU.
        let ports = json!({"ports": [{"name": "http", "containerPort": 8080, "hostPort": 0}, {"containerPort": 9, "hostPort": 8093}]});
        let version = |name| merge(template(ports.clone(), json!({})), json!({"metadata": {"labels": {"version": name}}}));
        stack.fill("p", json!({"warm": 2, "template": version("old")})).await;
        stack.edit("p", json!({"template": version("new")})).await;
        stack.status("p", "is up to date", |status| status["outdated"] == 0 && status["ready"] == 2).await;
    });
}

#[test]
fn a_pool_that_only_the_bus_declares_starts_no_pod() {
    use warmpod_bus::{Message, Report};
    Scenario::PLAIN.run(async |stack| {
        stack.apply("p", json!({"warm": 0})).await;
        let mut pool = stack.kubernetes.get("warmpools/p").await.unwrap();
        (pool["spec"]["warm"], pool["spec"]["template"]) = (json!(2), version("forged"));
        pool["metadata"]["generation"] = json!(7);
        let edited = warmpod_crd::report(&serde_json::from_value(pool).unwrap());
        let made_up = warmpod_model::PoolReport { uid: "made-up".into(), name: "q".into(), ..edited.clone() };
        for report in [edited, made_up] {
            stack.publish("warmpod.facts.pool", Report::Pool(Box::new(report)).encode()).await;
        }
        let mut db = stack.database().await;
        let undone = "SELECT count(*) = 2 FROM pools WHERE generation = 1 OR gone_at IS NOT NULL";
        eventually("both are undone", async || sqlx::query_scalar(undone).fetch_one(&mut db).await.unwrap())
            .await;
        assert_eq!(stack.client.pods(None, true).await.unwrap(), []);
    });
}

#[test]
fn in_a_strict_update_no_old_pod_is_granted() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"warm": 3, "update": {"type": "Strict"}, "template": version("old")})).await;
        let held = stack.acquire("p").await;
        // Without the provisioner nothing retires the old pods, so it is the grant that must refuse them.
        stack.service("provisioner").kill();
        stack.kubernetes.patch("warmpools/p", json!({"spec": {"max": 11, "template": broken()}})).await;
        eventually("the cache has the edit", async || stack.client.pools().await.unwrap()[0].max == 11).await;
        stack.refusal("p").await;

        stack.service("provisioner").start().await;
        stack.free_pods("p", 0).await;
        stack.edit("p", json!({"template": version("new")})).await;
        assert_eq!(version_of(stack, pod_of(&stack.acquire("p").await)).await, "new");
        assert_answers(&held).await;
    });
}

#[test]
fn a_pod_that_is_granted_as_it_is_scaled_away_survives() {
    Scenario::REPLICATED.run(async |stack| {
        let pods = stack.fill("p", json!({"warm": 8, "max": 8})).await;
        let shrink = stack.edit("p", json!({"warm": 0, "max": 0}));
        let caller = async |index: usize| {
            tokio::time::sleep(std::time::Duration::from_millis(8 * index as u64)).await;
            stack.client_of(index, &stack.token).acquire("p", at_once()).await.ok()
        };
        let ((), outcomes) = tokio::join!(shrink, join_all((0..8).map(caller)));
        let leases: Vec<Lease> = outcomes.into_iter().flatten().collect();

        eventually("only the leased pods are left", async || {
            stack.kubernetes.list("pods").await.len() == leases.len()
        })
        .await;
        join_all(leases.iter().map(assert_answers)).await;
        assert_eq!(stack.events("p", "Retired").await.len() + leases.len(), pods.len());
    });
}

#[test]
fn a_scaled_down_pool_sheds_its_surplus_after_the_idle_timeout() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"warm": 3, "idleTimeout": "1 hour"})).await;
        cluster::run("kubectl", &["-n", stack.namespace(), "scale", "warmpool/p", "--replicas=1"]);
        stack.status("p", "has seen it", |status| status["observedGeneration"] == 2).await;
        let table = cluster::run("kubectl", &["-n", stack.namespace(), "get", "wp"]);
        let words: Vec<&str> = table.split_whitespace().collect();
        assert_eq!(
            words[..18].join(" "),
            "NAME WARM MAX READY STARTING SUSPECT LEASED WAITING STATUS AGE TARGET p 1 10 3 0 0 0"
        );
        assert_eq!(words.last(), Some(&"1"));

        stack.edit("p", json!({"idleTimeout": "1s"})).await;
        stack.free_pods("p", 1).await;
        assert_eq!(
            Vec::from_iter(stack.events("p", "Retired").await.into_iter().map(|event| event.reason)),
            ["Surplus"; 2]
        );
        assert_eq!(stack.events("p", "Requested").await.len(), 3);
    });
}

#[test]
fn free_pods_are_replaced_at_max_age_and_leased_ones_stay() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({})).await;
        let lease = stack.acquire("p").await;
        let free = stack.free_pods("p", 1).await.remove(0);
        stack.edit("p", json!({"maxAge": "10s"})).await;
        assert_eq!(stack.event(&free.name, "Retired").await.reason, "MaxAge");
        stack.acquire("p").await;
        assert_answers(&lease).await;
    });
}
