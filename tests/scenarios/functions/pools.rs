use super::*;

#[test]
fn two_runners_make_one_pool_per_image_within_the_cap_and_remove_unused_ones() {
    Scenario::PLAIN.run(async |stack| {
        let registry = Registry::public(stack).await;
        push_shells(&registry, &["sh:a", "sh:b", "sh:c"]).await;
        let file = stack.folder.join("settings.yaml");
        std::fs::write(&file, "").unwrap();
        let flags =
            ["--max-pools=2", "--pod-cache-config", file.to_str().unwrap(), "--warm-up-pod-cache", "false"];
        let runners =
            [Runner::start(stack, &registry, &flags).await, Runner::start(stack, &registry, &flags).await];

        let spellings = ["sh:a".into(), format!("{}/fn/sh:a", registry.host)];
        let pods = join_all((0..8).map(|call| runners[call % 2].pod(&spellings[call / 4]))).await;
        assert_eq!(BTreeSet::from_iter(&pods).len(), 1);
        assert_eq!(stack.kubernetes.list("warmpools").await.len(), 1);
        let kept = pool_of(stack, "sh:a").await.unwrap()["metadata"]["uid"].clone();
        assert_eq!(stack.kubernetes.list("services").await.len(), 1);

        // With the registry paused, the deadline passes before there is even a pool.
        registry.process.signal(Signal::SIGSTOP);
        let status = runners[0].send(["sh:b", "", NAME_THE_POD], seconds(3)).await.unwrap_err();
        // The client's own timer, which gives Cancelled, can win on a busy machine.
        assert!([Code::DeadlineExceeded, Code::Cancelled].contains(&status.code()), "{status}");
        registry.process.signal(Signal::SIGCONT);
        let warm = warm_pod(stack, "sh:b").await;
        assert_eq!(runners[1].pod("sh:b").await, warm);

        for runner in &runners {
            assert_fails(
                runner.call("sh:c", "").await,
                Code::ResourceExhausted,
                "the limit of 2 (--max-pools)",
            );
        }
        assert!(!registry.process.read_log().contains("GET /v2/fn/sh/manifests/c"));

        std::fs::write(&file, "sh:b: 1s").unwrap();
        eventually("the unused pool goes", async || pool_of(stack, "sh:b").await.is_none()).await;
        assert!(!stack.kubernetes.keeps(&warm).await);
        let pool = pool_of(stack, "sh:a").await.unwrap();
        assert_eq!((&pool["metadata"]["uid"], &pool["metadata"]["generation"]), (&kept, &json!(1)));

        // A call that finds its pool going makes it again.
        stack.kubernetes.delete(&format!("warmpools/{}", pool["metadata"]["name"].as_str().unwrap())).await;
        let is_new = async || runners[0].pod("sh:a").await != pods[0];
        tokio::join!(eventually("a new pool serves", is_new), runners[1].pod("sh:c"));
    });
}
