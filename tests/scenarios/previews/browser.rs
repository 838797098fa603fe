//! The checks are in `tests/browser/check.py`.

use super::*;

#[test]
fn chromium_opens_two_sandboxes_and_keeps_them_apart() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", merge(agent_pool(sandbox_image(), json!({})), json!({"warm": 2, "max": 2}))).await;
        let leases = [serving(stack, "one").await, serving(stack, "two").await];
        make_certificates(&stack.folder);
        let stem = stack.folder.join("localhost").display().to_string();
        let tls = [
            "--preview-tls-cert-file",
            &format!("{stem}.crt"),
            "--preview-tls-key-file",
            &format!("{stem}.key"),
        ];
        // The second is as on a real domain: HTTP/2, and a parent that a cookie may name.
        let gateways = [
            Gateway::start(stack, Some("http://localhost"), &[]).await,
            Gateway::start(stack, Some("https://previews.localhost"), &tls).await,
        ];

        let mut check = tokio::process::Command::new(python());
        check.args(["-B", &format!("{}/tests/browser/check.py", cluster::ROOT)]).kill_on_drop(true);
        for gateway in &gateways {
            for lease in &leases {
                check.arg(gateway.preview(stack, lease, json!({"port": PORT})).await);
            }
        }
        let output = check.output().await.unwrap();
        println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        assert!(output.status.success(), "the checks ended with {}", output.status);
    });
}
