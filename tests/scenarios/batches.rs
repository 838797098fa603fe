//! Many leases in one call.

use crate::prelude::*;

fn ids(leases: &[Lease]) -> Vec<String> {
    leases.iter().map(|lease| lease.id.clone()).collect()
}

async fn post(stack: &Stack, path: &str, body: Value) -> (u16, Value) {
    let reply = stack.http(Method::POST, path).body(body.to_string()).send().await.unwrap();
    (reply.status().as_u16(), reply.json().await.unwrap())
}

#[test]
fn a_batch_gets_its_min_or_nothing_and_its_key_returns_what_is_left_of_it() {
    Scenario::REPLICATED.run(async |stack| {
        stack.fill("p", json!({"warm": 3, "max": 5, "lease": {"metadataPrefixes": ["example.com"]}})).await;
        let acquire = async |count, min, options| stack.client.acquire_many("p", count, min, options).await;
        assert_says(&acquire(4, None, at_once()).await.unwrap_err().message, "fewer than 4 free pods");
        let never =
            tokio::time::timeout(PATIENCE, acquire(6, None, Acquire::default().wait(seconds(3600)))).await;
        assert_eq!(never.unwrap().unwrap_err().reason, Reason::PoolAtMax);
        assert_eq!(stack.client.leases(None, true).await.unwrap(), []);

        // It waits for a fourth pod. Both replicas are asked, and one batch is made.
        let options = || patiently().key("job").label("example.com/job", "7").wait_for_metadata();
        let other = stack.client_of(1, &stack.token);
        let (one, twin) =
            tokio::join!(acquire(4, None, options()), other.acquire_many("p", 4, None, options()));
        let (leases, twin) = (one.unwrap(), twin.unwrap());
        assert_eq!((leases.len(), ids(&leases), leases[0].created), (4, ids(&twin), !twin[0].created));
        for lease in &leases {
            let pod = stack.kubernetes.get(&format!("pods/{}", pod_of(lease))).await.unwrap();
            assert_eq!((&*lease.key, &pod["metadata"]["labels"]["example.com/job"]), ("job", &json!("7")));
            assert_answers(lease).await;
        }
        assert_eq!(acquire(3, Some(1), patiently()).await.unwrap().len(), 1, "it takes what there is");

        stack.client.release(&leases[0].id).await.unwrap();
        assert_eq!(ids(&acquire(4, None, at_once().key("job")).await.unwrap()), ids(&leases[1..]));
    });
}

#[test]
fn two_batches_that_do_not_fit_together_are_both_served_and_each_lease_is_watched() {
    Scenario::REPLICATED.run(async |stack| {
        stack.fill("p", json!({"warm": 2, "max": 2, "sharing": {"slots": 300}})).await;
        let job = async |replica| {
            let (client, other) =
                (stack.client_of(replica, &stack.token), stack.client_of(replica + 1, &stack.token));
            let leases = client.acquire_many("p", 400, None, patiently()).await.unwrap();
            let mut watches = Vec::new();
            for lease in &leases[..20] {
                watches
                    .extend([client.watch(&lease.id).await.unwrap(), other.watch(&lease.id).await.unwrap()]);
            }
            let released = client.release_many(&ids(&leases)).await.unwrap();
            assert!(
                released.len() == 400
                    && released.iter().flatten().all(|lease| lease.state() == State::Released)
            );
            for watch in watches {
                let seen = tokio::time::timeout(PATIENCE, watch.collect::<Vec<_>>()).await.unwrap();
                assert_eq!(seen.last().unwrap().as_ref().unwrap().state(), State::Released);
            }
        };
        join_all([0, 1].map(job)).await;
    });
}

#[test]
fn the_client_splits_more_ids_than_one_call_takes_and_keeps_their_order() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"warm": 1, "max": 1, "sharing": {"slots": 2}})).await;
        let leases = stack.client.acquire_many("p", 2, None, patiently()).await.unwrap();
        let mut ids = Vec::from_iter((0..1001).map(|nth| format!("unknown-{nth}")));
        (ids[999], ids[1000]) = (leases[0].id.clone(), leases[1].id.clone());
        let renewed = stack.client.renew_many(&ids, None).await.unwrap();
        let discarded = stack.client.discard_many(&ids).await.unwrap();
        for (results, state) in [(renewed, State::Active), (discarded, State::Released)] {
            let found = results.into_iter().map(|result| result.map_err(|error| error.reason));
            let found = Vec::from_iter(found.map(|result| result.map(|lease| (lease.state(), lease.id))));
            assert_eq!(found[..999], vec![Err(Reason::LeaseNotFound); 999]);
            assert_eq!(found[999..], [999, 1000].map(|nth| Ok((state, ids[nth].clone()))));
        }
        assert_eq!(stack.event(pod_of(&leases[0]), "Retired").await.reason, "Discarded");
    });
}

#[test]
fn each_renewal_of_a_batch_reaches_the_watches_on_both_replicas_once() {
    Scenario::REPLICATED.run(async |stack| {
        stack.fill("p", json!({"warm": 1, "max": 1, "sharing": {"slots": 2}})).await;
        let clients = [0, 1].map(|replica| stack.client_of(replica, &stack.token));
        let ids = ids(&clients[0].acquire_many("p", 2, None, patiently()).await.unwrap());
        let mut watches = Vec::new();
        for client in &clients {
            watches.push(client.watch(&ids[1]).await.unwrap().skip(1));
        }
        for ttl in [300, 200, 400] {
            // Not by the client, which sends a slow renewal twice.
            post(stack, "/leases/renew", json!({"ids": ids, "ttl": format!("{ttl}s")})).await;
            let renewed = clients[0].get(&ids[1]).await.unwrap();
            assert_eq!(renewed.ttl, Some(seconds(ttl).into()));
            for watch in &mut watches {
                let seen = tokio::time::timeout(PATIENCE, watch.next()).await.unwrap();
                assert_eq!(seen.unwrap().unwrap(), renewed);
            }
        }
    });
}

#[test]
fn a_repeat_that_waits_for_labels_keeps_its_batch_when_one_lease_ends() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"warm": 2, "max": 2})).await;
        stack.service("provisioner").stop().await;
        let acquire = async |options: Acquire| {
            stack.client.acquire_many("p", 2, None, options.key("job")).await.unwrap()
        };
        let leases = acquire(at_once().ttl(seconds(20))).await;
        let (repeated, ()) = tokio::join!(acquire(patiently().wait_for_metadata()), async {
            eventually("the repeat renews the leases while it waits", async || {
                stack.lease(&leases[0]).await.expires_at != leases[0].expires_at
            })
            .await;
            stack.client.release(&leases[0].id).await.unwrap();
            stack.service("provisioner").start().await;
        });
        assert_eq!(
            (ids(&repeated), stack.lease(&leases[1]).await.state()),
            (ids(&leases[1..]), State::Active)
        );
    });
}

#[test]
fn a_batch_replaces_a_pod_whose_hook_fails_and_shows_no_lease_before_all_are_ready() {
    Scenario::PLAIN.run(async |stack| {
        // With no pod to spare, the batch must take the one that refuses.
        let pods = stack.fill("p", json!({"warm": 3, "max": 4, "onLease": {"timeoutSeconds": 30}})).await;
        let refusing = Lease { address: format!("{}:8080", pods[0].ip), ..Lease::default() };
        ask(&refusing, Method::PUT, "/files/refuse", "").await.unwrap();
        let leases = stack.client.acquire_many("p", 3, None, patiently().payload("secret")).await.unwrap();
        assert_eq!(stack.event(&pods[0].name, "Retired").await.reason, "HookFailed");
        assert_eq!(leases.len(), 3);
        for lease in &leases {
            assert_eq!(
                ask(lease, Method::GET, "/lease", "").await.unwrap().1,
                format!("{}\nsecret", lease.id)
            );
            assert_eq!(
                stack.lease(lease).await.created_at,
                leases[0].created_at,
                "they became active at one instant"
            );
        }
    });
}

#[test]
fn renewing_and_releasing_many_gives_each_its_own_result_over_http() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"warm": 3, "max": 3})).await;
        let (status, reply) =
            post(stack, "/pools/p/leases/batch", json!({"count": 2, "priority": " low"})).await;
        assert_eq!(status, 200, "{reply}");
        let [first, second] = [0, 1].map(|nth| reply["leases"][nth]["id"].as_str().unwrap().to_owned());
        let outcomes = |reply: Value| {
            let word = |result: &Value| {
                result["lease"]["state"].as_str().or(result["error"]["reason"].as_str()).unwrap().to_owned()
            };
            Vec::from_iter(reply["results"].as_array().unwrap().iter().map(word))
        };
        let (_, reply) = post(stack, "/leases/release", json!({"ids": [first, "none", first]})).await;
        assert_eq!(outcomes(reply), ["RELEASED", "LEASE_NOT_FOUND", "RELEASED"]);
        let typed = format!(" {}", second.to_uppercase());
        let (_, reply) =
            post(stack, "/leases/renew", json!({"ids": [first, typed, "\0"], "ttl": "7m"})).await;
        assert_eq!(
            (&reply["results"][1]["id"], &reply["results"][1]["lease"]["ttl"]),
            (&json!(typed), &json!("420s"))
        );
        assert_eq!(outcomes(reply), ["LEASE_ENDED", "ACTIVE", "LEASE_NOT_FOUND"]);

        let stranger = stack.client_of(0, &stack.new_caller("stranger").await);
        let own = stranger.acquire("p", patiently()).await.unwrap();
        let both = [second.clone(), own.id];
        for results in [stranger.renew_many(&both, None).await, stranger.release_many(&both).await] {
            let results = results.unwrap();
            assert_eq!(
                (results[0].as_ref().unwrap_err().reason, results[1].is_ok()),
                (Reason::Forbidden, true)
            );
        }
        assert_eq!(stack.client.get(&second).await.unwrap().state(), State::Active);

        let annotations = json!({"note": "x".repeat(3000)});
        for (path, body, words) in [
            ("/pools/p/leases/batch", json!({}), "count must be from 1 to 1000"),
            ("/pools/p/leases/batch", json!({"count": 1001}), "count must be from 1 to 1000"),
            ("/pools/p/leases/batch", json!({"count": 2, "min": 3}), "min must be from 1 to count"),
            ("/pools/p/leases/batch", json!({"count": 2, "min": 0}), "min must be from 1 to count"),
            (
                "/pools/p/leases/batch",
                json!({"count": 1000, "annotations": annotations}),
                "of 1000 leases have",
            ),
            ("/pools/p/leases", json!({"count": 2}), "/leases/batch"),
            ("/pools/p/leases", json!({"priority": "urgent"}), "priority must be NORMAL or LOW"),
            ("/leases/renew", json!({"ids": vec!["a"; 1001]}), "the limit is 1000"),
            ("/leases/release", json!({}), "ids"),
        ] {
            let (status, reply) = post(stack, path, body).await;
            assert!([400, 413].contains(&status), "{path}: {reply}");
            assert_says(reply["error"]["message"].as_str().unwrap(), words);
        }
    });
}
