//! What an owner reads: a pool's usage and details, and the lists of all namespaces.

use warmpod_client::{ANY_NAMESPACE, Client, LeaseFilter, PodFilter};

use crate::prelude::*;

#[test]
fn usage_counts_each_call_and_second_once_among_replicas_and_goes_with_its_pool() {
    Scenario::REPLICATED.run(async |stack| {
        let requests = json!({"resources": {"requests": {"cpu": "10m"}}});
        stack.fill("p", json!({"warm": 2, "max": 2, "template": template(requests, json!({}))})).await;
        let clients = [0, 1].map(|replica| stack.client_of(replica, &stack.token));
        let total = async || stack.client.usage("p", seconds(3600)).await.unwrap().total.unwrap();
        let metric = async |name: &str| {
            join_all(stack.replicas("cache").iter().map(|cache| cache.metric(name))).await.iter().sum::<f64>()
        };

        // Two hits, a miss that is refused, and a miss that waits for a new pod.
        let first = clients[0].acquire("p", patiently().key("k")).await.unwrap();
        clients[1].acquire("p", patiently()).await.unwrap();
        assert!(!clients[1].acquire("p", at_once().key("k")).await.unwrap().created);
        assert_eq!(clients[0].acquire("p", at_once()).await.unwrap_err().reason, Reason::PoolAtMax);
        let (last, detail) = tokio::join!(clients[1].acquire("p", patiently()), async {
            let waiting =
                async || stack.client.pool("p").await.ok().filter(|detail| !detail.queue.is_empty());
            let detail = until("the call waits", waiting).await;
            stack.client.release(&first.id).await.unwrap();
            detail
        });
        assert_eq!(detail.queue[0].holder, last.unwrap().holder);
        assert_eq!(detail.nodes.iter().map(|node| node.leased).sum::<u32>(), 2);
        assert!(detail.settings.iter().any(|it| (&*it.name, &*it.value) == ("requests", "cpu=10m")));

        let used = until("every call and start is counted", async || {
            Some(total().await).filter(|it| it.starts >= 3.0 && it.hits + it.misses >= 4.0)
        })
        .await;
        assert_eq!((used.hits, used.misses, used.hit_rate), (2.0, 2.0, Some(0.5)));
        assert!(used.wait_p95_seconds > used.wait_mean_seconds && used.free_pod_seconds > 0.0, "{used:?}");
        assert!((used.free_cpu_seconds / used.free_pod_seconds - 0.01).abs() < 1e-9, "{used:?}");
        assert_eq!(metric("warmpod_pool_wait_seconds_count").await, 3.0);
        eventually("the replicas' counters add up to the stored time", async || {
            let pool = format!(r#"pool_namespace="{}",pool="p""#, stack.namespace());
            let counted = metric(&format!(r#"warmpod_pool_pod_seconds_total{{{pool},state="leased""#)).await;
            counted > 0.0 && (counted - total().await.leased_pod_seconds).abs() < 1e-6
        })
        .await;

        stack.replicas("cache").iter().for_each(|cache| cache.kill());
        join_all(stack.replicas("cache").iter().map(|cache| cache.start())).await;
        let listed =
            until("a cache is back", async || stack.client.pools().await.ok()).await.remove(0).usage.unwrap();
        assert_eq!((listed.hits, listed.misses, listed.starts), (2.0, 2.0, 3.0));
        assert_eq!(stack.client.pools_without_usage().await.unwrap()[0].usage, None);

        let has_metrics =
            async |cache: &&Process| cache.admin("metrics").await.unwrap().contains(r#"pool="p""#);
        eventually("the pool has metrics", async || has_metrics(&stack.service("cache")).await).await;
        let held =
            Vec::from_iter(stack.client.leases(None, false).await.unwrap().into_iter().map(|lease| lease.id));
        stack.kubernetes.delete("warmpools/p").await;
        stack.client.release_many(&held).await.unwrap();
        eventually("its metrics go", async || {
            !join_all(stack.replicas("cache").iter().map(has_metrics)).await.contains(&true)
        })
        .await;
        stack.fill("p", json!({"warm": 0})).await;
        let anew = total().await;
        assert_eq!((anew.hits, anew.hit_rate, anew.leased_pod_seconds), (0.0, None, 0.0));
    });
}

#[test]
fn all_namespaces_take_the_right_to_list_in_the_whole_cluster() {
    Scenario::PLAIN.run(async |stack| {
        stack.apply("p", merge(agent_pool(cluster::BUSYBOX, json!({})), json!({"max": 1}))).await;
        let lease = stack.lease_of("p").await;
        // The stack watches one namespace, so another's rows are copies. They come after this one's.
        let copy = "INSERT INTO pods SELECT (jsonb_populate_record(p, '{\"namespace\": \"zz\", \"pool_uid\": \"zz\"}')).* FROM pods p;
                    INSERT INTO leases SELECT (jsonb_populate_record(l, '{\"namespace\": \"zz\", \"pool_uid\": \"zz\", \"id\": \"zz\"}')).* FROM leases l";
        let mut db = stack.database().await;
        let everywhere = |token: &str| stack.client_of(0, token).in_namespace(ANY_NAMESPACE);
        let refusals = async |client: &Client| {
            let (pools, pods) = (client.pools().await.err(), client.pods(Some("p"), true).await.err());
            let (leases, events) = (client.leases(None, true).await.err(), client.events(None, 0).await.err());
            [pools, pods, leases, events].map(|error| error.map(|error| error.reason))
        };
        let of_one_pool = stack.kubernetes.cluster_caller("of-one-pool", &["create", "list"], &["p"], &[]).await;
        let acquirer = stack.kubernetes.cluster_caller("acquirer", &["create"], &[], &[]).await;
        for token in [&stack.token, &of_one_pool, &acquirer] {
            assert_eq!(refusals(&everywhere(token)).await, [Some(Reason::Forbidden); 4]);
        }
        let of_another = stack.kubernetes.cluster_caller("of-another-pool", &["list"], &["q"], &[]).await;
        let named = async |token: &str, name: &str| {
            let pods = stack.client_of(0, token).find_pods(PodFilter::default().name(name)).await;
            pods.map(|pods| pods.len()).map_err(|error| error.reason)
        };
        let pod = &lease.pod.as_ref().unwrap().name;
        assert_eq!(named(&of_one_pool, pod).await, Ok(1));
        for (token, name) in [(&of_another, &**pod), (&of_one_pool, "unknown"), (&of_one_pool, "")] {
            assert_eq!(named(token, name).await, Err(Reason::Forbidden), "{name:?}");
        }
        let acquirer = stack.client_of(0, &acquirer);
        assert_eq!(acquirer.pool("p").await.unwrap_err().reason, Reason::Forbidden);
        assert_eq!(acquirer.usage("p", seconds(60)).await.unwrap_err().reason, Reason::Forbidden);
        assert!(acquirer.status().await.unwrap().user.ends_with(":acquirer"));

        let viewer = everywhere(&stack.kubernetes.cluster_caller("viewer", &["list"], &[], &["connect"]).await);
        stack.kubernetes.patch("warmpools/p", json!({"metadata": {"labels": {"team": "a"}}})).await;
        eventually("the pool has its label", async || viewer.find_pools("team=a").await.unwrap().len() == 1).await;
        assert_eq!(viewer.latest_events(None, 1).await.unwrap()[0].namespace, stack.namespace());
        let pods = viewer.find_pods(PodFilter::default().state("leased").label_selector("warmpod.dev/agent")).await;
        assert_eq!(Vec::from_iter(pods.unwrap().iter().map(|pod| &*pod.status)), ["leased"]);
        assert_eq!(viewer.find_leases(LeaseFilter::default().id_prefix(&lease.id[..8])).await.unwrap().len(), 1);

        sqlx::raw_sql(copy).execute(&mut db).await.unwrap();
        // The right to connect in one namespace opens no pool of the same name in another.
        let tokens = Vec::from_iter(viewer.leases(None, false).await.unwrap().into_iter().map(|it| it.agent_token));
        assert_eq!(tokens, [&*lease.agent_token, ""]);
        let (mut namespaces, mut token) = (Vec::new(), String::new());
        while namespaces.is_empty() || !token.is_empty() {
            let url = format!("{}/v1/namespaces/-/leases?pageSize=1&pageToken={token}", stack.urls[0]);
            let reply = http().get(url).bearer_auth(viewer.token().unwrap().read().unwrap()).send().await.unwrap();
            let page: Value = reply.error_for_status().unwrap().json().await.unwrap();
            namespaces.push(page["leases"][0]["namespace"].clone());
            token = page["nextPageToken"].as_str().unwrap().into();
        }
        assert_eq!(namespaces, [stack.namespace(), "zz"]);
        let undo = "DELETE FROM leases WHERE namespace = 'zz'; DELETE FROM pods WHERE namespace = 'zz'";
        sqlx::raw_sql(undo).execute(&mut db).await.unwrap();

        for (path, problem) in [
            ("/pools/p/usage?window=8d", "window must be from 1m to 7d"),
            ("/pods?state=running", "is none of starting, ready"),
            ("/pods?node=a%00", "node must not contain"),
            ("/pools?pageToken=a_b", "pageToken"),
        ] {
            let reply = stack.http(Method::GET, path).send().await.unwrap();
            assert_eq!(reply.status(), 400, "{path}");
            assert_says(&reply.text().await.unwrap(), problem);
        }
    });
}
