use super::*;

#[test]
fn agent_sandboxs_own_sdk_creates_uses_reattaches_to_and_deletes_a_sandbox() {
    let (image, python) = (sandbox_image(), python());
    Scenario::PLAIN.run(async |stack| {
        let _adapter = stack.claims_adapter().await;
        let container = json!({
            "image": image,
            "command": ["python3", "-c", include_str!("../../agent-sandbox/runtime.py")],
            "workingDir": "/tmp",
            "ports": [{"name": "http", "containerPort": 8888}],
        });
        let template = merge(blueprint(container, json!({})), json!({"envVarsInjectionPolicy": "Allowed"}));
        stack.sandbox_template("python", template).await;
        stack.sandbox_pool("python", 1).await;

        let mut script = tokio::process::Command::new(python);
        script
            .arg(format!("{}/tests/agent-sandbox/session.py", cluster::ROOT))
            .args([stack.namespace(), "python"]);
        let output = script.kill_on_drop(true).output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

        let leases = stack.client.leases(None, true).await.unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        // The second pod was started for its claim, and had no lease.
        assert_eq!(Vec::from_iter(leases.iter().map(pod_of)), Vec::from_iter(printed.lines().take(1)));
        for lease in &leases {
            assert_eq!(stack.ended(lease).await.state(), State::Released);
        }
        assert!(stack.kubernetes.list(&stack.agents("sandboxclaims")).await.is_empty());
    });
}
