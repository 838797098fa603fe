//! E2B's own SDKs against the adapter. Most of the checks are in `tests/e2b`.

use tokio::process::Command;

use crate::prelude::*;

const TLS_DOMAIN: &str = "sandboxes.test";

fn base_pool(warm: u32) -> Value {
    let container =
        json!({"securityContext": {"runAsUser": 1000}, "resources": {"limits": {"memory": "512Mi"}}});
    let more = json!({"warm": warm, "max": 20, "lease": {"maxDuration": "1h"}});
    merge(agent_pool(sandbox_image(), container), more)
}

/// A replica that the SDK reaches as it does E2B's own service: by names under one domain, with TLS.
async fn behind_a_domain(stack: &Stack) -> E2b {
    make_certificates(&stack.folder);
    let file = |name: &str| stack.folder.join(name).display().to_string();
    stack
        .e2b_with(
            TLS_DOMAIN,
            &["--tls-cert-file", &file("wildcard.crt"), "--tls-key-file", &file("wildcard.key")],
        )
        .await
}

fn passes_the_suite(version: &str, interpreter: Value, pytest_flags: &[&str]) {
    let (python, base) = (E2b::python(version), base_pool(3));
    Scenario::PLAIN.run(async |stack| {
        stack.apply("base", base).await;
        stack.apply("code-interpreter-v1", interpreter).await;
        stack.apply("no-agent", json!({"warm": 0, "max": 1})).await;
        let (plain, secure) = (stack.e2b().await, behind_a_domain(stack).await);
        stack.free_pods("base", 3).await;

        let mut pytest = Command::new(python);
        pytest.args(["-B", "-m", "pytest", "-p", "no:cacheprovider"]).args(pytest_flags).kill_on_drop(true);
        pytest.current_dir(format!("{}/tests/e2b", cluster::ROOT)).envs(plain.variables());
        pytest.env("KEYS_FILE", &plain.keys_file).env("SSL_CERT_FILE", stack.folder.join("ca.crt"));
        pytest.env("TLS_DOMAIN", format!("{TLS_DOMAIN}:{}", secure.port));
        let output = pytest.output().await.unwrap();
        println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        assert!(output.status.success(), "pytest ended with {}", output.status);

        assert_eq!(stack.client.leases(None, false).await.unwrap(), [], "a refused create left its lease");
        for replica in [&plain, &secure] {
            let log = replica.process.read_log();
            assert!(!log.contains(E2b::KEY) && !log.contains("wpt_") && !log.contains("v1_"));
            assert!(replica.process.metric("warmpod_e2b_call_seconds_count{route=\"agent\"}").await > 0.0);
        }
    });
}

#[test]
fn sdk_2_68_passes_the_suite() {
    // With one pod, each sandbox must get the pod of the last.
    passes_the_suite("2.68.0", merge(interpreter_pool("recycling-pool.yaml"), json!({"max": 1})), &[]);
}

#[test]
fn sdk_2_31_passes_the_suite() {
    passes_the_suite("2.31.0", interpreter_pool("pool.yaml"), &["--ignore=test_recycling.py"]);
}

/// A call to the agent of a sandbox that `create` has returned.
fn to_agent(adapter: &E2b, sandbox: &Value, method: Method, path: &str) -> reqwest::RequestBuilder {
    let request = http().request(method, adapter.url() + path).timeout(PATIENCE);
    let field = |name: &str| sandbox[name].as_str().unwrap().to_owned();
    request.header("e2b-sandbox-id", field("sandboxID")).header("x-access-token", field("envdAccessToken"))
}

/// Returns once the command has begun. Its output follows in the response's body.
async fn start(adapter: &E2b, sandbox: &Value, script: &str) -> reqwest::Response {
    let message = json!({"process": {"cmd": "/bin/sh", "args": ["-c", script]}}).to_string();
    let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), message.as_bytes()].concat();
    let request = to_agent(adapter, sandbox, Method::POST, "/process.Process/Start");
    let response = request.header("content-type", "application/connect+json").body(frame).send().await;
    response.unwrap().error_for_status().unwrap()
}

#[test]
fn a_sandbox_outlasts_its_replica_and_needs_no_lease_api_for_its_calls() {
    let base = base_pool(1);
    Scenario::PLAIN.run(async |stack| {
        stack.fill("base", base).await;
        let (first, second) = (stack.e2b().await, stack.e2b().await);
        let create = http().post(first.url() + "/sandboxes").header("x-api-key", E2b::KEY).timeout(PATIENCE);
        let created = create.json(&json!({"templateID": "base", "timeout": 900})).send().await.unwrap();
        let sandbox: Value = created.error_for_status().unwrap().json().await.unwrap();

        // A replica that is told to stop lets a command finish, here after a file has come by the other one.
        let waiting = start(&first, &sandbox, "until [ -e /tmp/go ]; do sleep 0.1; done; exit 7").await;
        first.process.signal(Signal::SIGTERM);
        let is_closed = async || tokio::net::TcpStream::connect(("127.0.0.1", first.port)).await.is_err();
        eventually("the replica takes no more connections", is_closed).await;
        let write = to_agent(&second, &sandbox, Method::POST, "/files?path=/tmp/go");
        let write = write.header("content-type", "application/octet-stream").body("now");
        write.send().await.unwrap().error_for_status().unwrap();
        assert_says(&String::from_utf8_lossy(&waiting.bytes().await.unwrap()), r#""exitCode":7"#);
        first.process.stop().await;

        stack.service("cache").signal(Signal::SIGSTOP);
        let read = to_agent(&second, &sandbox, Method::GET, "/files?path=/tmp/go").send().await;
        stack.service("cache").signal(Signal::SIGCONT);
        assert_eq!(read.unwrap().text().await.unwrap(), "now");

        // No call has renewed it.
        let lease = stack.client.leases(None, false).await.unwrap().remove(0);
        let times = [lease.created_at, lease.expires_at].map(warmpod_client::since_epoch);
        assert_eq!(times[1] - times[0], seconds(900));
        stack.client.release(&lease.id).await.unwrap();
    });
}
