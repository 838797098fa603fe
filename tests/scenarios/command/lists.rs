//! What the command shows. Each step has the pool `p`, whose one pod is under `lease`.

use super::{outcome, succeed};
use crate::prelude::*;

async fn shown(stack: &Stack, line: &str) -> String {
    succeed(stack, &Vec::from_iter(line.split(' '))).await
}

async fn parsed(stack: &Stack, line: &str) -> Value {
    serde_json::from_str(&shown(stack, line).await).unwrap()
}

fn id_and_pod(lease: &Value) -> (&str, &str) {
    (lease["id"].as_str().unwrap(), lease["pod"]["name"].as_str().unwrap())
}

pub async fn kubectls_flags_choose_what_is_listed_and_how(stack: &Stack, lease: &Value) {
    let (id, pod) = id_and_pod(lease);
    stack.kubernetes.patch("warmpools/p", json!({"metadata": {"labels": {"team": "a"}}})).await;
    eventually("the label is seen", async || shown(stack, "pools -l team=a -oname").await == "p\n").await;
    for (line, name) in [
        ("get wp", "p"),
        ("get pool/p", "p"),
        ("pools -l team!=a", ""),
        ("get po -l warmpod.dev/pool=p", pod),
        ("pods -l warmpod.dev/pool=q", ""),
        ("pods p --state leased", pod),
        ("pods --state ready", ""),
        (&format!("get pod {pod}"), pod),
        ("get leases --pool p", id),
    ] {
        assert_eq!(shown(stack, &format!("{line} -o name")).await.trim(), name, "{line}");
    }
    assert_says(&shown(stack, "get events p -o wide").await, "TRACE");
    assert!(shown(stack, "pools --no-headers -owide").await.starts_with("p   1   1   "));
    for line in [format!("get {id}"), format!("get pod {pod}"), "leases".into(), format!("why {pod}")] {
        let yaml: Value = serde_saphyr::from_str(&shown(stack, &format!("{line} -oyaml")).await).unwrap();
        assert_eq!(yaml, parsed(stack, &format!("{line} -o json")).await, "{line}");
    }

    let viewer = stack.kubernetes.cluster_caller("viewer", &["list"], &[], &[]).await;
    for kind in ["pools", "pods", "leases", "events", "top"] {
        let mut command = stack.command(&[kind, "-A", "-n", "elsewhere"]);
        assert_says(&outcome(&mut command).await.2, "FORBIDDEN");
        let (_, table, errors) = outcome(command.env("WARMPOD_TOKEN", &viewer)).await;
        let column = Vec::from_iter(table.lines().take(2).filter_map(|line| line.split(' ').next()));
        assert_eq!(column, ["NAMESPACE", stack.namespace()], "{kind}: {errors}");
    }
    for (line, code, cause) in [
        ("get pools --key k", 2, "are for leases"),
        ("get pods p", 1, "POD_NOT_FOUND"),
        ("describe q", 1, "no pool, pod or lease"),
        ("top q", 1, "POOL_NOT_FOUND"),
        ("top --since 8d", 2, "7days"),
    ] {
        let (exit, _, errors) = outcome(&mut stack.command(&Vec::from_iter(line.split(' ')))).await;
        assert!(exit == code && errors.contains(cause), "{line} gave {exit}: {errors}");
    }
}

pub async fn describe_and_top_tell_of_a_pool_in_use(stack: &Stack, lease: &Value) {
    let (id, pod) = id_and_pod(lease);
    eventually("the hit is counted", async || {
        parsed(stack, "top p --since 24h -o json").await["total"]["hits"] == 1.0
    })
    .await;
    assert_says(&shown(stack, "top pools").await, "100%");
    let pool = shown(stack, "describe p").await;
    for part in ["team=a", "lease.ttl", "1 of 1 found a free pod", lease["pod"]["node"].as_str().unwrap(), id]
    {
        assert_says(&pool, part);
    }
    assert_says(&shown(stack, &format!("describe {pod}")).await, "Requested");
    assert_says(&shown(stack, &format!("describe lease/{}", &id[..8])).await, pod);
}

pub async fn describe_shows_why_a_pool_does_not_fill(stack: &Stack) {
    let template = template(json!({}), json!({"nodeSelector": {"example.com/disk": "none"}}));
    stack.apply("stuck", json!({"warm": 1, "template": template})).await;
    stack.explained("stuck", "Degraded", &["Unschedulable"]).await;
    let page = shown(stack, "describe warmpool stuck").await;
    let first = Vec::from_iter(page.lines().skip_while(|line| *line != "Conditions:").skip(1).take(2));
    assert!(first[0].starts_with("  ! Degraded=True") && first[0].contains("Unschedulable"), "{page}");
    assert!(first[1].contains("node affinity/selector"), "{page}");
    assert_says(page.split_once("Pods that are not ready:\n").unwrap().1, "stuck-");
}
