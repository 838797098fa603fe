use tonic::{Code, Status};

use super::{assert_says, image};
use crate::output::{MESSAGE_BUDGET, respond};
use crate::proto::EvaluateFunctionResponse;
use crate::wrapper::{Ending, Run};

const LIMIT: usize = 1024;

fn outcome(ending: Ending, stdout: &str, stderr: &[u8]) -> Result<EvaluateFunctionResponse, Status> {
    respond(
        &image("f"),
        Run { ending, stdout: stdout.to_owned().into(), stderr: stderr.to_vec().into() },
        LIMIT,
    )
}

fn failure(stdout: &str, stderr: &[u8]) -> Status {
    outcome(Ending::Failure("exit status: 1".into()), stdout, stderr).unwrap_err()
}

#[test]
fn only_a_resource_list_is_a_success() {
    for list in [
        "apiVersion: v1\nkind: ResourceList\nitems: []\n",
        "\u{feff}# note\r\n---\r\nitems:\r\n- &a {kind: Pod}\r\nmore: *a\r\nkind: \"ResourceList\"\r\n",
        r#"{"items": [{"kind": "Pod"}], "kind": "ResourceList"}"#,
    ] {
        assert_eq!(outcome(Ending::Success, list, b"").unwrap().resource_list, list);
    }
    for other in [
        "",
        "hello",
        "kind: Pod",
        "- kind: ResourceList",
        "a: {kind: ResourceList}",
        "a: kind\nResourceList: b",
        "{",
    ] {
        let error = outcome(Ending::Success, other, b"oops").unwrap_err();
        assert_eq!(error.code(), Code::Internal, "{other}");
        assert_says(error.message(), "not a ResourceList\nstderr: oops");
    }
}

#[test]
fn a_failure_has_the_results_and_the_stderr() {
    let list = "kind: ResourceList\nitems: [{a: 1}]\nresults:\n- message: fine\n- {severity: error, message: too few,
        field: {path: spec.replicas}, file: {path: a.yaml}, resourceRef: {apiVersion: apps/v1, kind: Deployment, name: web}}";
    let expected = "function example.com/fn/f:latest failed (exit status: 1)
results: [error] a.yaml apps/v1/Deployment/web spec.replicas: too few
[info]: fine
stderr: bad \u{fffd} byte";
    assert_eq!(failure(list, b"bad \xff byte\n").message(), expected);
}

#[test]
fn a_long_error_fits_a_header_and_keeps_both_ends() {
    let results = format!("results:\n{}", "- {severity: error, message: 'no <good>'}\n".repeat(2000));
    for filler in ["x", " ", "語", "{\"\n"] {
        let status = failure(&results, format!("first{}last", filler.repeat(50_000)).as_bytes());
        assert_says(status.message(), "results: [error]: no <good>");
        assert_says(status.message(), "stderr: first");
        assert!(status.message().ends_with("last"));
        let length = status.into_http::<()>().headers()["grpc-message"].len();
        assert!((MESSAGE_BUDGET - 100..=MESSAGE_BUDGET).contains(&length), "{length}");
    }
}

#[test]
fn the_log_gives_way_so_that_a_response_fits_the_limit() {
    let list = |length: usize| format!("{:length$}", "kind: ResourceList\n");
    let response = outcome(Ending::Success, &list(1000), format!("{:>500}", "last").as_bytes()).unwrap();
    assert!(prost::Message::encoded_len(&response) <= LIMIT && response.log.ends_with(b"last"));
    for (ending, stdout) in [(Ending::Success, list(LIMIT)), (Ending::TooLarge, String::new())] {
        assert_eq!(outcome(ending, &stdout, b"").unwrap_err().code(), Code::ResourceExhausted);
    }
}
