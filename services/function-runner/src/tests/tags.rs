use serde_json::json;
use tonic::{Code, Status};

use super::assert_says;
use super::stand_in::{Asked, StandIn, page, reply, token};

async fn tags(registry: &StandIn) -> Result<Vec<String>, Status> {
    registry.client("").tags(&registry.image("f")).await.map(|tags| tags.to_vec())
}

#[tokio::test]
async fn every_page_that_a_link_names_is_read() {
    let registry = StandIn::guarded(token, |asked| match asked.target.split_once("next=") {
        None => page(&["a"], Some(r#"</v2/f/tags/list?next=1,%2B>; rel="next""#)),
        Some((_, "1,%2B")) => page(&[], Some(r#"<?next=0>; rel=prev, <?next=2>; title="a, b"; REL=Next"#)),
        Some((_, "2")) if asked.repeats == 0 => reply(503, &[], ""),
        Some((_, "2")) => {
            page(&["b"], Some(&format!(r#"<http://{}/v2/f/tags/list?next=3>;rel="last next""#, asked.host)))
        }
        Some((_, "3")) => page(&["c"], Some(r#"<?next=2>; rel="prev""#)),
        Some(_) => reply(400, &[], ""),
    })
    .await;
    assert_eq!(tags(&registry).await.unwrap(), ["a", "b", "c"]);
    assert_eq!(registry.asked("/token").len(), 1);
}

#[tokio::test]
async fn a_link_never_leads_away_from_the_registry() {
    let other = StandIn::start(|_| page(&["foreign"], None)).await;
    let link = format!("<http://{}/v2/f/tags/list?next=1>; rel=next", other.host);
    let registry = StandIn::guarded(token, move |asked| match asked.target.contains("next=1") {
        false => page(&["a"], Some(&link)),
        true => page(&["b"], None),
    })
    .await;
    assert_eq!(tags(&registry).await.unwrap(), ["a", "b"]);
    assert!(other.asked("/").is_empty());
}

#[tokio::test]
async fn pages_that_go_in_a_circle_are_an_error() {
    let registry = StandIn::start(|_| page(&["a"], Some("<?next=1>; rel=next"))).await;
    let error = tags(&registry).await.unwrap_err();
    assert_eq!(error.code(), Code::FailedPrecondition);
    assert_says(error.message(), "in a circle");
}

#[tokio::test]
async fn without_a_link_only_a_full_page_has_another_after_it() {
    for (count, honours_last) in [(2, false), (1000, true), (1500, true)] {
        let all = Vec::from_iter((0..count).map(|number| format!("v{number:04}")));
        let served = all.clone();
        let registry = StandIn::start(move |asked| match asked.target.split_once("last=") {
            Some(_) if !honours_last => reply(405, &[], ""),
            last => {
                let later = served.iter().filter(|tag| last.is_none_or(|(_, last)| tag.as_str() > last));
                page(&Vec::from_iter(later.take(1000).map(String::as_str)), None)
            }
        })
        .await;
        assert_eq!(tags(&registry).await.unwrap(), all);
    }
}

#[tokio::test]
async fn a_registry_that_ignores_paging_or_has_no_tags_is_read_too() {
    let all = Vec::from_iter((0..1000).map(|number| format!("v{number:04}")));
    for (list, count) in [(json!(all), 1000), (json!(null), 0)] {
        let registry = StandIn::start(move |_| reply(200, &[], json!({"name": "f", "tags": list}))).await;
        assert_eq!(tags(&registry).await.unwrap().len(), count);
    }
}

#[tokio::test]
async fn a_tag_of_over_128_characters_is_dropped() {
    let registry = StandIn::start(|_| page(&[&"a".repeat(129), &"b".repeat(128)], None)).await;
    assert_eq!(tags(&registry).await.unwrap(), ["b".repeat(128)]);
}

#[tokio::test]
async fn a_full_page_that_ends_in_a_dropped_tag_is_not_asked_for_without_end() {
    let kept = Vec::from_iter((0..999).map(|number| format!("v{number:04}")));
    let all = [kept.clone(), vec!["z".repeat(129)]].concat();
    let registry = StandIn::start(move |asked| match asked.repeats {
        0 => reply(200, &[], json!({"name": "f", "tags": all})),
        _ => reply(400, &[], ""),
    })
    .await;
    assert_eq!(tags(&registry).await.unwrap(), kept);
}

#[tokio::test]
async fn the_last_list_stands_while_the_token_server_is_away() {
    let once = |asked: &Asked| match asked.repeats {
        0 => token(asked),
        _ => reply(429, &[("retry-after", "3600")], ""),
    };
    let registry = StandIn::guarded(once, |_| page(&["a"], None)).await;
    let (client, image) = (registry.client(""), registry.image("f"));
    for _ in 0..2 {
        assert_eq!(*client.tags(&image).await.unwrap(), ["a"]);
    }
    assert_eq!(registry.asked("/token").len(), 2);
}
