//! A pool that sizes itself.

use crate::prelude::*;

#[test]
fn a_pool_counts_each_call_of_any_replica_once_and_grows_as_far_as_its_max_allows() {
    Scenario::REPLICATED.run(async |stack| {
        stack.apply("p", json!({"warm": 0, "max": 1, "autoWarm": {"hitRate": 0.99}})).await;
        let clients = [0, 1].map(|replica| stack.client_of(replica, &stack.token));

        // No caller waits, so only the target can start a pod.
        let mut calls = 0;
        let (key, lease) = until("a call finds a pod", async || {
            calls += 1;
            let key = format!("call-{calls}");
            let lease = clients[calls % 2].acquire("p", at_once().key(&key)).await.ok()?;
            Some((key, lease))
        })
        .await;
        for client in &clients {
            assert_eq!(client.acquire("p", at_once().key(&key)).await.unwrap().id, lease.id);
            // A call that waits in vain, and its retry, are one miss.
            let again = format!("again-{calls}");
            for options in [Acquire::default().wait(seconds(1) / 4), at_once()] {
                assert_eq!(
                    client.acquire("p", options.key(&again)).await.unwrap_err().reason,
                    Reason::PoolAtMax
                );
            }
            calls += 1;
        }
        for (result, count) in [("hit", 1), ("miss", calls - 1)] {
            let pool = format!(r#"pool_namespace="{}",pool="p""#, stack.namespace());
            let name = format!(r#"warmpod_pods_asked_total{{{pool},result="{result}""#);
            let counts = join_all(stack.replicas("cache").iter().map(|cache| cache.metric(&name))).await;
            assert_eq!(counts.iter().sum::<f64>(), count as f64, "{result}");
        }
        assert_says(&stack.explained("p", "AutoWarm", &["LimitedByMax"]).await, "its max of 1");

        // What the pool has learned outlasts them.
        stack.replicas("provisioner").iter().for_each(|provisioner| provisioner.kill());
        join_all(stack.replicas("provisioner").iter().map(|provisioner| provisioner.start())).await;
        stack.edit("p", json!({"max": 2})).await;
        let rate = format!("the recent hit rate is {:.3}", 1.0 - (calls - 1) as f64 / calls as f64);
        let is_told = |status: &Value| {
            condition(status, "AutoWarm")["message"].as_str().is_some_and(|message| message.ends_with(&rate))
        };
        assert!(stack.status("p", "has counted every call", is_told).await["warmTarget"].as_u64() > Some(0));
        stack.free_pods("p", 1).await;
        let table = stack.command(&["pools"]).output().await.unwrap().stdout;
        assert_says(&String::from_utf8_lossy(&table), "(target ");
    });
}
