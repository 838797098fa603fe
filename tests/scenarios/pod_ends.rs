//! A lease promises nothing that its pod does not have.

use crate::prelude::*;

#[test]
fn a_pod_whose_server_can_never_come_back_has_ended_whatever_its_phase() {
    Scenario::PLAIN.run(async |stack| {
        let end = async |pool: &str, server: Value| {
            let mut template = template(server, json!({"restartPolicy": "Never"}));
            let other = json!({"name": "other", "image": cluster::IMAGE, "command": ["sleep", "3600"]});
            template["spec"]["containers"].as_array_mut().unwrap().insert(0, other);
            let probe = merge(patient_probe(), json!({"httpGet": {"port": 8080, "path": "/healthz"}}));
            stack.fill(pool, json!({"max": 1, "probe": probe, "template": template})).await;
            let lease = stack.acquire(pool).await;
            signal_server(uid_of(&lease), Signal::SIGKILL);
            let ended = stack.ended(&lease).await;
            assert_eq!(ended.state(), State::Lost);
            assert_says(&ended.message, "container server exited with code 137");
        };
        tokio::join!(end("declared", json!({})), end("undeclared", json!({"ports": []})));
    });
}

#[test]
fn a_lease_ends_no_later_than_its_pods_deadline() {
    Scenario::PLAIN.run(async |stack| {
        stack
            .fill(
                "p",
                json!({"max": 1, "template": template(json!({}), json!({"activeDeadlineSeconds": 500}))}),
            )
            .await;
        let lease = stack.acquire("p").await;
        let started = labelled(stack, &lease).await["status"]["startTime"].take();
        let started = humantime::parse_rfc3339(started.as_str().unwrap()).unwrap();
        let deadline = started.duration_since(std::time::UNIX_EPOCH).unwrap().as_secs() as i64 + 500;
        for lease in [stack.client.renew(&lease.id, None).await.unwrap(), lease] {
            assert!((deadline - 5..=deadline).contains(&lease.max_expires_at.unwrap().seconds), "{lease:?}");
            assert_eq!(lease.expires_at, lease.max_expires_at);
        }
    });
}
