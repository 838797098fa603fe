use warmpod_client::LeaseFilter;

use crate::prelude::*;

/// The IDs on every page of a list over HTTP, of one lease each.
async fn over_http(stack: &Stack, list: &str) -> Vec<String> {
    let (mut ids, mut token) = (Vec::new(), String::new());
    loop {
        let reply = stack.http(Method::GET, &format!("{list}&pageSize=1&pageToken={token}")).send().await;
        let page: Value = reply.unwrap().error_for_status().unwrap().json().await.unwrap();
        ids.extend(
            page["leases"].as_array().unwrap().iter().map(|lease| lease["id"].as_str().unwrap().into()),
        );
        token = page["nextPageToken"].as_str().unwrap().into();
        if token.is_empty() {
            return ids;
        }
    }
}

#[test]
fn leases_are_found_by_key_holder_and_label_and_a_mere_caller_finds_only_its_own() {
    Scenario::PLAIN.run(async |stack| {
        let lease = json!({"ttl": "10m", "metadataPrefixes": ["example.com"]});
        let spec = json!({"warm": 2, "max": 2, "lease": lease});
        tokio::join!(stack.fill("p", spec.clone()), stack.fill("q", spec));
        let (admin, ann) = (&stack.client, &stack.client_of(0, &stack.new_caller("ann").await));
        let job = |name| patiently().label("example.com/job", name);
        let first = ann.acquire("q", job("a").key("one")).await.unwrap();
        let second = admin.acquire("p", job("b").key("one")).await.unwrap();
        let ended = ann.acquire("p", job("a").key("two")).await.unwrap();
        ann.release(&ended.id).await.unwrap();

        let any = LeaseFilter::default;
        let ids = |leases: &[&Lease]| Vec::from_iter(leases.iter().map(|lease| lease.id.clone()));
        let over_grpc = async |client: &warmpod_client::Client, filter| {
            ids(&Vec::from_iter(&client.find_leases(filter).await.unwrap()))
        };
        let holder = &first.holder;
        for (filter, list, expected) in [
            (any().key("one"), "/leases?key=one", ids(&[&second, &first])),
            (any().key("two"), "/leases?key=two", ids(&[])),
            (any().key("two").all(), "/leases?key=two&all=true", ids(&[&ended])),
            (any().key("one").holder(holder), &format!("/leases?key=one&holder=+{holder}+"), ids(&[&first])),
            (
                any().holder(holder).all(),
                &format!("/leases?holder={holder}&all=true"),
                ids(&[&ended, &first]),
            ),
            (
                any().label_selector("example.com/job!=a"),
                "/leases?labelSelector=example.com/job!=a",
                ids(&[&second]),
            ),
            (
                any().pool("p").label_selector("example.com/job in (a, b)").all(),
                "/pools/p/leases?label_selector=example.com/job+in+(a,+b)&all=true",
                ids(&[&second, &ended]),
            ),
        ] {
            assert_eq!(over_grpc(admin, filter).await, expected, "{list}");
            assert_eq!(over_http(stack, list).await, expected, "{list}");
        }
        assert_eq!(over_grpc(ann, any().key("one")).await, ids(&[&first]));
        assert_eq!(over_grpc(ann, any().holder(holder).all()).await, ids(&[&ended, &first]));
        assert_eq!(over_grpc(ann, any().holder(&second.holder)).await, ids(&[]));

        for (list, problem) in [
            ("/leases?labelSelector=a+b", "labelSelector is not valid"),
            ("/leases?holder=a%00b", "holder must not contain"),
            ("/leases?key=a%00b", "key must not contain"),
            ("/leases?pageToken=p", "pageToken"),
            ("/pods?key=one", "unknown field"),
        ] {
            let reply = stack.http(Method::GET, list).send().await.unwrap();
            assert_eq!(reply.status(), 400, "{list}");
            assert_says(&reply.text().await.unwrap(), problem);
        }
    });
}
