use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::*;

const COPY_INPUT: &str =
    "#include <stdio.h>\nint main(void) { for (int c; (c = getchar()) != EOF;) putchar(c); }";
const METHOD: &str = "evaluator.FunctionEvaluator/EvaluateFunction";

/// Whether it succeeded, and all that it printed.
async fn grpcurl(runner: &Runner, method: &str, request: Value) -> (bool, String) {
    let mut command = tokio::process::Command::new("grpcurl");
    command.args([
        "-plaintext",
        "-connect-timeout",
        "120",
        "-d",
        &request.to_string(),
        &runner.address,
        method,
    ]);
    let output = command.output().await.expect("grpcurl is installed");
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// Enforces the `restricted` Pod Security Standard, with the template that docs/porch.md gives for it.
async fn restrict(stack: &Stack) {
    let labels = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    stack.kubernetes.patch(&format!("namespaces/{}", stack.namespace()), labels).await;
    let page = std::fs::read_to_string(format!("{}/docs/porch.md", cluster::ROOT)).unwrap();
    let example = page.split("```").find(|block| block.contains("kind: PodTemplate")).unwrap();
    let mut template: Value = serde_saphyr::from_str(example.trim_start_matches("yaml")).unwrap();
    template["metadata"]["namespace"] = stack.namespace().into();
    stack.kubernetes.create("podtemplates", template).await;
}

fn list_of(length: usize) -> String {
    format!("kind: ResourceList\nitems:\n{}", "- {kind: ConfigMap, data: {k: 0}}\n".repeat(length / 34 + 1))
}

#[test]
fn a_function_without_a_shell_or_libc_takes_and_gives_5_mib() {
    Scenario::PLAIN.run(async |stack| {
        let registry = Registry::public(stack).await;
        let config = json!({"Entrypoint": ["/program"]});
        restrict(stack).await;
        registry.push("fn/copy:v1", &registry.static_layer(COPY_INPUT), config).await;
        let flags =
            ["-max-request-body-size", "6291456", "--warm-up-pod-cache=false", "-functions=/functions"];
        let runner = Runner::start(stack, &registry, &flags).await;
        assert_says(&runner.process.read_log(), "--functions has no effect");

        assert_says(&grpcurl(&runner, "grpc.health.v1.Health/Check", json!({})).await.1, "\"SERVING\"");
        let list = BASE64_STANDARD.encode(list_of(0));
        let (succeeded, printed) =
            grpcurl(&runner, METHOD, json!({"image": "copy:v1", "resource_list": list})).await;
        assert!(succeeded, "{printed}");
        assert_eq!(serde_json::from_str::<Value>(&printed).unwrap(), json!({"resourceList": list}));

        let large = list_of(5 << 20);
        assert!(runner.call("copy:v1", &large).await.unwrap().resource_list == large);
        let limit = "the request is larger than the limit of 6291456 bytes (--max-request-body-size)";
        assert_fails(runner.call("copy:v1", &list_of(6 << 20)).await, Code::ResourceExhausted, limit);
        assert_eq!(runner.process.metric("warmpod_function_calls_total{result=\"succeeded\"}").await, 2.0);
        assert_eq!(runner.process.metric("warmpod_function_calls_total{result=\"refused\"}").await, 1.0);
    });
}

#[test]
fn a_failing_function_is_explained_and_a_failing_pod_is_replaced() {
    Scenario::PLAIN.run(async |stack| {
        let registry = Registry::public(stack).await;
        push_shells(&registry, &["sh:latest"]).await;
        let runner = Runner::start(stack, &registry, &["--drain-timeout=2m"]).await;
        let said = runner.call("sh", "echo kind: ResourceList; echo a secret >&2").await.unwrap();
        assert_eq!(said.log, "a secret\n");
        failures_are_explained(&runner).await;
        a_cancelled_call_is_killed(&runner).await;

        // It hangs in this pod alone, so only a repeat in another can succeed.
        let pod = runner.pod("sh").await;
        let script = format!("[ $HOSTNAME = {pod} ] && touch /tmp/hung && exec sleep 999; {NAME_THE_POD}");
        let kill = async {
            wait_for(&runner, "test -e /tmp/hung").await;
            stack.kubernetes.delete(&format!("pods/{pod}?gracePeriodSeconds=0")).await;
        };
        assert_ne!(tokio::join!(runner.call("sh", &script), kill).0.unwrap().field("pod"), pod);

        let script = format!("touch /tmp/begun; sleep 3; {NAME_THE_POD}");
        let stop = async {
            wait_for(&runner, "test -e /tmp/begun").await;
            runner.process.stop().await;
        };
        tokio::join!(runner.call("sh", &script), stop).0.expect("a call in flight outlasts SIGTERM");
    });
}

/// Until a command succeeds in the function's one pod.
async fn wait_for(runner: &Runner, command: &str) {
    eventually(command, async || {
        runner.call("sh", &format!("{command} && echo kind: ResourceList")).await.is_ok()
    })
    .await;
}

async fn failures_are_explained(runner: &Runner) {
    let script =
        "echo 'results: [{severity: error, message: too few replicas}]'; echo bad secret >&2; exit 3";
    let request = json!({"image": "sh", "resource_list": BASE64_STANDARD.encode(script)});
    let (succeeded, printed) = grpcurl(runner, METHOD, request).await;
    assert!(!succeeded);
    for part in ["Code: Internal", "exit status: 3", "[error]: too few replicas", "stderr: bad secret"] {
        assert_says(&printed, part);
    }

    let flood = "{ echo first; yes '語 noise' | head -c 3000000; echo last; } >&2; exit 1";
    let status = runner.call("sh", flood).await.unwrap_err();
    assert_says(status.message(), "stderr: first");
    assert!(status.message().ends_with("last"), "{status}");
    assert_fails(runner.call("sh", "kill -9 $$").await, Code::Internal, "SIGKILL");
    assert_fails(
        runner.call("sh", "echo hello").await,
        Code::Internal,
        "6 bytes that are not a ResourceList",
    );
    assert_fails(
        runner.call("sh", "exec yes").await,
        Code::ResourceExhausted,
        "more than the limit of 6291456",
    );
    let unread = format!("echo kind: ResourceList; exit\n{}", "#".repeat(1 << 20));
    runner.call("sh", &unread).await.expect("a function need not read all its input");
}

async fn a_cancelled_call_is_killed(runner: &Runner) {
    tokio::select! {
        ended = runner.call("sh", "echo $$ >/tmp/pid; exec sleep 999") => panic!("{ended:?}"),
        () = wait_for(runner, "test -s /tmp/pid") => {}
    }
    wait_for(runner, "test -s /tmp/pid && test ! -e /proc/$(cat /tmp/pid)").await;
    assert_eq!(runner.process.metric("warmpod_function_calls_total{result=\"cancelled\"}").await, 1.0);
}
