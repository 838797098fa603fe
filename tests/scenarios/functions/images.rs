use super::*;

/// A function that names its version, by way of a `$` that Kubernetes must leave alone.
fn saying(version: &str) -> Value {
    let script = r#"echo kind: ResourceList; test "$$" != '$' && echo version: $0"#;
    json!({"Entrypoint": ["sh", "-c", script, version]})
}

#[test]
fn tags_constraints_digests_and_indexes_resolve_within_the_allow_list() {
    Scenario::PLAIN.run(async |stack| {
        let registry = Registry::public(stack).await;
        let (layer, mut pushed) = (registry.busybox_layer(), Vec::new());
        for tag in ["v1.9.0", "v1.10.0", "v1.11.0-rc.1", "v2.0.0"] {
            pushed.push(registry.push(&format!("fn/say:{tag}"), &layer, saying(tag)).await);
        }
        registry.push_index("fn/say:all", pushed[2].clone(), pushed[3].clone()).await;
        registry.push("fnord/say:v1", &layer, saying("outside")).await;
        registry.push("fn/mute:v1", &layer, json!({})).await;
        let binaries = stack.folder.join("config.yaml");
        std::fs::write(&binaries, "functions: [{function: say, images: ['say:latest', 'say:v0.1.0']}]")
            .unwrap();
        let runner = Runner::start(stack, &registry, &["--config", binaries.to_str().unwrap()]).await;

        for tag in ["", "^1"] {
            let outside = runner.call_tag(&format!("{}/fnord/say:v1", registry.host), tag).await;
            assert_fails(outside, Code::PermissionDenied, "--allowed-image-prefix allows only");
        }
        let escape = runner.call(&format!("{}/fn/../fnord/say:v1", registry.host), "").await;
        assert_fails(escape, Code::InvalidArgument, "is not an image's name");
        assert_fails(runner.call("", "").await, Code::InvalidArgument, "the image is empty");
        assert_fails(runner.call_tag("say", "not a tag").await, Code::InvalidArgument, "neither a tag nor");
        assert!(!registry.process.read_log().contains("warmpod/"), "the runner has dialled the registry");

        assert_fails(runner.call("say:v9", "").await, Code::NotFound, "no such image");
        assert_fails(runner.call_tag("absent", "^1").await, Code::NotFound, "no such image");
        assert_fails(runner.call_tag("say", "^3").await, Code::NotFound, "none of the 5 tags");
        assert_fails(
            runner.call("mute:v1", "").await,
            Code::FailedPrecondition,
            "neither an Entrypoint nor a Cmd",
        );
        assert_says(&registry.process.read_log(), "warmpod/");
        assert!(stack.kubernetes.list("warmpools").await.is_empty());

        let version =
            async |image: &str, tag: &str| runner.call_tag(image, tag).await.unwrap().field("version");
        let by_digest = format!("say@{}", pushed[0]["digest"].as_str().unwrap());
        let calls = [
            ("say:v1.10.0", ""),
            ("say:v2.0.0", ">= 1.2, < 2"),
            (&by_digest, "v1.10.0"),
            (&by_digest, ""),
            ("say:all", ""),
        ];
        let versions = join_all(calls.map(|(image, tag)| version(image, tag))).await;
        assert_eq!(versions, ["v1.10.0", "v1.10.0", "v1.10.0", "v1.9.0", "v2.0.0"]);
        assert_eq!(stack.kubernetes.list("warmpools").await.len(), 3);

        registry.push("fn/say:v0.1.0", &layer, saying("the binary's")).await;
        assert_eq!(version("say:latest", "").await, "the binary's");

        registry.push("fn/say:v1.10.0", &layer, saying("rebuilt")).await;
        eventually("the moved tag is followed", async || version("say:v1.10.0", "").await == "rebuilt").await;

        registry.process.kill();
        assert_eq!(version("say", ">= 1.2, < 2").await, "rebuilt");
        assert_fails(runner.call("say:v2.0.0", "").await, Code::Unavailable, "cannot look up");
    });
}

#[test]
fn a_private_image_needs_the_registrys_ca_and_credentials() {
    Scenario::PLAIN.run(async |stack| {
        let registry = Registry::private(stack).await;
        // Of this run alone, since a node does not pull an image that it has from an earlier one.
        registry.push("fn/say:v1.0.0", &registry.busybox_layer(), saying(stack.namespace())).await;
        let without_ca = Runner::start(stack, &registry, &[]).await;
        assert_fails(without_ca.call("say:v1.0.0", "").await, Code::Unavailable, "certificate");
        without_ca.process.stop().await;

        let login = stack.folder.join("login.json");
        let wrong = json!({"auths": {&registry.host: {"username": "porch", "password": "an old secret"}}});
        std::fs::write(&login, wrong.to_string()).unwrap();
        let flags = [
            "--enable-private-registries",
            "--registry-auth-secret-name=pull",
            "--registry-auth-secret-path",
            login.to_str().unwrap(),
            "--enable-private-registries-tls=true",
            "--tls-secret-path",
            registry.folder.to_str().unwrap(),
        ];
        let runner = Runner::start(stack, &registry, &flags).await;
        assert_fails(runner.call("say:v1.0.0", "").await, Code::PermissionDenied, "refused access");
        let stored = async || Some(stack.kubernetes.get("secrets/pull").await?["data"].take());
        let old = until("the pods have a pull secret", stored).await;

        std::fs::rename(registry.folder.join("login.json"), &login).unwrap();
        eventually("the pull secret follows the file", async || stored().await.is_some_and(|new| new != old))
            .await;
        assert_eq!(runner.call_tag("say", "1.x").await.unwrap().field("version"), stack.namespace());
        assert_says(&registry.process.read_log(), "containerd/");
    });
}
