use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;

use crate::prelude::*;

async fn call(stack: &Stack, method: Method, path: &str, body: &str) -> (u16, Value) {
    let response = stack.http(method, path).body(body.to_owned()).send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

#[test]
fn a_lease_goes_through_its_whole_life_over_http() {
    Scenario::PLAIN.run(async |stack| {
        let pod = stack.fill("p", json!({"max": 1})).await.remove(0);
        let (status, lease) =
            call(stack, Method::POST, "/pools/p/leases", r#"{"key": "k", "ttl": "10m"}"#).await;
        let address = format!("{}:8080", pod.ip);
        let expected = json!({
            "pool": "p", "state": "ACTIVE", "created": true, "key": "k", "ttl": "600s", "notices": [],
            "pod": {"name": pod.name, "uid": pod.uid, "ip": pod.ip, "node": pod.node, "service": ""},
            "address": address, "endpoints": {"http": address},
        });
        assert_eq!((status, &lease), (200, &merge(lease.clone(), expected)));
        let path = format!("/leases/{}", lease["id"].as_str().unwrap());
        assert_eq!(
            call(stack, Method::GET, &path, "").await.1,
            merge(lease.clone(), json!({"created": false}))
        );

        let full = stack.http(Method::POST, "/pools/p/leases?wait=0s").send().await.unwrap();
        assert_eq!((full.status().as_u16(), full.headers()["retry-after"].to_str().unwrap()), (429, "1"));
        let error = full.json::<Value>().await.unwrap()["error"].take();
        assert_eq!((&error["code"], &error["reason"]), (&json!("RESOURCE_EXHAUSTED"), &json!("POOL_AT_MAX")));

        let watch = stack.http(Method::GET, &format!("{path}/watch")).send().await.unwrap();
        for (body, ttl) in [
            (r#"{"ttl": 900}"#, "900s"),
            (r#"{"ttl": "1h 30m"}"#, "5400s"),
            (r#"{"ttl": "1.5H"}"#, "5400s"),
            ("\u{feff}{\r\n  \"ttl\": \" 20 minutes \"\r\n}\r\n", "1200s"),
            (r#"{"ttl": null}"#, "1200s"),
            ("", "1200s"),
            (r#"{"ttl": "30d"}"#, "86400s"),
        ] {
            assert_eq!(
                call(stack, Method::POST, &format!("{path}/renew"), body).await.1["ttl"],
                ttl,
                "{body}"
            );
        }
        assert_eq!(call(stack, Method::POST, &format!("{path}/report"), "").await.0, 200);
        assert_eq!(call(stack, Method::DELETE, &path, "").await.1["state"], "RELEASED");
        let (status, error) = call(stack, Method::POST, &format!("{path}/renew"), "").await;
        assert_eq!((status, &error["error"]["reason"]), (409, &json!("LEASE_ENDED")));

        let lines: Vec<Value> =
            watch.text().await.unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(lines.last().unwrap()["state"], "RELEASED");
    });
}

#[test]
fn a_malformed_request_gets_an_error_that_names_its_fault() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"max": 1})).await;
        let (long_key, huge) =
            (json!({"key": "k".repeat(257)}).to_string(), json!({"key": "k".repeat(300_000)}).to_string());
        for (body, status, cause) in [
            ("{", 400, "EOF while parsing"),
            ("[]", 400, "must be a JSON object"),
            ("{} {}", 400, "trailing characters"),
            (r#"{"tll": "1m"}"#, 400, "unknown field `tll`, expected one of `key`, `wait`, `ttl`"),
            (r#"{"wait": "soon"}"#, 400, r#"wait: "soon" is not a duration"#),
            (r#"{"wait": "18446744073709551615s1000ms"}"#, 400, "it is too long"),
            (r#"{"wait": -1}"#, 400, "it is negative"),
            (r#"{"wait": "2h"}"#, 400, "wait must be from 0s to 1h"),
            (r#"{"ttl": 0}"#, 400, "ttl must be from 1s to 365d"),
            (r#"{"ttl": 1e18}"#, 400, "ttl must be from 1s to 365d"),
            (r#"{"key": 5}"#, 400, "key: invalid type"),
            (r#"{"key": "a\u0000"}"#, 400, "control characters"),
            (&long_key, 400, "the limit is 256"),
            (&huge, 413, "over the limit of 262144 bytes"),
        ] {
            let (actual, error) = call(stack, Method::POST, "/pools/p/leases", body).await;
            assert_says(error["error"]["message"].as_str().unwrap(), cause);
            assert_eq!(actual, status);
        }
        for (method, path, status, reason) in [
            (Method::GET, "/leases/nope", 404, "LEASE_NOT_FOUND"),
            (Method::DELETE, "/leases/%00", 404, "LEASE_NOT_FOUND"),
            (Method::GET, "/pods/nope/events", 404, "POD_NOT_FOUND"),
            (Method::GET, "/pools?pageSize=many", 400, "INVALID_ARGUMENT"),
            (Method::GET, "/events?pageToken=x", 400, "INVALID_ARGUMENT"),
            (Method::GET, "/pool", 404, "ROUTE_NOT_FOUND"),
            (Method::PUT, "/pools", 405, "METHOD_NOT_ALLOWED"),
        ] {
            let (actual, error) = call(stack, method, path, "").await;
            assert_eq!((actual, error["error"]["reason"].as_str().unwrap()), (status, reason), "{path}");
        }
        assert_eq!(
            stack.client.acquire("p", at_once().key("k".repeat(300_000))).await.unwrap_err().reason,
            Reason::RequestTooLarge
        );
        assert_eq!(stack.client.leases(None, true).await.unwrap(), []);
        stack.acquire("p").await;
    });
}

#[test]
fn lists_come_in_pages() {
    Scenario::PLAIN.run(async |stack| {
        for pool in ["a", "b"] {
            stack.fill(pool, json!({"warm": 0})).await;
        }
        stack.fill("c", json!({"warm": 3, "max": 3})).await;
        join_all((0..3).map(|_| stack.acquire("c"))).await;
        let events = stack.client.events(None, 0).await.unwrap().len();
        for (path, field, count) in [
            ("/pools", "pools", 3),
            ("/pools/c/pods", "pods", 3),
            ("/pools/c/leases", "leases", 3),
            ("/pools/c/events", "events", events),
            ("/pools/a/pods", "pods", 0),
        ] {
            let (mut seen, mut token, mut pages) = (BTreeSet::new(), String::new(), 0);
            while pages == 0 || !token.is_empty() {
                let page =
                    call(stack, Method::GET, &format!("{path}?pageSize=2&pageToken={token}"), "").await.1;
                seen.extend(page[field].as_array().unwrap().iter().map(Value::to_string));
                (token, pages) = (page["nextPageToken"].as_str().unwrap().into(), pages + 1);
            }
            assert_eq!((seen.len(), pages), (count, count.div_ceil(2).max(1)), "{path}");
        }
    });
}

#[test]
fn grpc_has_health_and_reflection() {
    Scenario::PLAIN.run(async |stack| {
        let channel =
            tonic::transport::Endpoint::new(stack.urls[0].clone()).unwrap().connect().await.unwrap();
        for service in ["", "warmpod.v1.Leases"] {
            let reply = HealthClient::new(channel.clone())
                .check(HealthCheckRequest { service: service.into() })
                .await
                .unwrap();
            assert_eq!(reply.into_inner().status(), ServingStatus::Serving);
        }
        let symbol = MessageRequest::FileContainingSymbol("warmpod.v1.Leases.Acquire".into());
        let request = ServerReflectionRequest { host: String::new(), message_request: Some(symbol) };
        let replies = ServerReflectionClient::new(channel)
            .server_reflection_info(futures::stream::iter([request]))
            .await
            .unwrap();
        assert_says(
            &format!("{:?}", replies.into_inner().message().await.unwrap()),
            "FileDescriptorResponse",
        );
    });
}

#[test]
fn every_event_of_a_cold_start_carries_the_callers_trace() {
    Scenario::REPLICATED.run(async |stack| {
        const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
        stack.fill("p", json!({"warm": 0})).await;
        let request = stack
            .http(Method::POST, "/pools/p/leases?wait=2m")
            .header("traceparent", format!("00-{TRACE}-00f067aa0ba902b7-01"));
        request.send().await.unwrap().error_for_status().unwrap();

        let events = stack.client.events(None, 0).await.unwrap();
        let steps: Vec<_> =
            events.iter().map(|event| (event.r#type.as_str(), event.trace_id.as_str())).collect();
        for kind in ["Requested", "Starting", "Addressed", "Ready", "Leased"] {
            assert!(steps.contains(&(kind, TRACE)), "{steps:?}");
        }
        for service in ["cache", "provisioner"] {
            assert!(
                stack
                    .services
                    .iter()
                    .any(|process| process.name.starts_with(service) && process.read_log().contains(TRACE))
            );
        }
    });
}

#[test]
fn history_and_ended_leases_go_after_the_retention() {
    Scenario { cache_flags: &["--retention", "3s"], ..Scenario::PLAIN }.run(async |stack| {
        stack.fill("p", json!({"warm": 0})).await;
        let (ended, held) = (stack.acquire("p").await, stack.acquire("p").await);
        stack.client.release(&ended.id).await.unwrap();
        eventually("the lease is forgotten", async || {
            stack.client.get(&ended.id).await.is_err_and(|error| error.reason == Reason::LeaseNotFound)
        })
        .await;
        eventually("the history is forgotten", async || {
            stack.client.events(None, 0).await.unwrap().is_empty()
        })
        .await;
        assert_eq!(stack.lease(&held).await.state(), State::Active);
    });
}
